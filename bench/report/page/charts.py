"""The page's charts, as positions in percent. The template draws them, so they fit any screen."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean

import numpy as np
from matplotlib.ticker import MaxNLocator

from bench.report import statistics
from bench.report.contents import Contents
from bench.report.ranking import leading, left_out
from bench.report.samples import cost
from bench.report.sheet import Block, Row
from bench.schema.tables import Column
from bench.store import StageFolder

CURVE_POINTS = 120
LABEL_STEP = 8, 7
"""The room for a point's number, in percent across and up the narrowest chart."""
Place = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def over(cls, values: Iterable[float], steps: int = 4) -> "Axis":
        low, high = min(values := list(values)), max(values)
        if high - low <= 1e-9 * abs(high):
            low, high = low - abs(low) / 10, high + (abs(high) / 10 or 1)
        ticks = MaxNLocator(steps, steps=[1, 2, 5, 10]).tick_values(low, high)
        return cls([round(float(tick), 14) for tick in ticks])

    def at(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)


@dataclass(frozen=True)
class Estimate:
    row: Row
    value: float
    interval: statistics.Interval | None
    seeds: list[float]


@dataclass(frozen=True)
class IntervalPlot:
    column: Column
    estimates: list[Estimate]
    """Best first."""
    axis: Axis
    resampled: str


def interval_plots(contents: Contents, block: Block, metrics: Sequence[str]) -> list[IntervalPlot]:
    """One for each of the metrics that has values."""
    measured = [(row, statistics.measurements(contents.store, row.samples)) for row in block.rows]
    plots = []
    for metric in metrics:
        estimates = [
            Estimate(
                row,
                row.cells[metric].mean or 0,
                statistics.interval(seeds, metric),
                [value for seed in seeds if (value := seed.metrics.get(metric)) is not None],
            )
            for row, seeds in measured
            if row.cells[metric].finite
        ]
        if estimates:
            estimates.sort(key=lambda one: one.value, reverse=block.columns[metric].better == "higher")
            intervals = [one.interval for one in estimates if one.interval]
            extent = [value for one in estimates for value in one.seeds]
            extent += [end for interval in intervals for end in (interval.low, interval.high)]
            resampled = intervals[0].resampled if intervals else ""
            plots.append(IntervalPlot(block.columns[metric], estimates, Axis.over(extent), resampled))
    return plots


@dataclass(frozen=True)
class Spending:
    row: Row
    seconds: float
    value: float


@dataclass(frozen=True)
class CostPlot:
    column: Column
    points: list[Spending]
    across: Axis
    up: Axis
    unit: str
    unit_seconds: int
    devices: list[str]
    left_out: str

    @property
    def places(self) -> list[tuple[Place, Place]]:
        """Where each point is, and where its number goes: the nearest place that no point or number takes."""
        points = [(self.across.at(one.seconds / self.unit_seconds), 100 - self.up.at(one.value)) for one in self.points]
        (wide, high), labels = LABEL_STEP, list[Place]()
        for x, y in points:
            steps = sorted(product(range(-15, 16), repeat=2), key=lambda step: (math.hypot(*step), step[1], -step[0]))
            nearby = ((round(x + across * wide, 1), round(y + up * high, 1)) for across, up in steps)
            inside = (place for place in nearby if 0 <= place[0] <= 103 and -5 <= place[1] <= 97)
            labels.append(next(place for place in inside if not any(_near(place, one) for one in points + labels)))
        return list(zip(points, labels, strict=True))


def _near(first: Place, second: Place) -> bool:
    return all(abs(one - other) < 0.95 * step for one, other, step in zip(first, second, LABEL_STEP, strict=True))


def cost_plot(contents: Contents, block: Block) -> CostPlot | None:
    """The main metric against the time to train all of a row's stages, averaged over seeds."""
    if (metric := block.ranked_by) is None:
        return None
    points, devices = [], set()
    trained = [row for row in block.rows if not row.saved]
    for row in (rows := leading(block, trained)):
        entries = [sample.entry for sample in row.samples]
        runs = [[contents.stages[stage].run() for stage in one.stages if stage in contents.stages] for one in entries]
        times = [cost(entry, own, {}).metrics["train_seconds"] for entry, own in zip(entries, runs, strict=True)]
        if row.cells[metric].finite and None not in times:
            points.append(Spending(row, fmean(time or 0 for time in times), row.cells[metric].mean or 0))
            devices |= {run.device for own in runs for run in own if run.steps}
    if not points:
        return None
    points.sort(key=lambda point: point.value, reverse=block.columns[metric].better == "higher")
    longest = max(point.seconds for point in points)
    unit, length = ("hours", 3600) if longest > 7200 else ("minutes", 60) if longest > 300 else ("seconds", 1)
    across, up = Axis.over([0, longest / length]), Axis.over(point.value for point in points)
    return CostPlot(
        block.columns[metric],
        points,
        across,
        up,
        unit,
        length,
        sorted(devices),
        left_out(block, len(rows), len(trained)),
    )


@dataclass(frozen=True)
class Curve:
    term: str
    points: str
    last: float
    across: Axis
    up: Axis


def curves(stage: StageFolder) -> list[Curve]:
    """One for each loss term, the learning rate and the validation. A long log is averaged in runs of lines."""
    history = stage.history()
    terms = dict.fromkeys(term for line in history for term in line if term not in ("step", "seconds"))
    return [curve(term, [(line["step"], line[term]) for line in history if term in line]) for term in terms]


def curve(term: str, logged: Sequence[tuple[float, float]]) -> Curve:
    parts = np.array_split(np.array(logged), min(len(logged), CURVE_POINTS))
    steps, losses = np.array([part.mean(0) for part in parts]).T.tolist()
    across, up = Axis([0, logged[-1][0]]), Axis.over(losses, 3)
    points = [f"{across.at(step)},{100 - up.at(loss):.1f}" for step, loss in zip(steps, losses, strict=True)]
    return Curve(term, " ".join([points[0], *points]), logged[-1][1], across, up)  # doubled, so that one point shows
