"""The one path from a photo to a stage's prediction. Scoring, previews, `Model` and exports all wrap it."""

import math
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Objective, View, frozen
from bench.data.guide import depth_fields
from bench.engine import enlarge
from bench.engine.build import build, load
from bench.engine.inference import test_size
from bench.errors import BenchError
from bench.planning import depth_sources
from bench.report.samples import IMPORTED
from bench.schema.data import typical_camera
from bench.schema.methods import Kind
from bench.schema.records import StageConfig
from bench.store import Store

SMALLEST = 32  # an input that is padded gets at least this many pixels a side


class WrongKind(BenchError):
    """`predict` gave something other than what its stage declares."""


class Predictor(nn.Module):
    """A stage's objective as a function of photos of any size.

    The network sees a photo at the size that it was scored at, and its prediction is brought to the photo's. With
    `full_resolution` it sees the photo's own pixels, as a stage that learnt nothing or asks for them always does.

    `forward` is the whole path. A wrapper that shrinks photos itself, with Pillow, enters at `network` or `coarse`.
    """

    def __init__(self, config: StageConfig, objective: Objective, full_resolution: bool = False) -> None:
        super().__init__()
        self.config, self.objective = config, objective
        self.kind: Kind = config.kind or "image"
        self.size = test_size(config)
        self.depth_fields = objective.depth_fields if config.depth else ()
        self.always_full_resolution = objective.full_resolution or not is_trained(config)
        self.full_resolution = full_resolution or self.always_full_resolution
        self.size_multiple = objective.size_multiple or _default_multiple(config, objective)

    @classmethod
    def load(cls, config: StageConfig, store: Store, full_resolution: bool = False) -> Self:
        """A finished stage. One that learns nothing need not be in the store."""
        if not is_trained(config):
            return cls(config, frozen(build(config)), full_resolution)
        if config.depth:
            depth_sources.refuse_misread(config.depth)
        return cls(config, frozen(load(config, store)), full_resolution)

    @property
    def fits_gains(self) -> bool:
        """Whether `coarse` gives gains and offsets for the photo's pixels, in place of the network's output."""
        return self.kind == "image" and not self.full_resolution

    def forward(self, image: Tensor, inverse_depth: Tensor | None = None) -> Tensor:
        """From B x 3 x H x W in [0, 1] and depth in 1/m to a photo in [0, 1], metres or logits, all H x W."""
        batch, _, height, width = image.shape
        camera = torch.stack([torch.scalar_tensor(value) for value in typical_camera(height, width)])
        photo = 2 * image - 1
        view = {"image": photo}
        if inverse_depth is not None:
            limits = inverse_depth.amin((2, 3), keepdim=True), inverse_depth.amax((2, 3), keepdim=True)
            view |= depth_fields(inverse_depth, limits)
        if not self.full_resolution:
            view = {name: self._shrunk(name, values) for name, values in view.items()}
        view["camera"] = camera.to(image.device).expand(batch, 3)
        values = self.coarse(view, torch.scalar_tensor(height * width))
        if self.kind != "image":
            return self.enlarged(values, (height, width))
        translated = enlarge.carried(values, photo) if self.fits_gains else values
        return ((translated + 1) / 2).clamp(0, 1)

    def network(self, view: View) -> Tensor:
        """What the objective predicts for a view as it is, in float32. This is what is scored."""
        output = self.objective.predict(view)
        batch, channels = view["image"].shape[0], {"image": 3, "depth": 1, "classes": len(self.config.classes)}
        if not isinstance(output, Tensor) or output.ndim != 4 or output.shape[:2] != (batch, channels[self.kind]):
            found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise WrongKind(
                f"`predict` of the stage '{self.config.name}' returns {found}, but the kind `{self.kind}` is "
                f"{batch} x {channels[self.kind]} x H x W. Return that, or declare another `kind` in the registry."
            )
        return output.detach().float()

    def coarse(self, view: View, pixels: Tensor) -> Tensor:
        """The prediction at the view's size, for photos of so many pixels."""
        if self.full_resolution:
            return self._on_every_pixel(view)
        output = self.network(view)
        return enlarge.change(view["image"], output, pixels) if self.fits_gains else output

    @staticmethod
    def enlarged(values: Tensor, size: tuple[int, int]) -> Tensor:
        """Depth or logits at a photo's size, interpolated as the scorers do."""
        return F.interpolate(values, size, mode="bilinear")

    def _shrunk(self, name: str, values: Tensor) -> Tensor:
        """The tensor form of `bench.data.resize`, without its rounding to 8 bits."""
        if name == "image":
            return F.interpolate(values, self.size, mode="bicubic", antialias=True).clamp(-1, 1)
        for axis, side in enumerate(self.size, start=2):  # the nearest pixel, in whole numbers so that all agree
            centres = 2 * torch.arange(side, device=values.device) + 1
            values = values.index_select(axis, centres * values.shape[axis] // (2 * side))
        return values

    def _on_every_pixel(self, view: View) -> Tensor:
        height, width = view["image"].shape[2:]
        if self.size_multiple > 1:
            view = _padded(view, self.size_multiple)
        output = self.network(view)
        if output.shape[2:] != view["image"].shape[2:]:
            raise BenchError(
                f"The network of '{self.config.name}' turns {tuple(view['image'].shape[2:])} pixels into "
                f"{tuple(output.shape[2:])}. Leave out --full-resolution, or give its objective a `size_multiple`."
            )
        return output[..., :height, :width]


def is_trained(config: StageConfig) -> bool:
    """Whether the stage has weights that only the store holds: from data, from earlier stages, or imported."""
    return bool(config.reads or config.inputs) or config.name == IMPORTED


def _default_multiple(config: StageConfig, objective: Objective) -> int:
    """For an objective that declares none. A network that halves its maps has room to do so at its training size."""
    if objective.full_resolution or not list(objective.parameters()):
        return 1
    common = math.gcd(*config.recipe.size)
    return max(2**power for power in range(common.bit_length()) if common % 2**power == 0)


def _padded(view: View, multiple: int) -> View:
    """The view with its last row and column repeated, and its camera in shares of the new sides."""
    height, width = view["image"].shape[2:]
    rows, columns = ((torch.sym_max(side, SMALLEST) + multiple - 1) // multiple * multiple for side in (height, width))
    padding: list[Any] = [0, columns - width, 0, rows - height]
    maps = {name: F.pad(values, padding, mode="replicate") for name, values in view.items() if name != "camera"}
    across, down = view["camera"].split([1, 2], 1)
    return maps | {"camera": torch.cat([across * width / columns, down * height / rows], 1)}
