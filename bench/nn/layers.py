"""Small layers and the papers' initialisation."""

import math
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import torch.nn.functional as F
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)
NORMAL = partial(nn.init.normal_, std=0.02)


class Reflect(nn.Module):
    """Reflection padding that mirrors again where the map is smaller than the padding."""

    def __init__(self, padding: int) -> None:
        super().__init__()
        self.padding = padding

    def forward(self, x: Tensor) -> Tensor:
        most = max(min(x.shape[-2:]) - 1, 1)
        for done in range(0, self.padding, most):
            x = F.pad(x, [min(self.padding - done, most)] * 4, mode="reflect")
        return x


class Blur(nn.Module):
    """The binomial low-pass filter, [1, 2, 1] or [1, 3, 3, 1] along each axis, as repeated 2x2 averages."""

    def __init__(self, taps: int, stride: int = 1, padding: int = 0) -> None:
        super().__init__()
        self.strides, self.padding = [1] * (taps - 2) + [stride], padding

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, [self.padding] * 4) if self.padding else x
        for stride in self.strides:
            x = F.avg_pool2d(x, 2, stride)
        return x


def reflected_conv(inputs: int, outputs: int, kernel: int, *, dilation: int = 1, bias: bool = True) -> nn.Sequential:
    """A convolution that keeps the size of its input."""
    conv = nn.Conv2d(inputs, outputs, kernel, dilation=dilation, bias=bias)
    return nn.Sequential(Reflect(dilation * (kernel // 2)), conv)


def doubling_conv(inputs: int, outputs: int) -> nn.ConvTranspose2d:
    return nn.ConvTranspose2d(inputs, outputs, 3, stride=2, padding=1, output_padding=1)


def instance_norm(channels: int) -> nn.Module:
    """Per image and channel, with no learned terms. As a group norm it keeps a channels-last layout."""
    return nn.GroupNorm(channels, channels, affine=False)


def size_multiple(*networks: nn.Module) -> int | None:
    """What an input's sides must be multiples of to suit all the networks. None if one declares no `size_multiple`."""
    declared = [getattr(network, "size_multiple", 0) for network in networks]
    return math.lcm(*declared) or None


def initialise(network: M, weights: Callable[[Tensor], Tensor] = NORMAL) -> M:
    """Draw convolution and linear weights, zero the biases, and set batch-norm scales near 1."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            weights(module.weight)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
        elif isinstance(module, nn.BatchNorm2d):
            nn.init.normal_(module.weight, 1.0, 0.02)
    return network
