"""Batches as a function of the seed and the step alone, which is what makes a resumed run exact."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from bench import guides
from bench.api import Batch, View
from bench.data.cache import PHOTOS, CachedField, Rows
from bench.data.dataset import Frame
from bench.engine.augment import DRAWS, augment
from bench.engine.device import Device
from bench.engine.distributed import ALONE, Ranks
from bench.schema.methods import Domain
from bench.schema.records import StageConfig

DOMAINS: tuple[Domain, ...] = ("source", "target")


def cached_fields(frames: Sequence[Frame], fields: Iterable[str], size: tuple[int, int]) -> dict[str, CachedField]:
    return {field: CachedField(frames, field, size) for field in fields}


def stage_fields(
    config: StageConfig, frames: Mapping[Domain, Sequence[Frame]], just_planned: bool = False
) -> dict[Domain, dict[str, CachedField]]:
    """A plan's fingerprints are trusted only at once: the files may change while a stage waits for its turn."""
    height, width = (side + config.recipe.margin for side in config.recipe.size)
    return {
        domain: {
            name: CachedField(frames[domain], name, (height, width), contents if just_planned else None)
            for name, contents in reads.fields.items()
        }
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


def to_photos(images: Tensor) -> np.ndarray:
    """B x 3 x H x W in [-1, 1] to uint8 B x H x W x 3."""
    return ((images.float() + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).cpu().numpy()


@lru_cache(maxsize=8)
def _order(seed: int, domain: int, epoch: int, frames: int) -> np.ndarray:
    return np.random.default_rng([seed, domain, epoch, 0]).permutation(frames)


class Feed:
    """Each domain is shuffled by itself, and goes through all its frames before it repeats one."""

    def __init__(
        self, config: StageConfig, arrays: Mapping[Domain, Mapping[str, np.ndarray | Rows]], device: Device
    ) -> None:
        self.config, self.arrays, self.device = config, arrays, device

    @classmethod
    def of(
        cls,
        config: StageConfig,
        frames: Mapping[Domain, Sequence[Frame]],
        device: Device,
        estimate: Callable[[Sequence[Frame]], None] | None = None,
    ) -> "Feed":
        """`estimate` is called only for frames whose guide has to be decoded, so a warm start reads no estimates."""
        arrays = {
            domain: {name: field.open(estimate if name in guides.FIELDS else None) for name, field in fields.items()}
            for domain, fields in stage_fields(config, frames).items()
        }
        return cls(config, arrays, device)

    def batch(self, step: int, ranks: Ranks = ALONE) -> Batch:
        """One rank's slice of the step's batch, which is the same for any number of ranks."""
        source, target = (self._view(domain, step, ranks) if domain in self.arrays else {} for domain in DOMAINS)
        return Batch(source, target, torch.full((), step / self.config.steps, device=self.device.where), {})

    def drawn(
        self, domain: Domain, step: int, ranks: Ranks = ALONE
    ) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray]:
        """The host's part of a batch: the cropped rows, their frames' numbers, and the draws that augment them."""
        recipe, seed, arrays = self.config.recipe, self.config.seed, self.arrays[domain]
        number, frames = DOMAINS.index(domain), len(arrays["image"])
        samples = range(step * recipe.batch, (step + 1) * recipe.batch)
        indices = np.array([_order(seed, number, sample // frames, frames)[sample % frames] for sample in samples])
        random = np.random.default_rng([seed, number, step, 1])
        draws = random.random((recipe.batch, DRAWS), np.float32)
        corners = random.integers(recipe.margin + 1, size=(recipe.batch, 2))
        if recipe.crop == "centre":
            corners[:] = recipe.margin // 2
        indices, draws, corners = (np.split(drawn, ranks.size)[ranks.rank] for drawn in (indices, draws, corners))

        height, width = recipe.size
        windows = [np.s_[top : top + height, left : left + width] for top, left in corners]
        rows = {
            field: np.stack(
                [
                    array[i] if len(array.shape) == 1 else array[i][window]
                    for i, window in zip(indices, windows, strict=True)
                ]
            )
            for field, array in arrays.items()
        }
        return rows, indices, draws

    def _view(self, domain: Domain, step: int, ranks: Ranks) -> View:
        recipe, (rows, indices, draws) = self.config.recipe, self.drawn(domain, step, ranks)
        view = augment(to_view(rows, self.device), self.device.send(draws), recipe)
        if "label" in view:
            view["label"] = view["label"][:, 0].long()
        if "stereo" in view:
            view["stereo"] = view["stereo"] * ((recipe.size[1] + recipe.margin) / recipe.size[1])
        return view | {"index": self.device.send(indices)}
