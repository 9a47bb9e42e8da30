"""A translator for real-time use. This is bench's own method, not one of the papers'.

A small network sees the image and its depth at low resolution, and predicts a smooth field of colour transforms for
the image's own pixels, much as HDRNet does (Gharbi et al., SIGGRAPH 2017). It learns from CycleGAN's losses, and
from one that holds its colour.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Batch, Setup, Step, View, full_precision, require_at_least
from bench.nn.adversarial import patch_critic
from bench_plugins.translators.cyclegan import CycleGAN

# Within these bounds every transform keeps the sign of contrast and can be undone, so no object is lost or inverted.
LOG_GAIN, MIX = 3.0, 0.3
FARTHEST = 0.02  # of the guide's range; its logarithm spreads out the distances that fog depends on
COLOUR = 10.0  # the weight of the colour loss
SHARED_FLOATS = 48 * 1024 // 4  # a CUDA block's shared memory


def shrunk(values: Tensor, size: tuple[int, int]) -> Tensor:
    """An antialiased bilinear resize. Where the factor is too large for CUDA's kernel, two products give the same."""
    if not values.is_cuda or fits_cuda_kernel(values.shape[2:], size):
        return F.interpolate(values, size, mode="bilinear", antialias=True)
    return shrunk_by_products(values, size)


def fits_cuda_kernel(before: Sequence[int], after: Sequence[int]) -> bool:
    """The kernel keeps at least 33 vertical and 32 horizontal filters in shared memory, which allows a factor of 94."""
    down, across = (2 * math.ceil(old / new) + 1 for old, new in zip(before, after, strict=True))
    return 33 * down + 32 * across <= SHARED_FLOATS


def shrunk_by_products(values: Tensor, size: tuple[int, int]) -> Tensor:
    def triangles(old: int, new: int) -> Tensor:
        factor = old / new
        pixels = torch.arange(old, device=values.device) + 0.5
        centres = (torch.arange(new, device=values.device) + 0.5) * factor
        weights = (1 - (pixels - centres.unsqueeze(1)).abs() / max(factor, 1)).clamp(min=0)
        return weights / weights.sum(1, keepdim=True)

    with full_precision(values):
        return triangles(values.shape[2], size[0]) @ values.float() @ triangles(values.shape[3], size[1]).T


class ColourField(nn.Module):
    size_multiple = 1

    def __init__(self, width: int, blocks: int, grid: Sequence[int], guided: bool) -> None:
        super().__init__()
        self.grid, self.guided = (grid[0], grid[1]), guided
        self.local = nn.Sequential(nn.Conv2d(3 + 2 * guided, width, 1), nn.SiLU())
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate"), nn.SiLU())
            for _ in range(blocks)
        )
        self.scene = nn.Sequential(nn.Conv2d(width, width, 1), nn.SiLU(), nn.Conv2d(width, width + 9, 1))
        self.field = nn.Conv2d(width, 4, 1)
        for start_as_identity in self.scene[-1], self.field:
            for parameter in start_as_identity.parameters():
                nn.init.zeros_(parameter)

    def forward(self, image: Tensor, guide: Tensor | None = None) -> Tensor:
        seen = shrunk(image, self.grid)
        if self.guided and guide is not None:
            near = shrunk(guide, self.grid)
            seen = torch.cat([seen, near, -((near + 1) / 2 + FARTHEST).log() - 2], 1)
        x = self.local(seen)
        for block in self.blocks:
            x = x + block(x)
        with full_precision(x):
            context, mix = self.scene(x.float().mean((2, 3), keepdim=True)).split([x.shape[1], 9], 1)
            log_gain, offset = self.field(x.float() + context).split([1, 3], 1)
            field = torch.cat([(LOG_GAIN * (log_gain / LOG_GAIN).tanh()).exp(), offset], 1).contiguous()
            gain, offset = F.interpolate(field, image.shape[2:], mode="bilinear").split([1, 3], 1)
            matrix = torch.eye(3, device=image.device) + MIX * mix.tanh().view(-1, 3, 3)
            mixed = torch.einsum("bij,bjhw->bihw", matrix, image.float())
            return torch.addcmul(offset, gain, mixed)


def with_colour_loss(step: Step, real: Tensor) -> Step:
    """The step with the squared difference in mean chroma between each fake and a real picture of its new domain.

    A generator that can tint a whole picture with one weight overshoots whatever a critic has learnt of colour, and
    the two chase each other round the hues. This term has one minimum, at the domain's mean, and damps that.
    """
    (fake,) = step.keep.values()
    difference = (fake - real).mean((2, 3))
    chroma = difference - difference.mean(1, keepdim=True)
    return Step(step.losses | {"colour": COLOUR * chroma.square().sum(1).mean()}, step.keep)


class DepthAffine(CycleGAN):
    full_resolution = True

    def generator(self, setup: Setup, width: int, blocks: int, **design: Any) -> nn.Module:
        require_at_least(1, stride=design["stride"])
        return ColourField(width, blocks, [max(side // design["stride"], 1) for side in setup.size], setup.guided)

    def critic(self, width: int) -> nn.Module:
        """Without instance norm, which takes out a picture's mean colour and contrast: all that a field changes."""
        return patch_critic(width, norm=nn.Identity)

    def source_half(self, batch: Batch) -> Step:
        return with_colour_loss(super().source_half(batch), batch.target["image"])

    def target_half(self, batch: Batch) -> Step:
        return with_colour_loss(super().target_half(batch), batch.source["image"])

    def predict(self, view: View) -> Tensor:
        return super().predict(view).clamp(-1, 1)
