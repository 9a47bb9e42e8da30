"""Unbiased kernel distances between two sets of features, and how far other pictures would move them. No torch."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from bench.data.dataset import Frame
from bench.support.files import digest

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
Unit = tuple[str, str]

FEWEST_UNITS = 3  # with one left out, a pair must remain
STORED_SHIFTS = 50
ROWS = 512


def cubic(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """KID's kernel (Binkowski et al., 2018)."""
    return (first @ second.T / first.shape[1] + 1) ** 3


def energy(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The energy distance's (Szekely and Rizzo, 2013). It has no bandwidth, and keeps growing as two sets part."""
    squares = np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T
    return -np.sqrt(squares.clip(0))


class Side(BaseModel):
    """What the outputs, or the target pictures, add to a distance's error."""

    drives: int
    single_frames: int
    freedom: float
    shifts: list[float]
    """How far the distance moves without each unit, scaled so that the squares sum to a variance."""


class Jackknife(BaseModel):
    """Stored with a score. Shifts of scores with equal `units` can be averaged and subtracted, as the scores can."""

    units: str
    outputs: Side
    targets: Side


def stored_as(metric: str) -> str:
    """The key of a metric's jackknife in a score's details."""
    return f"jackknife_{metric}"


class Units:
    """Which pictures are not independent: those of one drive, and on the two sides those of one name."""

    def __init__(self, outputs: Sequence[Unit], targets: Sequence[Unit], resampled: bool = True) -> None:
        numbers = {unit: number for number, unit in enumerate(dict.fromkeys([*outputs, *targets]))}
        self.outputs, self.targets = (np.array([numbers[unit] for unit in side]) for side in (outputs, targets))
        self.is_drive = np.array([kind == "drive" for kind, _ in numbers])
        self.id = digest([outputs, targets])
        self.resampled = resampled

    @classmethod
    def of(cls, *sides: Sequence[Frame]) -> Self:
        """A side with too few drives counts frame by frame, and the distance then has no interval."""
        singly = [[("frame", frame.name) for frame in side] for side in sides]
        whole = [[("drive", one.group) if one.group else ("frame", one.name) for one in side] for side in sides]
        enough = [len(set(side)) >= FEWEST_UNITS for side in whole]
        outputs, targets = (whole[side] if enough[side] else singly[side] for side in (0, 1))
        return cls(outputs, targets, all(enough))

    @classmethod
    def independent(cls, outputs: int, targets: int) -> Self:
        return cls([("output", str(i)) for i in range(outputs)], [("target", str(i)) for i in range(targets)])

    def sums(self, numbers: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """For each unit, the sum of its pictures' values, or else their count."""
        return np.bincount(numbers, values, len(self.is_drive))


def distance(kernel: Kernel, outputs: np.ndarray, targets: np.ndarray, units: Units) -> tuple[float, Jackknife | None]:
    """The squared maximum mean discrepancy, from all pairs of pictures that are not of one unit.

    Leaving those out makes it unbiased for any number of pictures and drives, so it can be slightly negative.
    """
    first, second = (outputs.astype(np.float64), units.outputs), (targets.astype(np.float64), units.targets)
    within = _pair_means(kernel, *first, *first, units) + _pair_means(kernel, *second, *second, units)
    found = within - 2 * _pair_means(kernel, *first, *second, units)
    return float(found[0]), _jackknife(found[1:] - found[0], units) if units.resampled else None


def _pair_means(
    kernel: Kernel, first: np.ndarray, of_first: np.ndarray, second: np.ndarray, of_second: np.ndarray, units: Units
) -> np.ndarray:
    """The kernel's mean over the pairs of different units, and then the same without each unit in turn."""
    rows, columns = np.zeros(len(first)), np.zeros(len(second))
    for start in range(0, len(first), ROWS):
        some = slice(start, start + ROWS)
        values = np.where(of_first[some, None] == of_second, 0, kernel(first[some], second))
        rows[some] = values.sum(1)
        columns += values.sum(0)
    left, right = units.sums(of_first), units.sums(of_second)
    lost = units.sums(of_first, rows) + units.sums(of_second, columns)
    lost_pairs = left * (len(second) - right) + right * (len(first) - left)
    pairs = len(first) * len(second) - left @ right
    return (rows.sum() - np.append(0, lost)) / (pairs - np.append(0, lost_pairs))


def _jackknife(shifts: np.ndarray, units: Units) -> Jackknife:
    """A drive that both sides have leaves both at once, and is listed with the outputs."""
    outputs, targets = (units.sums(numbers) / len(numbers) for numbers in (units.outputs, units.targets))
    scaled = shifts * np.sqrt(1 - np.maximum(outputs, targets))

    def side(shares: np.ndarray, listed: np.ndarray) -> Side:
        count, drives = int(np.count_nonzero(shares)), int(np.count_nonzero(shares[units.is_drive]))
        # Small shifts add up, so many units are stored as fewer folds.
        folds = np.bincount(np.arange(listed.sum()) % STORED_SHIFTS, scaled[listed])
        freedom = min(count - 1, STORED_SHIFTS - 1, 1 / np.square(shares).sum())
        rounded = [float(f"{shift:.5g}") for shift in folds]
        return Side(drives=drives, single_frames=count - drives, freedom=freedom, shifts=rounded)

    return Jackknife(units=units.id, outputs=side(outputs, outputs > 0), targets=side(targets, outputs == 0))
