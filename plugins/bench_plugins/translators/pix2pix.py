"""Pix2Pix: Isola et al., "Image-to-Image Translation with Conditional Adversarial Networks", CVPR 2017.

It predicts in evaluation mode, without the original's dropout and batch statistics, so that an output is repeatable.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, require_at_least
from bench.nn.adversarial import as_fake, as_real, patch_critic
from bench.nn.layers import initialise
from bench_plugins.translators.controls import fogged


class UNet(nn.Module):
    """Height and width must be multiples of 2 ** levels."""

    def __init__(self, width: int, levels: int) -> None:
        super().__init__()
        widths = [3, *(width * min(2**level, 8) for level in range(levels))]
        self.downs, self.ups = nn.ModuleList(), nn.ModuleList()
        for level in range(levels):
            outer, inner = widths[level : level + 2]
            first, last = level == 0, level == levels - 1
            down = nn.Sequential(
                nn.Identity() if first else nn.LeakyReLU(0.2),
                nn.Conv2d(outer, inner, 4, stride=2, padding=1, bias=False),
                nn.Identity() if first or last else nn.BatchNorm2d(inner),
            )
            up = nn.Sequential(
                nn.ReLU(),
                nn.ConvTranspose2d(inner if last else 2 * inner, outer, 4, stride=2, padding=1, bias=first),
                nn.Tanh() if first else nn.BatchNorm2d(outer),
                nn.Dropout(0.5) if level >= 4 and not last else nn.Identity(),
            )
            self.downs.append(down)
            self.ups.insert(0, up)
        initialise(self)

    def forward(self, image: Tensor) -> Tensor:
        maps = [image]
        for down in self.downs:
            maps.append(down(maps[-1]))
        x = self.ups[0](maps.pop())
        for up in list(self.ups)[1:]:
            x = up(torch.cat([maps.pop(), x], 1))
        return x


class Pix2Pix(Objective):
    def __init__(self, setup: Setup, *, width: int, reconstruction: float, lr: float, betas: Sequence[float]) -> None:
        super().__init__()
        require_at_least(1, width=width)
        levels = max(level for level in range(9) if all(side % 2**level == 0 for side in setup.size))
        self.generator = UNet(width, levels)
        self.size_multiple = 2**levels
        self.critic = patch_critic(width, channels=6, norm=nn.BatchNorm2d)
        self.reconstruction, self.lr, self.betas = reconstruction, lr, betas

    def phases(self) -> list[Phase]:
        return [
            Phase([self.criticise], [Adam(self.critic, lr=self.lr, betas=self.betas)]),
            Phase([self.generate], [Adam(self.generator, lr=self.lr, betas=self.betas)]),
        ]

    def pair(self, view: View) -> Tensor:
        return view["pair"]

    def judge(self, image: Tensor, output: Tensor) -> Tensor:
        return self.critic(torch.cat([image, output], 1))

    def criticise(self, batch: Batch) -> Step:
        image, pair = batch.source["image"], self.pair(batch.source)
        loss = as_real(self.judge(image, pair)) + as_fake(self.judge(image, self.generator(image)))
        return Step({"critic": loss / 2}, {"pair": pair})

    def generate(self, batch: Batch) -> Step:
        image = batch.source["image"]
        fake = self.generator(image)
        reconstruction = self.reconstruction * F.l1_loss(fake, batch.kept["pair"])
        return Step({"adversarial": as_real(self.judge(image, fake)), "reconstruction": reconstruction})

    def predict(self, view: View) -> Tensor:
        return self.generator(view["image"])


class FogModelPix2Pix(Pix2Pix):
    """For data without pairs: the twin of each image is what the optical model makes of it."""

    depth_fields = ()

    def __init__(self, setup: Setup, *, visibility: float, airlight: float, **pix2pix: Any) -> None:
        super().__init__(setup, **pix2pix)
        self.visibility_m, self.airlight = visibility, airlight

    def pair(self, view: View) -> Tensor:
        return fogged(view, self.visibility_m, self.airlight)
