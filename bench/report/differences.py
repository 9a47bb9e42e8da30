"""How each side of a comparison differs from the first: in its scores, against the noise, and in its settings."""

import shutil
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import JsonValue

from bench.registry.plugin_code import OWN, package_of
from bench.report import measured, statistics
from bench.report.remarks import FLAGS, scaling
from bench.report.samples import Sample
from bench.report.sheet import assignments, columns_for
from bench.report.statistics import Interval, Measurement
from bench.report.text import aligned
from bench.schema.methods import Settings
from bench.schema.records import StageConfig
from bench.schema.tables import Column, Table

Verdict = Literal["better", "worse", "higher", "lower", "within noise", "unknown"]
NEEDS = "a mean over frames or a kernel distance, and several drives"


@dataclass(frozen=True)
class Side:
    """A table row, or outside predictions, which have no stages."""

    seeds: Sequence[Sample]
    measurements: Sequence[Measurement]
    stages: Sequence[StageConfig] = ()

    @property
    def label(self) -> str:
        entry = self.seeds[0].entry
        return ", ".join([entry.label, *assignments(entry.settings)])


@dataclass(frozen=True)
class Spread:
    """One side's values of one metric, over its seeds."""

    mean: float | None
    deviation: float | None
    seeds: int


@dataclass
class Difference:
    baseline: Spread
    other: Spread
    difference: float | None = None
    """The other side's mean less the baseline's."""
    interval: tuple[float, float] | None = None
    """95%, from resampling the test drives, with the trained models held fixed."""
    seed_interval: tuple[float, float] | None = None
    """95%, from the spread over seeds, with the test set held fixed."""
    verdict: Verdict = "unknown"
    reason: str = ""

    @property
    def one_seed(self) -> bool:
        """Whether the verdict is about two trained models only, so that another seed may reverse it."""
        return self.seed_interval is None and self.verdict not in ("within noise", "unknown")


@dataclass
class Comparison:
    benchmark: str
    title: str
    protocol: str
    test: str
    baseline: str
    other: str
    resampled: str | None = None
    resampled_targets: str | None = None
    """The target images that the intervals of kernel distances resampled too."""
    metrics: dict[str, Difference] = field(default_factory=dict)
    settings: dict[str, tuple[JsonValue, JsonValue]] | None = None
    """The baseline's and the other's value of each setting that differs. None with outside predictions."""
    stages: dict[str, dict[int, tuple[str, ...]]] = field(default_factory=dict)
    """For `baseline` and `other`, the stage ids behind each seed."""
    notes: list[str] = field(default_factory=list)


def compare(benchmark: str, test: str, table: Table | None, baseline: Side, other: Side) -> Comparison:
    title, columns = (table.title, table.columns) if table else (benchmark, {})
    columns = columns_for(columns, [key for side in (baseline, other) for one in side.seeds for key in one.metrics])
    made = Comparison(benchmark, title, baseline.seeds[0].protocol, test, baseline.label, other.label)
    sides = {"baseline": baseline, "other": other}
    for metric in dict.fromkeys(key for side in sides.values() for sample in side.seeds for key in sample.metrics):
        made.metrics[metric], interval = difference(baseline, other, metric, columns[metric])
        if interval:
            made.resampled, made.resampled_targets = interval.frames, interval.targets or made.resampled_targets
    for role, side in sides.items():
        made.stages[role] = {sample.entry.seed: sample.entry.stages for sample in side.seeds if side.stages}
        flags = dict.fromkeys(flag for sample in side.seeds for flag in sample.flags)
        made.notes += [f"{side.label}: {FLAGS[flag]}, so it is not ranked." for flag in flags if flag in FLAGS]
        made.notes += [f"{side.label}: {scaled}" for one in side.seeds[:1] if (scaled := scaling(one.details))]
    if baseline.stages and other.stages:
        supervision: tuple[Settings, Settings] = (
            {"supervision": baseline.seeds[0].entry.supervision},
            {"supervision": other.seeds[0].entry.supervision},
        )
        made.settings = _unequal(*supervision) | differing_settings(baseline.stages, other.stages)
    return made


def difference(baseline: Side, other: Side, metric: str, column: Column) -> tuple[Difference, Interval | None]:
    """The verdict on one metric, for `compare` and the report's cards alike, and its interval over test frames."""
    interval = statistics.interval(other.measurements, metric, baseline.measurements)
    return _difference(baseline, other, metric, column, interval), interval


def _difference(baseline: Side, other: Side, metric: str, column: Column, interval: Interval | None) -> Difference:
    sides = baseline, other
    cells = [measured.cell(list(side.seeds), metric, column.basis) for side in sides]
    values = [[value for one in side.seeds if (value := one.metrics.get(metric)) is not None] for side in sides]
    first, second = (
        Spread(cell.mean if own else None, cell.deviation, len(own)) for cell, own in zip(cells, values, strict=True)
    )
    made = Difference(first, second)
    if first.mean is None or second.mean is None or not all(cell.complete for cell in cells):
        made.reason = " ".join(dict.fromkeys(cell.note for cell in cells if cell.note))
        return made
    if cells[0].basis != cells[1].basis:
        made.reason = f"The two were scored in different ways: {cells[0].basis}; {cells[1].basis}."
        return made

    made.difference = change = second.mean - first.mean
    if interval:
        made.interval = interval.low, interval.high
    if (margin := statistics.seed_margin(*values)) is not None:
        made.seed_interval = change - margin, change + margin
    sources = {"test frames": made.interval, "seeds": made.seed_interval}
    known = {source: bounds for source, bounds in sources.items() if bounds}
    if noisy := [source for source, (low, high) in known.items() if low <= 0 <= high]:
        made.verdict, made.reason = "within noise", f"Within the noise of {' and '.join(noisy)}."
    elif known:
        direction: Verdict = "higher" if change > 0 else "lower"
        made.verdict = direction if not column.better else "better" if direction == column.better else "worse"
        made.reason = f"Beyond the noise of {' and '.join(known)}."
    else:
        made.reason = "There is no interval over test frames, and one seed has no spread."
    return made


def differing_settings(
    baseline: Sequence[StageConfig], other: Sequence[StageConfig]
) -> dict[str, tuple[JsonValue, JsonValue]]:
    """By STAGE.KEY. Stages pair up by name, as do the last two if neither has a namesake; the rest are named whole."""
    left, right = ({stage.name: stage for stage in stages} for stages in (baseline, other))
    pairs = {name: (left.pop(name), right.pop(name)) for name in list(left) if name in right}
    if (first := baseline[-1].name) in left and (second := other[-1].name) in right:
        pairs[f"{first}/{second}"] = left.pop(first), right.pop(second)
    found = {
        f"{name}.{key}": values
        for name, stages in pairs.items()
        for key, values in _unequal(*map(_settings, stages)).items()
    }
    alone = ({name: f"{_objective(one)}, {one.steps:,} steps" for name, one in own.items()} for own in (left, right))
    return found | _unequal(*alone)


def _settings(stage: StageConfig) -> Settings:
    reads: Settings = {
        f"reads.{domain}": f"{', '.join(read.fields)} of {read.frames:,} frames" for domain, read in stage.reads.items()
    }
    inputs: Settings = {
        f"inputs.{name}": f"{given.stage.name}.{given.module}".rstrip(".") for name, given in stage.inputs.items()
    }
    own: Settings = {"objective": _objective(stage), "depth": stage.depth.label if stage.depth else None}
    own["init"] = stage.init.run if stage.init else None
    return own | stage.recipe.model_dump(mode="json") | stage.params | reads | inputs


def _objective(stage: StageConfig) -> str:
    """Without its package, if that is bench's own."""
    return stage.objective.partition(".")[2] if package_of(stage.objective) in OWN else stage.objective


def _unequal(first: Mapping[str, JsonValue], second: Mapping[str, JsonValue]) -> dict[str, tuple[JsonValue, JsonValue]]:
    return {key: (first.get(key), second.get(key)) for key in {**first, **second} if first.get(key) != second.get(key)}


def render(comparison: Comparison) -> str:
    """For the terminal."""
    width = shutil.get_terminal_size((120, 24)).columns
    lines = [
        f"{comparison.title}: the difference on {comparison.test}; protocol {comparison.protocol}",
        f"  A = {comparison.baseline}",
        f"  B = {comparison.other}",
        "",
    ]
    known = {metric: one for metric, one in comparison.metrics.items() if one.difference is not None}
    if known:
        heading = ["Metric", "A", "B", "B - A", "95% over test frames", "95% over seeds", "B is"]
        lines += [
            *aligned([heading, *([metric, *_cells(one)] for metric, one in known.items())], range(1, 6), rule=True),
            "",
        ]
    lines += [line for note in _notes(comparison) for line in textwrap.wrap(note, width, subsequent_indent="  ")]
    if comparison.settings is None:
        lines.append("The settings behind outside predictions are unknown, so they are not compared.")
    elif not comparison.settings:
        lines.append("No setting differs.")
    else:
        rows = [
            [key, *("-" if value is None else assignments({"": value})[0].removeprefix("=") for value in values)]
            for key, values in comparison.settings.items()
        ]
        lines += ["", *aligned([["Settings that differ", "A", "B"], *rows], (), rule=True)]
    return "\n".join(lines) + "\n"


def _cells(one: Difference) -> list[str]:
    spreads = [
        f"{side.mean:.4f}" + (f" ±{side.deviation:.4f}" if side.deviation is not None else "")
        for side in (one.baseline, one.other)
    ]
    bounds = [f"{ends[0]:+.4f} to {ends[1]:+.4f}" if ends else "n/a" for ends in (one.interval, one.seed_interval)]
    return [*spreads, f"{one.difference:+.4f}", *bounds, f"{one.verdict} (one seed)" if one.one_seed else one.verdict]


def _notes(comparison: Comparison) -> Iterator[str]:
    known = {metric: one for metric, one in comparison.metrics.items() if one.difference is not None}
    if comparison.resampled:
        yield f"The interval over test frames is a paired bootstrap that resamples {comparison.resampled}."
    if comparison.resampled_targets:
        yield (
            "For a kernel distance it is a paired jackknife over those and over the target images: "
            f"{comparison.resampled_targets}."
        )
    if lacking := [metric for metric, one in known.items() if not one.interval]:
        yield f"{', '.join(lacking)}: no interval over test frames, which needs {NEEDS}."
    if any(one.verdict == "within noise" for one in known.values()):
        yield "Within noise: an interval includes zero, so these runs do not show which is better."
    if first := next(iter(known.values()), None):
        yield (
            f"Seeds: {first.baseline.seeds} for A and {first.other.seeds} for B; ± is the deviation over them."
            if first.seed_interval
            else "One seed each, so the noise of training is unknown and could reverse a verdict. Add --seeds 3."
        )
    reasons: dict[str, list[str]] = {}
    for metric, one in comparison.metrics.items():
        if metric not in known:
            reasons.setdefault(one.reason, []).append(metric)
    yield from (f"{', '.join(metrics)}: not compared. {reason}" for reason, metrics in reasons.items())
    yield from comparison.notes
