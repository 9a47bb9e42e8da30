"""Losses that need no depth labels (Godard et al., CVPR 2017). All of them run in float32."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.tasks.depth import masked_mean


def warp(other: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
    """Sample each row of `other` at u + shift, a share of the width. Also returns where that falls inside it."""
    width = other.shape[-1]
    position = torch.arange(width, device=other.device) + shift * width
    inside = (position >= 0) & (position <= width - 1)
    position = position.clamp(0, width - 1)
    # A NaN must reach the loss, where the trainer names it, and not an index.
    before = position.detach().nan_to_num().floor().clamp(max=width - 2)
    index = before.long().expand_as(other)
    return torch.lerp(other.gather(3, index), other.gather(3, index + 1), position - before), inside


def window_mean(x: Tensor) -> Tensor:
    """Over 3x3 windows, without padding."""
    rows = x[..., :-2, :] + x[..., 1:-1, :] + x[..., 2:, :]
    return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) / 9


def dissimilarity(x: Tensor, y: Tensor) -> Tensor:
    """(1 - SSIM) / 2 for each window of two images in [0, 1]."""
    mean_x, mean_y = window_mean(x), window_mean(y)
    product, squares = mean_x * mean_y, mean_x.square() + mean_y.square()
    covariance = window_mean(x * y) - product
    variances = window_mean(x.square() + y.square()) - squares
    ssim = (2 * product + 0.01**2) * (2 * covariance + 0.03**2) / ((squares + 0.01**2) * (variances + 0.03**2))
    return ((1 - ssim) / 2).clamp(0, 1)


def photometric(image: Tensor, other: Tensor, shift: Tensor) -> Tensor:
    """How badly `other`, warped by `shift`, rebuilds `image`, at the scale of `shift`. Unseen pixels are left out."""
    image, other = ((F.interpolate(view, shift.shape[-2:]) + 1) / 2 for view in (image, other))
    rebuilt, inside = warp(other, shift)
    whole_windows = window_mean(inside.float()) > 0.99
    structure = masked_mean(dissimilarity(image, rebuilt), whole_windows)
    return 0.85 * structure + 0.15 * masked_mean((image - rebuilt).abs(), inside)


def smoothness(output: Tensor, image: Tensor) -> Tensor:
    """The output's gradients, forgiven at the edges of an image of the same size."""
    across, down = (
        (output.diff(dim=axis).abs() * torch.exp(-image.diff(dim=axis).abs().mean(1, keepdim=True))).mean()
        for axis in (3, 2)
    )
    return across + down


def pyramid_smoothness(outputs: Sequence[Tensor], image: Tensor) -> Tensor:
    """Summed over outputs from coarse to fine, each at half the weight of the one before, as T2Net's code has it."""
    terms = (smoothness(output, F.interpolate(image, output.shape[-2:])) / 2**i for i, output in enumerate(outputs))
    return torch.stack(list(terms)).sum()
