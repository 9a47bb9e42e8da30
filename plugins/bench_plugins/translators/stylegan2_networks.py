"""StyleGAN2's networks. Weights are stored at unit variance and scaled when they are used."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.nn.layers import Blur


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu(x, 0.2) * math.sqrt(2)


def channels_at(side: int, width: int) -> int:
    """At the paper's width of 64, this is min(16384 / side, 512)."""
    return max(min(256 * width // side, 8 * width), 1)


class Linear(nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: float = 0.0, rate: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.full((outputs,), bias))
        self.scale, self.rate = rate / math.sqrt(inputs), rate

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight * self.scale, self.bias * self.rate)


class Conv(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, halve: bool = False, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, kernel, kernel))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.blur = Blur(4, padding=kernel // 2 + 1) if halve else nn.Identity()
        self.scale, self.stride, self.padding = (
            1 / math.sqrt(inputs * kernel**2),
            1 + halve,
            0 if halve else kernel // 2,
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(self.blur(x), self.weight * self.scale, self.bias, self.stride, self.padding)


class StyledConv(nn.Module):
    """Scaling the input and the output is the paper's modulation and demodulation of the weights."""

    noise: Tensor

    def __init__(self, latent: int, inputs: int, outputs: int, side: int, double: bool = False) -> None:
        super().__init__()
        self.style = Linear(latent, inputs, bias=1.0)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs, 1, 1))
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.register_buffer("noise", torch.randn(side, side))  # fixed, for evaluation
        self.blur = Blur(4, padding=1) if double else None

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        style = self.style(w)
        x = x * style[:, :, None, None]
        if self.blur is None:
            x = F.conv2d(x, self.weight, padding=1)
        else:
            x = 4 * self.blur(F.conv_transpose2d(x, self.weight.transpose(0, 1), stride=2))
        demodulation = (style.square() @ self.weight.square().sum((2, 3)).T + 1e-8).rsqrt()
        noise = torch.randn_like(x[:, :1]) if self.training else self.noise
        return activate(x * demodulation[:, :, None, None] + self.noise_strength * noise + self.bias)


class ToRGB(nn.Module):
    def __init__(self, latent: int, inputs: int) -> None:
        super().__init__()
        self.style, self.conv = Linear(latent, inputs, bias=1.0), Conv(inputs, 3, 1)

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        return self.conv(x * self.style(w)[:, :, None, None])


class Generator(nn.Module):
    def __init__(self, side: int, width: int, mapping_layers: int) -> None:
        super().__init__()
        self.latent = latent = 8 * width
        self.mapping = nn.ModuleList(Linear(latent, latent, rate=0.01) for _ in range(mapping_layers))
        channels = channels_at(4, width)
        self.constant = nn.Parameter(torch.randn(1, channels, 4, 4))
        self.convs = nn.ModuleList([StyledConv(latent, channels, channels, 4)])
        self.to_rgb = nn.ModuleList([ToRGB(latent, channels)])
        for level in (2**power for power in range(3, side.bit_length())):
            inputs, channels = channels, channels_at(level, width)
            self.convs.append(StyledConv(latent, inputs, channels, level, double=True))
            self.convs.append(StyledConv(latent, channels, channels, level))
            self.to_rgb.append(ToRGB(latent, channels))
        self.styles = len(self.convs) + 1

    def map(self, z: Tensor) -> Tensor:
        w = z * (z.square().mean(1, keepdim=True) + 1e-8).rsqrt()
        for layer in self.mapping:
            w = activate(layer(w))
        return w

    def forward(self, ws: Tensor) -> Tensor:
        """From B x `styles` x `latent`. A level's colours share their style with the next level's first layer."""
        x, image = self.constant, None
        for index, conv in enumerate(self.convs):
            x = conv(x, ws[:, index])
            if index % 2 == 0:
                rgb = self.to_rgb[index // 2](x, ws[:, index + 1])
                image = rgb if image is None else rgb + F.interpolate(image, scale_factor=2, mode="bilinear")
        assert image is not None
        return image


class CriticBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Conv(inputs, inputs, 3), Conv(inputs, outputs, 3, halve=True)
        self.skip = Conv(inputs, outputs, 1, halve=True, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return (activate(self.second(activate(self.first(x)))) + self.skip(x)) / math.sqrt(2)


class Critic(nn.Module):
    def __init__(self, side: int, width: int, group: int) -> None:
        super().__init__()
        sides = [2**power for power in range(side.bit_length() - 1, 2, -1)]
        channels = channels_at(4, width)
        self.from_rgb = Conv(3, channels_at(side, width), 1)
        self.blocks = nn.Sequential(*(CriticBlock(channels_at(s, width), channels_at(s // 2, width)) for s in sides))
        self.conv, self.hidden, self.out = (
            Conv(channels + 1, channels, 3),
            Linear(16 * channels, channels),
            Linear(channels, 1),
        )
        self.group = group

    def forward(self, image: Tensor) -> Tensor:
        x = self.blocks(activate(self.from_rgb(image)))
        group = math.gcd(self.group, len(x))
        deviation = (x.float().unflatten(0, (group, -1)).var(0, correction=0) + 1e-8).sqrt().mean((1, 2, 3))
        x = torch.cat([x, deviation.repeat(group)[:, None, None, None].expand(-1, 1, 4, 4)], 1)
        return self.out(activate(self.hidden(activate(self.conv(x)).flatten(1))))
