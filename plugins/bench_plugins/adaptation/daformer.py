"""DAFormer's network (Hoyer et al., CVPR 2022), with any timm encoder in place of MiT-B5."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Setup, full_precision

STRIDE = 4  # of the decoder's maps
DILATIONS = (6, 12, 18)


def conv_block(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1, groups: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, 1, dilation * (kernel // 2), dilation, groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Decoder(nn.Module):
    """Context-aware fusion: the embedded maps are stacked, and read by separable convolutions of several dilations."""

    def __init__(self, channels: Sequence[int], width: int, classes: int, dropout: float) -> None:
        super().__init__()
        stacked = len(channels) * width
        self.embeddings = nn.ModuleList(nn.Conv2d(own, width, 1) for own in channels)
        dilated = (
            nn.Sequential(conv_block(stacked, stacked, 3, dilation, groups=stacked), conv_block(stacked, width))
            for dilation in DILATIONS
        )
        self.branches = nn.ModuleList([conv_block(stacked, width), *dilated])
        self.fuse = nn.Sequential(conv_block(len(self.branches) * width, width, 3), nn.Dropout2d(dropout))
        self.classify = nn.Conv2d(width, classes, 1)

    def forward(self, maps: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        """Logits of the given height and width."""
        grid = [(side + STRIDE - 1) // STRIDE for side in size]
        embedded = (embed(level) for embed, level in zip(self.embeddings, maps, strict=True))
        x = torch.cat([F.interpolate(level, grid, mode="bilinear") for level in embedded], 1)
        x = self.fuse(torch.cat([branch(x) for branch in self.branches], 1))
        with full_precision(x):
            return F.interpolate(self.classify(x.float()), list(size), mode="bilinear")


class DAFormer(nn.Module):
    def __init__(self, setup: Setup, *, backbone: str, pretrained: bool, width: int, dropout: float) -> None:
        from bench.nn.backbone import Backbone  # timm takes seconds to import

        super().__init__()
        self.encoder = Backbone(backbone, setup.size, pretrained and setup.fresh)
        self.decoder = Decoder(self.encoder.channels, width, len(setup.classes), dropout)

    def forward(self, image: Tensor) -> Tensor:
        return self.decoder(self.encoder(image), image.shape[2:])
