"""One setting's block: its samples averaged over seeds."""

import math
import re
from collections.abc import Iterator
from statistics import fmean, stdev

from bench.report.grouping import BlockSamples, grouped
from bench.report.ranking import explain_bases, rank
from bench.report.remarks import FLAGS, scaling
from bench.report.samples import IMPORTED, Sample
from bench.report.scope import Scope
from bench.report.sheet import Block, Cell, Row, assignments, columns_for
from bench.schema.data import KITTI_CLASSES

IDENTICAL = "identical"


def block(scope: Scope, group: BlockSamples) -> Block:
    def identity(sample: Sample) -> tuple[str, ...]:
        return sample.entry.method, sample.entry.ablation, *assignments(sample.entry.settings)

    groups = [current(samples) for samples in grouped(group.samples, identity)]
    groups.sort(key=lambda seeds: scope.position(seeds[0].entry))
    declared = scope.table.columns
    metrics = list(dict.fromkeys(key for seeds in groups for sample in seeds for key in sample.metrics))
    metrics = metrics or [key for key, column in declared.items() if not column.optional and not key.endswith("*")]
    rows = [row(scope, group, seeds, metrics) for seeds in groups]

    present = [(seeds[0].entry.method, seeds[0].entry.ablation, seeds[0].entry.settings) for seeds in groups]
    made = Block("measured", heading(group), columns_for(declared, metrics), rows, group.preset)
    made.kind, made.classes = scope.kind(group.task), group.classes
    made.commands = scope.missing(group, present)
    if defaults := scope.swept_defaults(group.task, group.preset):
        made.notes.append(f"Unless a row says otherwise: {', '.join(assignments(defaults))}.")
    made.notes += block_notes(group)
    if not group.leaks:
        rank(made, scope.table.rank_by)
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
    parts.append("imported weights, trained elsewhere" if group.preset == IMPORTED else f"preset {group.preset}")
    parts.append(f"protocol {group.protocol}" if group.test else group.protocol)
    if group.classes and group.classes != KITTI_CLASSES:
        parts.append(f"{len(group.classes)} classes")
    # A protocol whose truth covers only some of the test set says how many frames it scored.
    scored = (sample.details["frames"] for sample in reversed(group.samples) if "frames" in sample.details)
    if group.test and (frames := next(scored, group.test.frames)):
        parts.append(
            f"{frames} test frame{'s' * (frames != 1)}" + (", none from a training drive" if group.seen == 0 else "")
        )
    return "; ".join(parts)


def current(samples: list[Sample]) -> list[Sample]:
    """The newest recipe's samples, one for each seed."""
    by_seed = {sample.entry.seed: sample for sample in samples if sample.entry.recipe == samples[-1].entry.recipe}
    return [by_seed[seed] for seed in sorted(by_seed)]


def row(scope: Scope, group: BlockSamples, seeds: list[Sample], metrics: list[str]) -> Row:
    entry = seeds[-1].entry
    method = scope.registry.methods.get(entry.method)
    label = method.label if method else entry.label
    if entry.ablation:
        ablation = method.ablations.get(entry.ablation) if method else None
        label += f", {ablation.label if ablation else entry.ablation}"
    flags = tuple(dict.fromkeys(flag for sample in seeds for flag in sample.flags))
    unranked = [f"{FLAGS[flag]}, so it is not ranked." for flag in flags if flag in FLAGS and not entry.control]
    bases = {metric: column.basis for metric, column in scope.table.columns.items()}
    return Row(
        method=entry.method,
        label=label,
        supervision=entry.supervision,
        data=group.data_name,
        protocol=group.protocol,
        cells={metric: cell(seeds, metric, bases.get(metric)) for metric in metrics},
        ablation=entry.ablation,
        settings=", ".join(assignments(entry.settings)),
        seeds=len(seeds),
        control=entry.control,
        flags=flags,
        notes=tuple(filter(None, [*unranked, scaling(seeds[0].details)])),
        samples=tuple(seeds),
    )


def cell(seeds: list[Sample], metric: str, basis: str | None) -> Cell:
    values = [value for sample in seeds if (value := sample.metrics.get(metric)) is not None]
    absent = [sample for sample in seeds if sample.metrics.get(metric) is None]
    reasons = " ".join(dict.fromkeys(reason(sample, metric) for sample in absent))
    if not values:
        infinite = all(sample.notes.get(metric, "").startswith(IDENTICAL) for sample in absent)
        return Cell(math.inf if infinite else None, note=reasons)

    bases = sorted({sample.basis(basis) for sample in seeds if sample.metrics.get(metric) is not None})
    if len(bases) > 1:
        return Cell(None, note=f"Not averaged, because the seeds were scored in different ways: {'; '.join(bases)}.")
    made = Cell(fmean(values), stdev(values) if len(values) > 1 else None, basis=bases[0], complete=not absent)
    if absent:
        numbers = ", ".join(str(sample.entry.seed) for sample in absent)
        made.note = f"From {len(values)} of {len(seeds)} seeds, so not ranked. No value for seed {numbers}: {reasons}"
    return made


def reason(sample: Sample, metric: str) -> str:
    if not sample.metrics:
        return "Not scored under this protocol."
    note = re.sub(r" \(https?://\S+\)", "", sample.notes.get(metric, "Not computed."))  # too long for a footnote
    return f"The images are {note}, so the PSNR is infinite." if note.startswith(IDENTICAL) else note
