"""The task network of T2Net (Zheng et al., ECCV 2018), which GASDA and DACL reuse.

Every block takes its activation as an argument, because one PReLU slope serves the whole network.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import full_precision
from bench.nn.layers import doubling_conv, initialise, reflected_conv


def stem(width: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(reflected_conv(3, width, 7, bias=False), nn.BatchNorm2d(width), activation)


def down(inputs: int, outputs: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(
        *(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), activation),
        *(nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), activation),
        nn.AvgPool2d(2),
    )


def up(inputs: int, middle: int, outputs: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(
        *(reflected_conv(inputs, middle, 3, bias=False), nn.BatchNorm2d(middle), activation),
        *(doubling_conv(middle, outputs), nn.BatchNorm2d(outputs), activation),
    )


def side_by_side(parts: Sequence[Tensor]) -> Tensor:
    """Joins channels in the first part's layout. A one-channel map has none, and would make `cat` lose it."""
    if parts[0].stride(1) == 1:
        return torch.cat([part.movedim(1, 3) for part in parts], 3).movedim(3, 1)
    return torch.cat(list(parts), 1)


class Context(nn.Module):
    """A residual block of parallel convolutions with dilations 1, 3, 5, ..."""

    def __init__(self, channels: int, branches: int, activation: nn.Module) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            reflected_conv(channels, channels, 3, dilation=2 * i + 1, bias=False) for i in range(branches)
        )
        self.merge = nn.Sequential(
            nn.BatchNorm2d(branches * channels),
            activation,
            reflected_conv(branches * channels, channels, 3, bias=False),
            nn.BatchNorm2d(channels),
        )
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(x + self.merge(torch.cat([branch(x) for branch in self.branches], 1)))


class Encoder(nn.Module):
    """Maps of 1, 2, 4 and 8 times `width` channels at 1/2, 1/4, 1/8 and 1/16 of the image's size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.activation = nn.PReLU()
        first = nn.Sequential(*stem(width, self.activation), nn.AvgPool2d(2))
        self.levels = nn.ModuleList([first, *(down(k * width, 2 * k * width, self.activation) for k in (1, 2, 4))])
        initialise(self)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [image]
        for level in self.levels:
            maps.append(level(maps[-1]))
        return maps[1:]


class Decoder(nn.Module):
    """Float32 outputs before their tanh, at 1/8, 1/4, 1/2 and the whole of the image's size."""

    SKIP_WEIGHTS = (0.1, 0.05, 0.01)

    def __init__(self, width: int, outputs: int, activation: nn.Module) -> None:
        super().__init__()
        self.centre = nn.Sequential(
            *(Context(8 * width, 3, activation) for _ in range(3)), up(8 * width, 8 * width, 4 * width, activation)
        )
        joined = [8 * width, 4 * width + outputs, 2 * width + outputs, width // 2 + outputs]
        self.ups = nn.ModuleList(
            up(inputs, k * width, k * width // 4, activation) for inputs, k in zip(joined[:3], (8, 4, 2), strict=True)
        )
        self.heads = nn.ModuleList(
            reflected_conv(inputs, outputs, kernel, bias=False)
            for inputs, kernel in zip(joined, (3, 3, 3, 7), strict=True)
        )
        initialise(self)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        x = self.centre(maps[3])
        outputs: list[Tensor] = []
        for scale, head in enumerate(self.heads):
            parts = [x]
            if scale < 3:
                parts.append(self.SKIP_WEIGHTS[scale] * maps[2 - scale])
            if outputs:
                parts.append(F.interpolate(outputs[-1].tanh(), scale_factor=2))
            x = side_by_side(parts)
            with full_precision(x):  # one bfloat16 step of the output would be over a metre of depth
                outputs.append(head(x.float()))
            if scale < 3:
                x = self.ups[scale](x)
        return outputs
