"""DAB-GAN (Frontiers, 2025): CycleGAN whose generators have a depth branch and self-attention.

The paper has no code and its layer tables are unavailable, so what it leaves open follows CycleGAN.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Setup
from bench.nn.generator import ResnetGenerator
from bench.nn.layers import size_multiple
from bench_plugins.translators.cyclegan import CycleGAN


class SelfAttention(nn.Module):
    """x + gain * softmax(Q K^T / sqrt(d)) V over all positions. The gain starts at 0."""

    HEADS = 4

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, 3 * channels, 1)
        self.gain = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        # The fused kernel, which never stores the attention matrix, needs each head's channels side by side.
        tokens = self.project(x).flatten(2).transpose(1, 2).contiguous()
        query, key, value = tokens.unflatten(2, (3, self.HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        attended = F.scaled_dot_product_attention(query, key, value)
        return x + self.gain * attended.transpose(2, 3).reshape(x.shape)


class TwoBranches(nn.Module):
    """Half the sum of a colour branch and a depth branch, taken after each one's tanh or before a single one."""

    def __init__(self, colour: ResnetGenerator, depth: ResnetGenerator, fusion: str) -> None:
        super().__init__()
        self.colour, self.depth, self.fusion = colour, depth, fusion
        self.size_multiple = size_multiple(colour, depth)

    def forward(self, image: Tensor, guide: Tensor) -> Tensor:
        colour, depth = self.colour.logits(image), self.depth.logits(guide.expand_as(image))
        if self.fusion == "before-tanh":
            return ((colour + depth) / 2).tanh()
        return (colour.tanh() + depth.tanh()) / 2


class DABGAN(CycleGAN):
    def generator(self, setup: Setup, width: int, blocks: int, **design: Any) -> nn.Module:
        def branch() -> ResnetGenerator:
            return ResnetGenerator(width, blocks, SelfAttention(4 * width) if design["attention"] else None)

        return TwoBranches(branch(), branch(), design["fusion"]) if setup.guided else branch()
