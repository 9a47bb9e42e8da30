"""Running a trained objective, in float32 and in evaluation mode."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from bench.engine.feed import to_photos
from bench.errors import BenchError
from bench.metrics.precision import true_float32
from bench.schema.methods import Kind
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
    """The height and width at which the stage is scored."""
    return config.recipe.test_size or config.recipe.size


def finite(predicted: Tensor) -> Tensor:
    """The prediction, or an error if any of it is NaN or infinite."""
    if not predicted.sum().isfinite():
        raise BenchError("The trained model predicts NaN or infinity, so it cannot be scored or used.")
    return predicted


def to_arrays(predicted: Tensor, kind: Kind) -> np.ndarray:
    """A batch of predictions as scorers take it: uint8 photos, depth maps or class logits."""
    if kind == "image":
        return to_photos(finite(predicted))
    return finite(predicted[:, 0] if kind == "depth" else predicted).cpu().numpy()
