"""StyleGAN2: Karras et al., "Analyzing and Improving the Image Quality of StyleGAN", CVPR 2020.

It learns the target's images alone; its output for an input is found by inverting the averaged generator in W, by
pixel distance and with the noise fixed.
"""

import copy
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, frozen, require_at_least
from bench.nn.adversarial import as_fake, as_real
from bench.nn.ema import ema_update
from bench_plugins.translators.inversion import CANDIDATES, invert, resized, square_side
from bench_plugins.translators.stylegan2_networks import Critic, Generator

PATH_EVERY, R1_EVERY = 4, 16


class StyleGAN2(Objective):
    size_multiple = 1
    candidates: Tensor
    mean_path: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        width: int,
        mapping_layers: int,
        group: int,
        mixing: float,
        gamma: float,
        path_length: float,
        half_life: int,
        inversion_steps: int,
        lr: float,
        betas: Sequence[float],
    ) -> None:
        super().__init__()
        require_at_least(1, width=width, mapping_layers=mapping_layers)
        side = square_side(setup.size)
        self.generator, self.critic = Generator(side, width, mapping_layers), Critic(side, width, group)
        self.average = frozen(copy.deepcopy(self.generator))
        self.register_buffer("candidates", torch.randn(CANDIDATES, self.generator.latent))
        self.register_buffer("mean_path", torch.zeros(()), persistent=False)
        self.momentum = 0.5 ** (setup.batch / max(half_life, 1))
        self.mixing, self.gamma, self.path_length = mixing, gamma, path_length
        self.inversion_steps, self.lr, self.betas = inversion_steps, lr, betas

    def lazy_adam(self, network: nn.Module, every: int) -> Adam:
        """Corrected for the extra step that the penalty takes now and then (appendix B)."""
        ratio = every / (every + 1)
        return Adam(network, lr=self.lr * ratio, betas=[beta**ratio for beta in self.betas])

    def phases(self) -> list[Phase]:
        generator, critic = self.lazy_adam(self.generator, PATH_EVERY), self.lazy_adam(self.critic, R1_EVERY)
        return [
            Phase([self.generate], [generator]),
            Phase([self.path_penalty], [generator], every=PATH_EVERY, compile=False),
            Phase([self.criticise], [critic]),
            Phase([self.r1_penalty], [critic], every=R1_EVERY, compile=False),
        ]

    def styles(self, count: int, device: torch.device) -> Tensor:
        """With probability `mixing`, the layers from a random one on take their style from a second latent."""
        layers = self.generator.styles
        first, second = self.generator.map(torch.randn(2 * count, self.generator.latent, device=device)).chunk(2)
        mixed = torch.rand((), device=device) < self.mixing
        crossover = torch.where(mixed, torch.randint(1, layers, (), device=device), layers)
        return torch.where(torch.arange(layers, device=device)[:, None] < crossover, first[:, None], second[:, None])

    def fakes(self, real: Tensor) -> Tensor:
        return self.generator(self.styles(len(real), real.device))

    def generate(self, batch: Batch) -> Step:
        return Step({"adversarial": as_real(self.critic(self.fakes(batch.target["image"])))})

    def criticise(self, batch: Batch) -> Step:
        real = batch.target["image"]
        return Step({"critic": as_real(self.critic(real)) + as_fake(self.critic(self.fakes(real)))})

    def path_penalty(self, batch: Batch) -> Step:
        """Equation 4: a step in W should change the image by the same amount wherever it is taken."""
        real = batch.target["image"]
        ws = self.styles(max(len(real) // 2, 1), real.device)
        images = self.generator(ws).float()
        direction = torch.randn(images.shape, device=images.device) / math.sqrt(images[0, 0].numel())
        (slopes,) = torch.autograd.grad((images * direction).sum(), ws, create_graph=True)
        lengths = slopes.float().square().sum(2).mean(1).sqrt()
        self.mean_path.lerp_(lengths.detach().mean(), 0.01)
        return Step({"path length": PATH_EVERY * self.path_length * (lengths - self.mean_path).square().mean()})

    def r1_penalty(self, batch: Batch) -> Step:
        real = batch.target["image"].detach().requires_grad_()
        (slopes,) = torch.autograd.grad(self.critic(real).sum(), real, create_graph=True)
        return Step({"r1": R1_EVERY * self.gamma / 2 * slopes.square().sum((1, 2, 3)).mean()})

    def after_step(self, batch: Batch) -> None:
        ema_update(self.average, self.generator, self.momentum)

    def predict(self, view: View) -> Tensor:
        def picture(w: Tensor) -> Tensor:
            return self.average(w[:, None].expand(-1, self.average.styles, -1))

        latents = invert(picture, view["image"], self.average.map(self.candidates), self.inversion_steps)
        return resized(picture(latents), view["image"]).clamp(-1, 1)
