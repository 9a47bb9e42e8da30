"""The predictor on NumPy photos, as `bench.load`, `translate`, `predict` and `stress` use it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from bench.data.guide import depth_fields, estimated_fields, from_map
from bench.data.resize import resize_map, resize_photo
from bench.engine import enlarge
from bench.engine.device import Device, out_of_memory
from bench.engine.estimators import Estimate, estimator
from bench.engine.feed import to_photos, to_view
from bench.engine.inference import evaluating, finite
from bench.engine.predictor import Predictor
from bench.errors import BenchError
from bench.schema.data import Optics, camera_for
from bench.schema.records import StageConfig
from bench.store import Store

Arrays = Mapping[str, np.ndarray]
CPU = Device(torch.device("cpu"))


class Model:
    """A function from a photo to a prediction of its size. `prepare` and `finish` may run in any thread."""

    def __init__(
        self, predictor: Predictor, device: Device = CPU, store: Store | None = None, optics: Optics = None
    ) -> None:
        self.predictor, self.config = device.place(predictor), predictor.config
        self.device, self.store, self.optics = device, store, optics

    @classmethod
    def load(
        cls,
        config: StageConfig,
        store: Store,
        device: Device,
        full_resolution: bool = False,
        optics: Optics = None,
    ) -> Self:
        return cls(Predictor.load(config, store, full_resolution), device, store, optics)

    @property
    def full_resolution(self) -> bool:
        return self.predictor.full_resolution

    def __call__(self, photo: np.ndarray, depth_m: np.ndarray | None = None) -> np.ndarray:
        """uint8 H x W x 3 to the same, to float32 H x W metres, or to uint8 H x W classes.

        A depth-guided stage needs the photo's dense depth, unless it was loaded from a store and has an estimator.
        """
        arrays = self.prepare(photo, self._depth_fields(photo, depth_m))
        return self.finish(photo, self.predict([arrays], [photo])[0])

    def prepare(self, photo: np.ndarray, maps: Arrays) -> Arrays:
        """The network's input, from the photo and its `guide` and `distance` of any size."""
        height, width = photo.shape[:2]
        size = (height, width) if self.full_resolution else self.predictor.size
        with self._memory_errors(photo):
            return {
                "image": photo if self.full_resolution else resize_photo(photo, size),
                "camera": np.array(camera_for(self.optics, height, width)),
                **{name: _resized_map(name, values, size)[..., None] for name, values in maps.items()},
            }

    def predict(self, batch: Sequence[Arrays], photos: Sequence[np.ndarray]) -> Sequence[Tensor]:
        """Each photo's coarse prediction, 1 x C x h x w. At full resolution, a batch's photos must be of one size."""
        with self._size_errors(photos[0]), self._memory_errors(photos[0]), evaluating(self.predictor):
            view = to_view({name: np.stack([arrays[name] for arrays in batch]) for name in batch[0]}, self.device)
            pixels = view["image"].new_tensor([photo.size // 3 for photo in photos])
            return finite(self.predictor.coarse(view, pixels.view(-1, 1, 1, 1))).split(1)

    def finish(self, photo: np.ndarray, coarse: Tensor) -> np.ndarray:
        """The prediction at the photo's size."""
        with self._memory_errors(photo):
            if self.predictor.kind == "image":
                return enlarge.carried_to_photo(coarse, photo) if self.predictor.fits_gains else to_photos(coarse)[0]
            coarse = coarse.contiguous(memory_format=torch.channels_last)  # so that the argmax reads memory in order
            (values,) = self.predictor.enlarged(coarse, (photo.shape[0], photo.shape[1]))
            return (values[0] if self.predictor.kind == "depth" else values.argmax(0).byte()).cpu().numpy()

    def _depth_fields(self, photo: np.ndarray, depth_m: np.ndarray | None) -> Arrays:
        if (source := self.config.depth) is None:
            return {}
        if depth_m is not None:
            return depth_fields(from_map(depth_m, lambda: photo))
        return estimated_fields(self.predictor.depth_fields, self._estimate(photo), photo, source, self.optics)

    @cached_property
    def _estimate(self) -> Estimate:
        source = self.config.depth
        if source is None or not source.estimated or self.store is None:
            raise BenchError(f"'{self.config.name}' is guided by depth, so it needs the depth of each photo.")
        return estimator(source, self.store, self.device)

    @contextmanager
    def _memory_errors(self, photo: np.ndarray) -> Iterator[None]:
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
            optional = self.full_resolution and not self.predictor.always_full_resolution
            raise BenchError(
                f"'{self.config.name}' ran out of memory on a picture of {photo.shape[1]} x {photo.shape[0]} pixels. "
                f"Make the picture smaller{', or leave out --full-resolution' if optional else ''}."
            ) from error

    @contextmanager
    def _size_errors(self, photo: np.ndarray) -> Iterator[None]:
        """Explain the failure of a network that was given another size than its own."""
        try:
            yield
        except (RuntimeError, AssertionError, ValueError) as error:
            if not self.full_resolution:
                raise
            raise BenchError(
                f"The network of '{self.config.name}' fails on a picture of {photo.shape[1]} x {photo.shape[0]} pixels "
                f"({error}). If it takes one size only, leave out --full-resolution. If its sides must be multiples "
                "of a number, declare that as its objective's `size_multiple`."
            ) from error


def _resized_map(name: str, values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize a depth field: shrunk as in training, but enlarged smoothly, as steps would show as blocks in fog."""
    values = values.astype(np.float32, copy=False)
    if values.size >= size[0] * size[1]:
        return resize_map(values, size)
    power = -1 if name == "distance" else 1  # in metres, the sky would swallow every outline
    return np.asarray(Image.fromarray(values**power).resize(size[::-1], Image.Resampling.BILINEAR)) ** power
