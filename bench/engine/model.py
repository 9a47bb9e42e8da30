"""A stage's network as a function of photos of any size."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from bench.api import Objective, View, frozen
from bench.data.resize import resize_map, resize_photo
from bench.engine import enlarge
from bench.engine.build import build, load
from bench.engine.device import Device
from bench.engine.estimators import Estimate, estimator
from bench.engine.feed import to_photos, to_view
from bench.engine.inference import evaluating, test_size
from bench.errors import BenchError
from bench.metrics.precision import true_float32
from bench.planning import depth_sources
from bench.schema.records import StageConfig
from bench.store import Store

Arrays = Mapping[str, np.ndarray]
SMALLEST = 32  # a network's input is padded to at least this


class Prediction(NamedTuple):
    values: Tensor
    """1 x C x h x w."""
    fitted: bool
    """Whether they are gains and offsets for the photo, in place of what the network gave."""


class Model:
    """The network sees each photo at the size that it was scored at, and its prediction is brought to the photo's.

    With `full_resolution` it sees the photo's own pixels, as a stage that learnt nothing or asks for them always does.
    """

    def __init__(
        self, config: StageConfig, objective: Objective, device: Device | None = None, full_resolution: bool = False
    ) -> None:
        self.config, self.device = config, device or Device(torch.device("cpu"))
        self.objective = self.device.place(objective)
        self.full_resolution = full_resolution or objective.full_resolution or not learns(config)
        self.store: Store | None = None

    @classmethod
    def load(cls, config: StageConfig, store: Store, device: Device, full_resolution: bool = False) -> Self:
        if config.depth and learns(config):
            depth_sources.refuse_misread(config.depth)
        model = cls(config, finished(config, store), device, full_resolution)
        model.store = store
        return model

    def __call__(self, photo: np.ndarray, depth_m: np.ndarray | None = None) -> np.ndarray:
        """uint8 H x W x 3 to the same, to float32 H x W metres, or to uint8 H x W classes.

        A depth-guided stage needs the photo's dense depth, unless it was loaded from a store and has an estimator.
        """
        arrays = self.prepare(photo, self._guides(photo, depth_m))
        return self.finish(photo, self.predict([arrays], [photo])[0])

    def prepare(self, photo: np.ndarray, maps: Arrays) -> Arrays:
        """The network's input, from the photo and its `guide` and `distance` of any size."""
        size = (photo.shape[0], photo.shape[1]) if self.full_resolution else test_size(self.config)
        fields = {name: _resized_map(values, size)[..., None] for name, values in maps.items()}
        return {"image": photo if self.full_resolution else resize_photo(photo, size), **fields}

    @true_float32()
    def predict(self, batch: Sequence[Arrays], photos: Sequence[np.ndarray]) -> list[Prediction]:
        """At full resolution, a batch's photos must be of one size."""
        view = to_view({name: np.stack([arrays[name] for arrays in batch]) for name in batch[0]}, self.device)
        with evaluating(self.objective):
            values = self._padded(view) if self.full_resolution else self.objective.predict(view)
        values = values.detach().float()
        if not values.sum().isfinite():
            raise BenchError("The trained model predicts NaN or infinity, so it cannot be used.")
        fitted = values.shape[1] == 3 and not self.full_resolution
        if fitted:
            pixels = values.new_tensor([photo.size // 3 for photo in photos])
            values = enlarge.change(view["image"], values, pixels.view(-1, 1, 1, 1))
        return [Prediction(one, fitted) for one in values.split(1)]

    def finish(self, photo: np.ndarray, prediction: Prediction) -> np.ndarray:
        """The prediction at the photo's size. Like `prepare`, it may run in any thread."""
        values = prediction.values
        if prediction.fitted:
            return enlarge.carried_to_photo(values, photo)
        if values.shape[1] == 3:
            return to_photos(values)[0]
        values = F.interpolate(values.contiguous(memory_format=torch.channels_last), photo.shape[:2], mode="bilinear")
        return (values[0, 0] if values.shape[1] == 1 else values[0].argmax(0).byte()).cpu().numpy()

    def _padded(self, view: View) -> Tensor:
        if self._multiple == 1:
            return self.objective.predict(view)
        height, width = view["image"].shape[-2:]
        below, right = (
            math.ceil(max(side, SMALLEST) / self._multiple) * self._multiple - side for side in (height, width)
        )
        view = {name: F.pad(value, [0, right, 0, below], mode="replicate") for name, value in view.items()}
        return self.objective.predict(view)[..., :height, :width]

    @cached_property
    def _multiple(self) -> int:
        """What the network's sides must be multiples of. It is found by trial, so that no method has to declare it."""
        fields = {"image": 3, "guide": 1, "distance": 1} if self.config.depth else {"image": 3}
        for multiple in (2**power for power in range(9)):
            size = tuple(side + multiple for side in test_size(self.config))
            view = {name: torch.ones(1, count, *size, device=self.device.where) for name, count in fields.items()}
            with suppress(RuntimeError, AssertionError, ValueError):
                if self.objective.predict(view).shape[-2:] == size:
                    return multiple
        raise BenchError(f"The network of '{self.config.name}' takes one size only. Leave out --full-resolution.")

    def _guides(self, photo: np.ndarray, depth_m: np.ndarray | None) -> Arrays:
        if (source := self.config.depth) is None:
            return {}
        if depth_m is not None:
            return depth_fields(1 / np.where(depth_m > 0, depth_m, depth_sources.FAR_M), metric=True)
        return depth_fields(self._estimate(photo), source.metric)

    @cached_property
    def _estimate(self) -> Estimate:
        source = self.config.depth
        if source is None or not source.estimated or self.store is None:
            raise BenchError(f"'{self.config.name}' is guided by depth, so it needs the depth of each photo.")
        return estimator(source, self.store, self.device)


def depth_fields(inverse: np.ndarray, metric: bool) -> Arrays:
    return {"guide": depth_sources.as_guide(inverse), "distance": depth_sources.as_distance(inverse, metric)}


def learns(config: StageConfig) -> bool:
    return bool(config.reads or config.inputs)


def finished(config: StageConfig, store: Store) -> Objective:
    return frozen(load(config, store) if learns(config) else build(config))


def _resized_map(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Shrunk as in training, but enlarged smoothly, since steps in the depth would show as blocks in the fog."""
    values = values.astype(np.float32, copy=False)
    if values.size >= size[0] * size[1]:
        return resize_map(values, size)
    return np.asarray(Image.fromarray(values).resize(size[::-1], Image.Resampling.BILINEAR))
