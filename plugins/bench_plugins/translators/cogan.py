"""CoGAN: Liu and Tuzel, "Coupled Generative Adversarial Networks", NeurIPS 2016, on DCGAN's layers.

The two generators share all but their last layer, and the two critics all but their first. An input is translated
by inverting the source's generator and giving that latent to the target's.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View
from bench.nn.adversarial import as_fake, as_real
from bench_plugins.translators import dcgan
from bench_plugins.translators.inversion import CANDIDATES, invert, resized, square_side


class Generators(nn.Module):
    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.trunk = dcgan.generator_trunk(channels)
        self.source, self.target = dcgan.generator_head(channels), dcgan.generator_head(channels)

    def forward(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.trunk(latents)
        return self.source(shared), self.target(shared)


class Critics(nn.Module):
    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.source, self.target = dcgan.critic_stem(channels), dcgan.critic_stem(channels)
        self.trunk = dcgan.critic_trunk(channels)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        return self.trunk(torch.cat([self.source(source), self.target(target)]))


class CoGAN(Objective):
    size_multiple = 1
    candidates: Tensor

    def __init__(
        self, setup: Setup, *, width: int, inversion_steps: int, lr: float, betas: Sequence[float], weight_decay: float
    ) -> None:
        super().__init__()
        channels = dcgan.widths(width, square_side(setup.size))
        self.generators, self.critics = Generators(channels), Critics(channels)
        self.register_buffer("candidates", torch.randn(CANDIDATES, dcgan.LATENT))
        self.inversion_steps, self.lr, self.betas, self.weight_decay = inversion_steps, lr, betas, weight_decay

    def phases(self) -> list[Phase]:
        return [
            Phase([losses], [Adam(networks, lr=self.lr, betas=self.betas, weight_decay=self.weight_decay)])
            for losses, networks in ((self.criticise, self.critics), (self.generate, self.generators))
        ]

    def criticise(self, batch: Batch) -> Step:
        latents = dcgan.latents_like(batch.source["image"])
        real, fake = self.critics(batch.source["image"], batch.target["image"]), self.critics(*self.generators(latents))
        return Step({"critic": as_real(real) + as_fake(fake)}, {"latents": latents})

    def generate(self, batch: Batch) -> Step:
        return Step({"adversarial": as_real(self.critics(*self.generators(batch.kept["latents"])))})

    def predict(self, view: View) -> Tensor:
        latents = invert(lambda z: self.generators(z)[0], view["image"], self.candidates, self.inversion_steps)
        return resized(self.generators(latents)[1], view["image"])
