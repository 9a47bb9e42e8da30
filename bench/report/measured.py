"""One setting's block: its samples averaged over seeds."""

import math
from collections.abc import Iterator
from statistics import fmean, stdev

from bench.report import choice
from bench.report.grouping import BlockSamples, grouped
from bench.report.layout import counted
from bench.report.ranking import explain_bases, main_metric, rank
from bench.report.remarks import FLAGS, IDENTICAL, MADE_ELSEWHERE, NOT_MEASURED, footnote, scaling
from bench.report.samples import IMPORTED, SAVED, Sample
from bench.report.scope import Scope
from bench.report.sheet import Block, Cell, Row, assignments, shown_columns, standing_metrics
from bench.schema.data import KITTI_CLASSES
from bench.schema.methods import DOMAINS
from bench.schema.tables import Column

ELSEWHERE = {IMPORTED: "imported weights, trained elsewhere", SAVED: "saved predictions, made elsewhere"}


def block(scope: Scope, group: BlockSamples) -> Block:
    """The rows and columns that the table chooses, ranked among themselves."""

    def identity(sample: Sample) -> tuple[str, ...]:
        entry = sample.entry
        return entry.method, entry.label if sample.saved else entry.ablation, *assignments(entry.settings)

    table = scope.table
    groups = [current(samples) for samples in grouped([*group.samples, *group.saved], identity)]
    groups.sort(key=lambda seeds: scope.position(seeds[0].entry))
    columns = shown_columns(table, (key for seeds in groups for sample in seeds for key in sample.metrics))
    columns = columns or shown_columns(table, standing_metrics(table))
    rows = choice.chosen([row(scope, group, seeds, columns) for seeds in groups], table.rows)
    choice.rename(rows, table.rename)

    present = [(seeds[0].entry.method, seeds[0].entry.ablation, seeds[0].entry.settings) for seeds in groups]
    made = Block("measured", heading(group), columns, rows, group.preset)
    made.kind, made.classes, made.test = scope.kind(group.task), group.classes, group.test
    if group.preset not in ELSEWHERE:
        made.trained_on = tuple(group.data[domain] for domain in DOMAINS if domain in group.data)
    made.commands = scope.missing(group, present)
    if defaults := scope.swept_defaults(group.task, group.preset):
        made.notes.append(f"Unless a row says otherwise: {', '.join(assignments(defaults))}.")
    made.notes += block_notes(group)
    if not group.leaks:
        rank(made, table.rank_by)
    made.main_metric = main_metric(made, table.rank_by)
    explain_bases(made)
    return made


def block_notes(group: BlockSamples) -> Iterator[str]:
    if group.outdated:
        yield (
            "Newer rows were scored against other ground truth or reference pictures. "
            "Repeat these rows' commands to score them again."
        )
    if group.leaks:
        yield f"As in the papers, and not ranked: {group.seen} of the frames are from drives of the training data."
    elif group.seen:
        yield f"Leaves out the {group.seen} test frames that are from drives of the training data."


def heading(group: BlockSamples) -> str:
    parts = [f"Measured on {group.data_name}" if group.data_name else "Measured"]
    parts.append(ELSEWHERE.get(group.preset, f"preset {group.preset}"))
    parts.append(f"protocol {group.protocol}" if group.test else group.protocol)
    if group.classes and group.classes != KITTI_CLASSES:
        parts.append(f"{len(group.classes)} classes")
    # A protocol whose truth covers only some of the test set says how many frames it scored.
    scored = (sample.details["frames"] for sample in reversed(group.samples) if "frames" in sample.details)
    if group.test and isinstance(frames := next(scored, group.test.frames), int):
        parts.append(counted(frames, "test frame") + (", none from a training drive" if group.seen == 0 else ""))
    return "; ".join(parts)


def current(samples: list[Sample]) -> list[Sample]:
    """The newest recipe's samples, one for each seed."""
    by_seed = {sample.entry.seed: sample for sample in samples if sample.entry.recipe == samples[-1].entry.recipe}
    return [by_seed[seed] for seed in sorted(by_seed)]


def row(scope: Scope, group: BlockSamples, seeds: list[Sample], columns: dict[str, Column]) -> Row:
    entry, saved = seeds[-1].entry, seeds[-1].saved
    method = scope.registry.methods.get(entry.method)
    label = method.label if method else entry.label
    if entry.ablation:
        ablation = method.ablations.get(entry.ablation) if method else None
        label += f", {ablation.label if ablation else entry.ablation}"
    flags = tuple(dict.fromkeys(flag for sample in seeds for flag in sample.flags))
    unranked = [f"{FLAGS[flag]}, so it is not ranked." for flag in flags if flag in FLAGS and not entry.control]
    return Row(
        method=entry.label if saved else entry.method,
        label=label,
        supervision=entry.supervision,
        data=group.data_name,
        protocol=group.protocol,
        cells={metric: cell(seeds, metric, column.basis) for metric, column in columns.items()},
        ablation=entry.ablation,
        settings=", ".join(assignments(entry.settings)),
        seeds=len(seeds),
        control=entry.control,
        saved=saved,
        flags=flags,
        notes=tuple(filter(None, [MADE_ELSEWHERE if saved else None, *unranked, scaling(seeds[0].details)])),
        samples=tuple(seeds),
    )


def cell(seeds: list[Sample], metric: str, basis: str | None) -> Cell:
    values = [value for sample in seeds if (value := sample.metrics.get(metric)) is not None]
    absent = [sample for sample in seeds if sample.metrics.get(metric) is None]
    reasons = " ".join(dict.fromkeys(reason(sample, metric) for sample in absent))
    notes = dict.fromkeys(sample.notes.get(metric) for sample in absent if sample.test)
    causes = tuple(note for note in notes if note and footnote(note) == NOT_MEASURED)
    if not values:
        infinite = all(sample.notes.get(metric, "").startswith(IDENTICAL) for sample in absent)
        return Cell(math.inf if infinite else None, note=reasons, causes=causes)

    bases = sorted({sample.basis(basis) for sample in seeds if sample.metrics.get(metric) is not None})
    if len(bases) > 1:
        return Cell(None, note=f"Not averaged, because the seeds were scored in different ways: {'; '.join(bases)}.")
    made = Cell(fmean(values), stdev(values) if len(values) > 1 else None, basis=bases[0], complete=not absent)
    if absent:
        numbers = ", ".join(str(sample.entry.seed) for sample in absent)
        made.causes = causes
        made.note = f"From {len(values)} of {len(seeds)} seeds, so not ranked. No value for seed {numbers}: {reasons}"
    return made


def reason(sample: Sample, metric: str) -> str:
    """The footnote for a metric without a value."""
    if not sample.metrics:
        return "Not scored under this protocol."
    if sample.test is None:  # a cost, whose notes are written for the table
        return sample.notes.get(metric, NOT_MEASURED)
    return footnote(sample.notes.get(metric, ""))
