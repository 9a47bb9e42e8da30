"""The residual generator of CycleGAN (Zhu et al., ICCV 2017)."""

from collections.abc import Callable

from torch import Tensor, nn

from bench.nn.layers import doubling_conv, initialise, instance_norm, reflected_conv

Norm = Callable[[int], nn.Module]


class Residual(nn.Module):
    def __init__(self, channels: int, norm: Norm = instance_norm) -> None:
        super().__init__()
        self.body = nn.Sequential(
            reflected_conv(channels, channels, 3),
            norm(channels),
            nn.ReLU(inplace=True),
            reflected_conv(channels, channels, 3),
            norm(channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class ResnetGenerator(nn.Module):
    """From an image to another of its size. `bottleneck` follows the residual blocks."""

    size_multiple = 4

    def __init__(
        self, width: int, blocks: int, bottleneck: nn.Module | None = None, norm: Norm = instance_norm
    ) -> None:
        super().__init__()

        def stage(conv: nn.Module, channels: int) -> nn.Sequential:
            return nn.Sequential(conv, norm(channels), nn.ReLU(inplace=True))

        self.logits = nn.Sequential(
            stage(reflected_conv(3, width, 7), width),
            stage(nn.Conv2d(width, 2 * width, 3, stride=2, padding=1), 2 * width),
            stage(nn.Conv2d(2 * width, 4 * width, 3, stride=2, padding=1), 4 * width),
            *(Residual(4 * width, norm) for _ in range(blocks)),
            bottleneck or nn.Identity(),
            stage(doubling_conv(4 * width, 2 * width), 2 * width),
            stage(doubling_conv(2 * width, width), width),
            reflected_conv(width, 3, 7),
        )
        initialise(self)

    def forward(self, image: Tensor, guide: Tensor | None = None) -> Tensor:
        """Translate the image. Every translator is given its depth guide, if it has one; this one has no use for it."""
        return self.logits(image).tanh()
