"""DCGAN: Radford et al., "Unsupervised Representation Learning with Deep Convolutional GANs", ICLR 2016.

It learns the target's images alone; its output for an input is found by latent inversion.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, require_at_least
from bench.nn.adversarial import as_fake, as_real
from bench.nn.layers import initialise
from bench_plugins.translators.inversion import CANDIDATES, invert, resized, square_side

LATENT = 100


def widths(width: int, side: int) -> list[int]:
    """From the 4x4 map outwards. A larger picture adds narrower levels."""
    require_at_least(1, width=width)
    return [max(8 * width >> level, 1) for level in range(side.bit_length() - 3)]


def generator_trunk(channels: Sequence[int]) -> nn.Module:
    layers: list[nn.Module] = [nn.Unflatten(1, (LATENT, 1, 1))]
    for inputs, outputs in pairwise([LATENT, *channels]):
        stride, padding = (1, 0) if len(layers) == 1 else (2, 1)
        layers += [
            nn.ConvTranspose2d(inputs, outputs, 4, stride, padding, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        ]
    return initialise(nn.Sequential(*layers))


def generator_head(channels: Sequence[int]) -> nn.Module:
    return initialise(nn.Sequential(nn.ConvTranspose2d(channels[-1], 3, 4, 2, 1, bias=False), nn.Tanh()))


def critic_stem(channels: Sequence[int]) -> nn.Module:
    return initialise(nn.Sequential(nn.Conv2d(3, channels[-1], 4, 2, 1, bias=False), nn.LeakyReLU(0.2)))


def critic_trunk(channels: Sequence[int]) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(reversed(channels)):
        layers += [nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2)]
    return initialise(nn.Sequential(*layers, nn.Conv2d(channels[0], 1, 4, bias=False)))


def latents_like(images: Tensor) -> Tensor:
    return torch.randn(len(images), LATENT, device=images.device)


class DCGAN(Objective):
    size_multiple = 1
    candidates: Tensor

    def __init__(self, setup: Setup, *, width: int, inversion_steps: int, lr: float, betas: Sequence[float]) -> None:
        super().__init__()
        channels = widths(width, square_side(setup.size))
        self.generator = nn.Sequential(generator_trunk(channels), generator_head(channels))
        self.critic = nn.Sequential(critic_stem(channels), critic_trunk(channels))
        self.register_buffer("candidates", torch.randn(CANDIDATES, LATENT))
        self.inversion_steps, self.lr, self.betas = inversion_steps, lr, betas

    def phases(self) -> list[Phase]:
        return [
            Phase([self.criticise], [Adam(self.critic, lr=self.lr, betas=self.betas)]),
            Phase([self.generate], [Adam(self.generator, lr=self.lr, betas=self.betas)]),
        ]

    def criticise(self, batch: Batch) -> Step:
        real = batch.target["image"]
        latents = latents_like(real)
        return Step(
            {"critic": as_real(self.critic(real)) + as_fake(self.critic(self.generator(latents)))}, {"latents": latents}
        )

    def generate(self, batch: Batch) -> Step:
        return Step({"adversarial": as_real(self.critic(self.generator(batch.kept["latents"])))})

    def predict(self, view: View) -> Tensor:
        latents = invert(self.generator, view["image"], self.candidates, self.inversion_steps)
        return resized(self.generator(latents), view["image"])
