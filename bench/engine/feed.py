"""Batches as a function of the seed and the step alone, which is what makes a resumed run exact."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from bench.api import Batch, View
from bench.data.cache import PHOTOS, CachedField, Prepare, Rows
from bench.data.dataset import Frame
from bench.engine.augment import DRAWS, augment
from bench.engine.device import Device
from bench.engine.distributed import ALONE, Ranks
from bench.engine.rare_classes import RareClassSampler
from bench.planning import annotators, depth_maps
from bench.schema.data import Camera
from bench.schema.methods import DOMAINS, Domain
from bench.schema.records import StageConfig

SMALL_DATASET = 1000  # up to this many frames, all are decoded, so that a short trial finds every broken file
READ_AHEAD = 3  # batches

RowKey = tuple[Domain, str, int]
"""The domain, the field and the frame's number."""


def cached_fields(frames: Sequence[Frame], fields: Iterable[str], size: tuple[int, int]) -> dict[str, CachedField]:
    return {field: CachedField(frames, field, size) for field in fields}


def stage_fields(
    config: StageConfig, frames: Mapping[Domain, Sequence[Frame]], just_planned: bool = False
) -> dict[Domain, dict[str, CachedField]]:
    """The caches that a stage reads, each wanting the rows that the stage will draw.

    The files may change while a stage waits for its turn. So unless it was `just_planned`, a field with rows still to
    decode is fingerprinted again.
    """
    height, width = (side + config.recipe.margin for side in config.recipe.size)

    def cached(domain: Domain, name: str, contents: str) -> CachedField:
        field = CachedField(frames[domain], name, (height, width), contents, _used(config, domain, len(frames[domain])))
        return field if just_planned or field.ready else replace(field, contents=None)

    return {
        domain: {name: cached(domain, name, contents) for name, contents in reads.fields.items()}
        for domain, reads in config.reads.items()
    }


def to_view(arrays: Mapping[str, np.ndarray], device: Device) -> View:
    """Rows of the cache as float tensors. They travel in their compact types, and stay channels-last."""
    view = {}
    for field, array in arrays.items():
        value = device.send(array).float()
        value = value.permute(0, 3, 1, 2) if value.ndim == 4 else value
        view[field] = value / 127.5 - 1 if field in PHOTOS else value
    return view


def with_camera(view: View, camera: Camera, device: Device) -> View:
    """The view with one camera for all its pictures."""
    return view | {"camera": device.send(np.tile(np.array(camera, np.float32), (len(view["image"]), 1)))}


def to_photos(images: Tensor) -> np.ndarray:
    """B x 3 x H x W in [-1, 1] to uint8 B x H x W x 3."""
    return ((images.float() + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()


@lru_cache(maxsize=8)
def _order(seed: int, domain: int, epoch: int, frames: int) -> np.ndarray:
    return np.random.default_rng([seed, domain, epoch, 0]).permutation(frames)


def _frame_numbers(seed: int, domain: Domain, frames: int, samples: range) -> np.ndarray:
    number = DOMAINS.index(domain)
    return np.array([_order(seed, number, sample // frames, frames)[sample % frames] for sample in samples], int)


def _used(config: StageConfig, domain: Domain, frames: int) -> np.ndarray | None:
    """The frames to decode for a stage, or None for all."""
    samples = config.steps * config.recipe.batch
    if frames <= max(samples, SMALL_DATASET) or (domain == "source" and config.recipe.rare_class_temperature):
        return None
    return _frame_numbers(config.seed, domain, frames, range(samples))


class _Reader(threading.Thread):
    """Reads one batch's rows while earlier steps train, so that a slow disk does not hold up the device.

    A row that it cannot read is left to the training thread, which mends it or reports the error: mending may run an
    estimator, which would draw from the step's random numbers. As a daemon, it never holds up an exit.
    """

    def __init__(self, wanted: Mapping[RowKey, Rows]) -> None:
        super().__init__(name="read-ahead", daemon=True)
        self.wanted = wanted
        self.rows: dict[RowKey, np.ndarray] = {}

    def run(self) -> None:
        with suppress(OSError, ValueError, MemoryError):  # ValueError: the file was closed at exit
            for key, cache in self.wanted.items():
                if (row := cache.stored(key[2])) is not None:
                    self.rows[key] = row


class Feed:
    """A stage's batches. Unless it is drawn by class, each domain is shuffled by itself, anew after all its frames."""

    def __init__(
        self, config: StageConfig, arrays: Mapping[Domain, Mapping[str, np.ndarray | Rows]], device: Device
    ) -> None:
        self.config, self.arrays, self.device = config, arrays, device
        self._readers: dict[int, _Reader] = {}
        temperature = config.recipe.rare_class_temperature
        self._by_class = RareClassSampler(arrays["source"]["label"], temperature) if temperature else None

    @classmethod
    def of(
        cls,
        config: StageConfig,
        frames: Mapping[Domain, Sequence[Frame]],
        device: Device,
        estimate: Callable[[Sequence[Frame]], None] | None = None,
    ) -> "Feed":
        """A feed from the frames' caches. `estimate` is called only for frames whose guide has to be decoded."""

        def prepare(field: CachedField) -> Prepare | None:
            if annotators.is_annotated(field.frames, field.field):
                return partial(annotators.fill, field.field, device.where)
            return estimate if field.field in depth_maps.FIELDS else None

        arrays = {
            domain: {name: field.open(prepare(field)) for name, field in fields.items()}
            for domain, fields in stage_fields(config, frames).items()
        }
        return cls(config, arrays, device)

    def batch(self, step: int, ranks: Ranks = ALONE) -> Batch:
        """One rank's slice of the step's batch, which is the same for any number of ranks."""
        read = self._read_ahead(step, ranks)
        source, target = (self._view(domain, step, ranks, read) if domain in self.arrays else {} for domain in DOMAINS)
        return Batch(source, target, torch.full((), step / self.config.steps, device=self.device.where), {})

    def drawn(
        self, domain: Domain, step: int, ranks: Ranks = ALONE, read: Mapping[RowKey, np.ndarray] | None = None
    ) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """The host's part of a batch: the cropped rows, their frames' numbers, and the draws that augment them."""
        recipe, indices = self.config.recipe, self._indices(domain, step, ranks)
        random = np.random.default_rng([self.config.seed, DOMAINS.index(domain), step, 1])
        draws = random.random((recipe.batch, DRAWS), np.float32)
        corners = random.integers(recipe.margin + 1, size=(recipe.batch, 2))
        if recipe.crop == "centre":
            corners[:] = recipe.margin // 2
        draws, corners = np.split(draws, ranks.size)[ranks.rank], np.split(corners, ranks.size)[ranks.rank]

        height, width = recipe.size
        windows = [np.s_[top : top + height, left : left + width] for top, left in corners]
        rows = {}
        for field, array in self.arrays[domain].items():
            whole = [read[domain, field, i] if read and (domain, field, i) in read else array[i] for i in indices]
            if len(array.shape) == 1:
                rows[field] = np.stack(whole)
            else:
                rows[field] = np.stack([row[window] for row, window in zip(whole, windows, strict=True)])
        return rows, indices, draws

    def _indices(self, domain: Domain, step: int, ranks: Ranks) -> np.ndarray:
        batch, frames = self.config.recipe.batch, len(self.arrays[domain]["image"])
        samples = range(step * batch, (step + 1) * batch)
        if domain == "source" and self._by_class:
            indices = self._by_class.frame_numbers(self.config.seed, samples)
        else:
            indices = _frame_numbers(self.config.seed, domain, frames, samples)
        return np.split(indices, ranks.size)[ranks.rank]

    def _read_ahead(self, step: int, ranks: Ranks) -> dict[RowKey, np.ndarray]:
        """Start reading the next steps' rows, and return those that were read for this one."""
        if self._readers and step not in self._readers:  # out of turn, as for a preview
            return {}
        reader = self._readers.pop(step, None)
        for later in range(step + 1, min(step + 1 + READ_AHEAD, self.config.steps)):
            if later not in self._readers:
                self._readers[later] = _Reader(self._cached_rows(later, ranks))
                self._readers[later].start()
        if reader is None:
            return {}
        reader.join()
        return reader.rows

    def _cached_rows(self, step: int, ranks: Ranks) -> dict[RowKey, Rows]:
        return {
            (domain, field, index): array
            for domain, arrays in self.arrays.items()
            for index in self._indices(domain, step, ranks).tolist()
            for field, array in arrays.items()
            if isinstance(array, Rows)
        }

    def _view(self, domain: Domain, step: int, ranks: Ranks, read: Mapping[RowKey, np.ndarray]) -> View:
        recipe, (rows, indices, draws) = self.config.recipe, self.drawn(domain, step, ranks, read)
        view = augment(to_view(rows, self.device), self.device.send(draws), recipe)
        if "label" in view:
            view["label"] = view["label"][:, 0].long()
        for name, side in ("focal", recipe.size[0]), ("stereo", recipe.size[1]):  # shares of a side that was cropped
            if name in view:
                view[name] = view[name] * ((side + recipe.margin) / side)
        if domain == "source" and self.config.camera:
            view = with_camera(view, self.config.camera, self.device)
        return view | {"index": self.device.send(indices)}
