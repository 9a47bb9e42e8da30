"""How far a score, or a difference of two, could move with other test drives or other seeds. NumPy, and no torch.

For one table row, whose samples are `seeds`: `interval(measurements(store, seeds), "abs_rel")`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from statistics import fmean, variance
from typing import Any

import numpy as np
from pydantic import ValidationError

from bench.metrics.kernels import Jackknife, stored_as
from bench.report.layout import counted
from bench.report.samples import Sample
from bench.store import Store, as_cell, read_per_image

LEVEL = 0.95
RESAMPLES = 2000


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float
    drives: int
    single_frames: int
    """Those without a drive, each resampled by itself."""
    targets: str | None = None
    """For a kernel distance, the target images that were resampled too, in words."""

    @property
    def frames(self) -> str:
        """The test frames that were resampled, in words."""
        return _in_words(self.drives, self.single_frames)

    @property
    def resampled(self) -> str:
        """All that was resampled, in words."""
        return f"{self.frames}, and of the target images {self.targets}" if self.targets else self.frames


def _in_words(drives: int, single_frames: int) -> str:
    frames = single_frames and f"{counted(single_frames, 'single frame')} without a drive"
    return " and ".join(part for part in (drives and counted(drives, "drive"), frames) if part)


@dataclass(frozen=True)
class Ratios:
    """A metric as the mean over columns of a ratio of sums over rows. Rows are drives; in mIoU columns are classes."""

    above: np.ndarray
    below: np.ndarray
    present: np.ndarray
    """A column counts only where this sums to more than zero."""

    def at(self, draws: np.ndarray) -> np.ndarray:
        """The metric in each resample, given how often it draws each row. NaN where no column counts."""
        counts = draws @ self.present > 0
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.where(counts, draws @ self.above / (draws @ self.below), 0).sum(-1) / counts.sum(-1)

    @property
    def value(self) -> float:
        return float(self.at(np.ones(len(self.above))))

    @property
    def shares(self) -> np.ndarray:
        """How much each row weighs in the metric."""
        below = self.below[:, self.present.any(0)]
        return (below / below.sum(0)).mean(1)


@dataclass(frozen=True)
class Measurement:
    """One model's scores on a test set."""

    metrics: Mapping[str, float | None]
    per_image: Sequence[Mapping[str, Any]]
    options: Mapping[str, Any] = field(default_factory=dict)
    """The protocol's, which say how the per-image values were summed up."""
    details: Mapping[str, Any] = field(default_factory=dict)

    def jackknife(self, metric: str) -> Jackknife | None:
        """What a kernel distance stores in place of per-image values."""
        try:
            return Jackknife.model_validate(self.details.get(stored_as(metric)))
        except ValidationError:
            return None

    @cached_property
    def units(self) -> list[tuple[str, str]]:
        """What each frame is resampled with: its drive, or itself alone."""
        kinds = ("group" if row.get("group") else "frame" for row in self.per_image)
        return [(kind, str(as_cell(row[kind]))) for kind, row in zip(kinds, self.per_image, strict=True)]

    def ratios(self, metric: str) -> Ratios | None:
        """None unless the per-image values give back the score, which those of a distribution distance cannot."""
        if (score := self.metrics.get(metric)) is None or not self.per_image:
            return None
        if (terms := self._terms(metric)) is None:
            return None
        numbers = {unit: number for number, unit in enumerate(dict.fromkeys(self.units))}
        sums = np.zeros((len(numbers), 3, terms[0].shape[1]))
        np.add.at(sums, [numbers[unit] for unit in self.units], np.stack(terms, 1))
        found = Ratios(*sums.swapaxes(0, 1))
        return found if math.isclose(found.value, score, rel_tol=1e-9, abs_tol=1e-12) else None

    def _terms(self, metric: str) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Each frame's part in an IoU over the whole set, or else in a mean over frames."""
        keys = self.per_image[0]
        classes = [key.removeprefix("tp_") for key in keys if key.startswith("tp_")]
        averaged_over = [name for name in classes if metric in ("miou", f"iou_{name}")]
        if averaged_over and self.options.get("average") != "image":
            tp, fp, fn = (self._columns([f"{kind}_{name}" for name in averaged_over]) for kind in ("tp", "fp", "fn"))
            return 100 * tp, tp + fp + fn, tp + fp + fn if self.options.get("absent") == "zero" else tp + fn
        averaged = [f"iou_{name}" for name in classes] if metric == "miou_pooled" else [metric]
        if not all(key in keys for key in averaged):
            return None
        values = self._columns(averaged)
        counts = np.isfinite(values).sum(1, keepdims=True)
        return np.nansum(values, 1, keepdims=True), counts, counts

    def _columns(self, keys: Sequence[str]) -> np.ndarray:
        return np.array(
            [[None if row.get(key) == "" else row.get(key) for key in keys] for row in self.per_image], float
        )


def measurements(store: Store, seeds: Sequence[Sample]) -> list[Measurement]:
    """The samples with their per-image values, where the store has those."""
    found = []
    for sample in seeds:
        score = sample.score
        rows = read_per_image(store.score_folder(score.stage, score.id) / "per_image.csv") if score else []
        found.append(Measurement(sample.metrics, rows, score.options if score else {}, sample.details))
    return found


def interval(seeds: Sequence[Measurement], metric: str, baseline: Sequence[Measurement] = ()) -> Interval | None:
    """The 95% interval of the mean over these seeds, less the baseline's, from resampling the same drives for all.

    It is None without per-image values or a jackknife, if a seed has no value, and if one drive holds all the frames.
    Percentiles of the resamples cover under 90% with 8 drives, so the interval is Student's, around the value, with
    the resamples' deviation and with fewer degrees of freedom where a few drives hold most of the weight.
    """
    everything = [*seeds, *baseline]
    if seeds and seeds[0].jackknife(metric):
        return _kernel_interval(seeds, metric, baseline)
    ratios = [found for one in everything if (found := one.ratios(metric)) and one.units == seeds[0].units]
    if not seeds or len(ratios) < len(everything):
        return None
    shares = np.mean([one.shares for one in ratios], 0)
    if (count := int(np.count_nonzero(shares))) < 2:
        return None
    resampled = _signs(seeds, baseline) @ np.array([one.at(_draws(len(shares))) for one in ratios])
    error = np.nanstd(resampled, ddof=1) * math.sqrt(count / (count - 1))
    margin = float(_student(min(count - 1, 1 / np.square(shares).sum())) * error)
    value = _value(seeds, metric, baseline)
    drives = sum(kind == "group" for kind, _ in set(seeds[0].units))
    return Interval(value, value - margin, value + margin, drives, len(shares) - drives)


def _kernel_interval(seeds: Sequence[Measurement], metric: str, baseline: Sequence[Measurement]) -> Interval | None:
    """From the jackknife over the outputs and that over the target images, joined as Welch joins two variances."""
    everything = [*seeds, *baseline]
    stored = [found for one in everything if (found := one.jackknife(metric)) and one.metrics.get(metric) is not None]
    shapes = {(one.units, len(one.outputs.shifts), len(one.targets.shifts)) for one in stored}
    if len(stored) < len(everything) or len(shapes) > 1:
        return None
    sides = [one.outputs for one in stored], [one.targets for one in stored]
    parts = [float(np.square(_signs(seeds, baseline) @ [one.shifts for one in side]).sum()) for side in sides]
    margin = _welch(parts, [side[0].freedom for side in sides])
    value, outputs, targets = _value(seeds, metric, baseline), stored[0].outputs, stored[0].targets
    words = _in_words(targets.drives, targets.single_frames)
    return Interval(value, value - margin, value + margin, outputs.drives, outputs.single_frames, words)


def seed_margin(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Half of Welch's 95% interval for a difference of means over seeds. A lone seed gets the other side's spread."""
    repeated = [values for values in (first, second) if len(values) > 1]
    if not repeated:
        return None
    parts = [variance(values if len(values) > 1 else repeated[0]) / len(values) for values in (first, second)]
    return _welch(parts if len(repeated) == 2 else [sum(parts)], [len(values) - 1 for values in repeated])


def _welch(variances: Sequence[float], freedoms: Sequence[float]) -> float:
    """Half of the 95% interval for a sum of independent errors, each estimated with its own degrees of freedom."""
    if not (total := sum(variances)):
        return 0.0
    freedom = 1 / sum((part / total) ** 2 / own for part, own in zip(variances, freedoms, strict=True))
    return _student(freedom) * math.sqrt(total)


def _signs(seeds: Sequence[Measurement], baseline: Sequence[Measurement]) -> np.ndarray:
    return np.array([1 / len(seeds) for _ in seeds] + [-1 / len(baseline) for _ in baseline])


def _value(seeds: Sequence[Measurement], metric: str, baseline: Sequence[Measurement]) -> float:
    first, second = (fmean(one.metrics[metric] or 0 for one in side) if side else 0 for side in (seeds, baseline))
    return first - second


def _student(freedom: float) -> float:
    from scipy.special import stdtrit  # a table that shows no interval should not wait for SciPy

    return float(stdtrit(freedom, (1 + LEVEL) / 2))


@lru_cache(maxsize=2)
def _draws(units: int) -> np.ndarray:
    """How often each resample draws each unit. The seed is fixed, so the same scores give the same interval."""
    return np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), RESAMPLES).astype(float)
