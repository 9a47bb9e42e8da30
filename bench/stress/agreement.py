"""Measures that need no labels. Each is a part and a whole, so that frames can be added up."""

import numpy as np

from bench.stress.matching import CONFIDENT, Expected, judge
from bench.stress.perception import Detections, ModelOutput

SAME_DEPTH = 1.25
STILL = 2  # 8-bit levels, which is what noise and compression leave of a pixel that does not change


def agreement(clear: ModelOutput, other: ModelOutput) -> tuple[int, int]:
    """The boxes or pixels on which two outputs for one frame agree, and how many there are."""
    if isinstance(clear, Detections):
        assert isinstance(other, Detections)
        clear, other = clear.above(CONFIDENT), other.above(CONFIDENT)
        pairs = int(judge(Expected(clear.boxes, clear.labels), other).found.sum())
        return 2 * pairs, len(clear.scores) + len(other.scores)
    assert isinstance(other, np.ndarray)
    same = (
        np.maximum(clear, other) <= SAME_DEPTH * np.minimum(clear, other) if clear.dtype.kind == "f" else clear == other
    )
    return int(np.count_nonzero(same)), same.size


def flicker(clear: tuple[np.ndarray, np.ndarray], translated: tuple[np.ndarray, np.ndarray]) -> tuple[int, int]:
    """For two frames in a row: how much more the translation changes than the clear video, where that is still."""
    own, theirs = (np.abs(after[::2, ::2].astype(np.int16) - before[::2, ::2]) for before, after in (clear, translated))
    still = np.maximum.reduce([own[..., channel] for channel in range(3)]) <= STILL
    added = (theirs - own).clip(min=0) * still[..., None]
    return int(added.sum()), 3 * int(np.count_nonzero(still))
