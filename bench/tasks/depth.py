"""Depth, coded linearly: -1 is 0 m and 1 is `max_depth`."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.api import Setup, View
from bench.tasks.network import TaskNetwork


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where `mask` is set, and 0 if that is nowhere."""
    mask = mask.expand_as(values)
    return (values * mask).sum() / mask.sum().clamp(min=1)


class DepthNetwork(TaskNetwork):
    def __init__(self, setup: Setup, *, max_depth: float, **network: Any) -> None:
        super().__init__(setup, 1, **network)
        self.max_depth_m = max_depth

    def decode(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [output.tanh() for output in super().decode(maps)]

    def prediction(self, output: Tensor) -> Tensor:
        return (output + 1) * (self.max_depth_m / 2)

    def loss(self, outputs: Sequence[Tensor], view: View) -> Tensor:
        terms = []
        for output in outputs:
            depth_m = F.interpolate(view["depth"], output.shape[-2:])
            coded = (2 * depth_m / self.max_depth_m - 1).clamp(max=1)
            terms.append(masked_mean((output - coded).abs(), depth_m > 0))
        return torch.stack(terms).sum()
