"""An encoder and the U-Net's decoder, whatever they predict."""

from collections.abc import Sequence

from torch import Tensor, nn

from bench.api import Setup, View, as_backbone, require_at_least
from bench.errors import BenchError
from bench.nn.unet import Decoder, Encoder


def task_encoder(setup: Setup, *, width: int, backbone: str, pretrained: bool) -> nn.Module:
    """The papers' encoder or a timm network. Its last map has 8 x `width` channels."""
    require_at_least(2, width=width)
    if width % 2:
        raise BenchError(f"width={width} is odd. The task network needs an even width.")
    if backbone == "unet":
        return as_backbone(Encoder(width))
    from bench.nn.backbone import TimmEncoder  # timm takes seconds to import

    return TimmEncoder(backbone, width, setup.size, pretrained and setup.fresh)


class TaskNetwork(nn.Module):
    size_multiple = 16

    def __init__(self, setup: Setup, outputs: int, *, width: int, backbone: str, pretrained: bool) -> None:
        super().__init__()
        self.encoder = task_encoder(setup, width=width, backbone=backbone, pretrained=pretrained)
        self.decoder = Decoder(width, outputs, self.encoder.get_submodule("activation"))
        self.feature_channels = 8 * width

    def forward(self, image: Tensor) -> list[Tensor]:
        """Outputs at four scales, coarse to fine."""
        return self.decode(self.encoder(image))

    def decode(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return self.decoder(maps)

    def loss(self, outputs: Sequence[Tensor], view: View) -> Tensor:
        """The supervised loss against the view's truth, summed over the scales."""
        raise NotImplementedError

    def prediction(self, output: Tensor) -> Tensor:
        """The finest output in the form that `Objective.predict` returns."""
        return output

    def predict(self, image: Tensor) -> Tensor:
        return self.prediction(self(image)[-1])
