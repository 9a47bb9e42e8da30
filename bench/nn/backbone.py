"""Any timm network as a source of feature maps, and in place of the U-Net's encoder."""

import math

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import as_backbone
from bench.errors import BenchError
from bench.nn.layers import initialise


class Backbone(nn.Module):
    """Four of a timm network's maps, shallow to deep, for an image in [-1, 1]."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, size: tuple[int, int], pretrained: bool) -> None:
        super().__init__()
        try:
            with torch.device("meta"):
                outline = timm.create_model(name, features_only=True)
        except (RuntimeError, OSError, ValueError) as error:
            raise BenchError(f"backbone={name} is not a timm network with feature maps ({error}).") from error
        strides = [level["reduction"] for level in outline.feature_info.info]
        count = len(strides)
        # A ViT has one stride throughout, so its taps are spread over its depth.
        plain = len(set(strides)) == 1
        taps = [math.ceil(count * k / 4) - 1 if plain else max(count - 5 + k, 0) for k in (1, 2, 3, 4)]
        self.stride = strides[-1]
        self.input_size = self._whole_patches(size) if outline.pretrained_cfg.get("fixed_input_size") else None
        options = {"img_size": self.input_size} if self.input_size else {}
        levels = sorted(set(taps))
        try:
            self.backbone = timm.create_model(name, pretrained, features_only=True, out_indices=levels, **options)
        except Exception as error:  # the hub client's errors have no common base
            raise BenchError(
                f"Could not load backbone={name}: {error}\nGive a copy with --set backbone=local-dir:FOLDER, "
                "or start from random weights with --set pretrained=false."
            ) from error
        as_backbone(self.backbone)
        self.taps = [levels.index(tap) for tap in taps]
        self.channels_last = getattr(self.backbone, "output_fmt", None) == "NHWC"
        self.channels = [self.backbone.feature_info.channels()[tap] for tap in self.taps]
        self.register_buffer("mean", torch.tensor(outline.pretrained_cfg["mean"]).view(3, 1, 1))
        self.register_buffer("deviation", torch.tensor(outline.pretrained_cfg["std"]).view(3, 1, 1))

    def _whole_patches(self, size: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(math.ceil(side / self.stride) * self.stride for side in size)

    def forward(self, image: Tensor) -> list[Tensor]:
        resized = F.interpolate(image, self.input_size or self._whole_patches(image.shape[-2:]), mode="bilinear")
        maps = self.backbone(((resized + 1) / 2 - self.mean) / self.deviation)
        return [maps[tap].permute(0, 3, 1, 2) if self.channels_last else maps[tap] for tap in self.taps]


class TimmEncoder(Backbone):
    """The backbone's maps, projected and resized to the shapes that the U-Net's encoder gives."""

    def __init__(self, name: str, width: int, size: tuple[int, int], pretrained: bool) -> None:
        super().__init__(name, size, pretrained)
        self.activation = nn.PReLU()
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Conv2d(channels, k * width, 1, bias=False), nn.BatchNorm2d(k * width), self.activation)
            for channels, k in zip(self.channels, (1, 2, 4, 8), strict=True)
        )
        initialise(self.projections)

    def forward(self, image: Tensor) -> list[Tensor]:
        height, width = image.shape[-2:]
        return [
            F.interpolate(project(level), (height // stride, width // stride), mode="bilinear")
            for project, level, stride in zip(self.projections, super().forward(image), (2, 4, 8, 16), strict=True)
        ]
