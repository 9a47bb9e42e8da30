"""Running a trained objective, in float32 and in evaluation mode."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from bench.api import View
from bench.data.dataset import Frame
from bench.engine.device import Device
from bench.engine.feed import cached_fields, to_photos, to_view
from bench.errors import BenchError
from bench.metrics.precision import true_float32
from bench.schema.records import StageConfig

BATCH = 8


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """A block in evaluation mode and true float32, without gradients.

    Each part gets its own mode back afterwards; `train()` would thaw the frozen ones.
    """
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        with torch.no_grad(), true_float32():
            yield
    finally:
        for part, training in modes.items():
            part.training = training


def test_size(config: StageConfig) -> tuple[int, int]:
    return config.recipe.test_size or config.recipe.size


def views(config: StageConfig, frames: Sequence[Frame], device: Device) -> Iterator[View]:
    """What a stage may see of the test frames, in order and in batches."""
    fields = ["image", "guide", "distance"] if config.depth else ["image"]
    arrays = {name: field.open() for name, field in cached_fields(frames, fields, test_size(config)).items()}
    for start in range(0, len(frames), BATCH):
        yield to_view({name: array[start : start + BATCH] for name, array in arrays.items()}, device)


def to_arrays(predicted: Tensor) -> np.ndarray:
    """A batch from `predict` as scorers take it: photos, depth maps or class logits."""
    if not predicted.isfinite().all():
        raise BenchError("The trained model predicts NaN or infinity, so it cannot be scored or used.")
    if predicted.shape[1] == 3:
        return to_photos(predicted)
    return predicted.squeeze(1).float().cpu().numpy()
