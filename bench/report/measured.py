"""One setting's block: its samples averaged over seeds."""

import math
import re
from collections.abc import Iterator
from statistics import fmean, stdev

from bench.report.grouping import Setting, grouped
from bench.report.ranking import explain_bases, rank
from bench.report.samples import IMPORTED, Sample
from bench.report.scope import Scope
from bench.report.sheet import Block, Cell, Row, assignments, columns_for
from bench.schema.data import KITTI_CLASSES

IDENTICAL = "identical"
FLAGS = {
    "copies": "Its output is its input, nearly unchanged, so it is not ranked.",
    "inverts": "Its output is a negative of its input, so it is not ranked.",
    "ignores": "Its output does not follow its input, so it is not ranked.",
}


def block(scope: Scope, setting: Setting) -> Block:
    def identity(sample: Sample) -> tuple[str, ...]:
        return sample.entry.method, sample.entry.ablation, *assignments(sample.entry.settings)

    groups = [current(samples) for samples in grouped(setting.samples, identity)]
    groups.sort(key=lambda seeds: scope.position(seeds[0].entry))
    declared = scope.table.columns
    metrics = list(dict.fromkeys(key for seeds in groups for sample in seeds for key in sample.metrics))
    metrics = metrics or [key for key, column in declared.items() if not column.optional and not key.endswith("*")]
    rows = [row(scope, setting, seeds, metrics) for seeds in groups]

    present = [(seeds[0].entry.method, seeds[0].entry.ablation, seeds[0].entry.settings) for seeds in groups]
    made = Block("measured", heading(setting), columns_for(declared, metrics), rows, setting.preset)
    made.kind, made.classes = scope.kind(setting.task), setting.classes
    made.commands = scope.missing(setting, present)
    if defaults := scope.swept_defaults(setting.task, setting.preset):
        made.notes.append(f"Unless a row says otherwise: {', '.join(assignments(defaults))}.")
    made.notes += remarks(setting)
    if not setting.leaks:
        rank(made, scope.table.rank_by)
    explain_bases(made)
    return made


def remarks(setting: Setting) -> Iterator[str]:
    if setting.outdated:
        yield (
            "Newer rows were scored against other ground truth or reference pictures. "
            "Repeat these rows' commands to score them again."
        )
    if setting.leaks:
        yield f"As in the papers, and not ranked: {setting.seen} of the frames are from drives of the training data."
    elif setting.seen:
        yield f"Leaves out the {setting.seen} test frames that are from drives of the training data."


def heading(setting: Setting) -> str:
    parts = [f"Measured on {setting.data_name}" if setting.data_name else "Measured"]
    parts.append("imported weights, trained elsewhere" if setting.preset == IMPORTED else f"preset {setting.preset}")
    parts.append(f"protocol {setting.protocol}" if setting.test else setting.protocol)
    if setting.classes and setting.classes != KITTI_CLASSES:
        parts.append(f"{len(setting.classes)} classes")
    # A protocol whose truth covers only some of the test set says how many frames it scored.
    scored = (sample.details["frames"] for sample in reversed(setting.samples) if "frames" in sample.details)
    if setting.test and (frames := next(scored, setting.test.frames)):
        parts.append(
            f"{frames} test frame{'s' * (frames != 1)}" + (", none from a training drive" if setting.seen == 0 else "")
        )
    return "; ".join(parts)


def current(samples: list[Sample]) -> list[Sample]:
    """The newest recipe's samples, one for each seed."""
    by_seed = {sample.entry.seed: sample for sample in samples if sample.entry.recipe == samples[-1].entry.recipe}
    return [by_seed[seed] for seed in sorted(by_seed)]


def row(scope: Scope, setting: Setting, seeds: list[Sample], metrics: list[str]) -> Row:
    entry = seeds[-1].entry
    method = scope.registry.methods.get(entry.method)
    label = method.label if method else entry.label
    if entry.ablation:
        ablation = method.ablations.get(entry.ablation) if method else None
        label += f", {ablation.label if ablation else entry.ablation}"
    flags = tuple(dict.fromkeys(flag for sample in seeds for flag in sample.flags))
    bases = {metric: column.basis for metric, column in scope.table.columns.items()}
    return Row(
        method=entry.method,
        label=label,
        supervision=entry.supervision,
        data=setting.data_name,
        protocol=setting.protocol,
        cells={metric: cell(seeds, metric, bases.get(metric)) for metric in metrics},
        ablation=entry.ablation,
        settings=", ".join(assignments(entry.settings)),
        seeds=len(seeds),
        control=entry.control,
        flags=flags,
        notes=tuple(FLAGS[flag] for flag in flags if flag in FLAGS and not entry.control),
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
