"""`bench score`."""

from pathlib import Path
from typing import Any, TypedDict

from bench import registry, scoring
from bench.errors import BenchError
from bench.metrics.saved import Form
from bench.metrics.saved_scores import score_saved
from bench.pipeline import ground_truth
from bench.pipeline.session import Session
from bench.report.grouping import grouped
from bench.report.remarks import FITTED, FLAGS, scaling
from bench.report.text import aligned
from bench.schema.methods import Settings


class Scores(TypedDict):
    """Saved predictions' result under one protocol."""

    metrics: dict[str, float | None]
    frames: int
    protocol: str
    options: Settings
    diagnostic: bool
    notes: dict[str, str]
    details: dict[str, Any]


def score(
    results: Path,
    table: str,
    predictions: Path,
    form: Form,
    *,
    cap: float | None,
    protocol: str | None,
    all_protocols: bool,
    test: str | None,
    target: str | None,
    estimator: str | None,
    preset: str | None,
) -> list[Scores]:
    """The predictions' result under the protocol, or under each that the data allows."""
    if protocol and all_protocols:
        raise BenchError(f"--protocol {protocol} and --all-protocols contradict each other. Give one.")
    session = Session(results, estimator=estimator)
    tested = ground_truth.for_predictions(session, _benchmarks(session, table.lower()), test, target, preset)
    benchmark, truth = session.registry.benchmarks[tested.benchmark], ground_truth.truth_of(session, tested)
    names = list(benchmark.protocols) if all_protocols else [protocol and protocol.lower()]
    chosen = dict(scoring.protocols(benchmark, name, cap)[0] for name in names)
    return [
        Scores(
            metrics=result.metrics,
            frames=len(result.per_image),
            protocol=name,
            options=rules.options,
            diagnostic=rules.diagnostic,
            notes=result.notes,
            details=result.details,
        )
        for name, rules, result in score_saved(predictions.expanduser(), tested.kind, chosen, truth, form)
    ]


def _benchmarks(session: Session, name: str) -> list[str]:
    """Those of the table of this name, or else the benchmark of this name."""
    tables = {key: [table.benchmark, *table.also] for key, table in session.registry.tables.items() if table.benchmark}
    return registry.lookup("table", name, {key: [key] for key in session.registry.benchmarks} | tables)


def render(scores: list[Scores]) -> str:
    """A line for each protocol where they have a cap, and else a column, since only depth's metrics fit across."""
    metrics = list(dict.fromkeys(metric for one in scores for metric in one["metrics"]))
    capped = "cap" in scores[0]["options"]
    rows = [["protocol", *(["cap"] if capped else []), "frames", *metrics]]
    for one in scores:
        name = f"{one['protocol']} (fitted)" if one["diagnostic"] else one["protocol"]
        caps = [f"{one['options']['cap']:g}"] if capped else []
        cells = ["n/a" if (value := one["metrics"].get(metric)) is None else f"{value:.4f}" for metric in metrics]
        rows.append([name, *caps, str(one["frames"]), *cells])
    return "\n".join(aligned(rows if capped else list(zip(*rows, strict=True))))


def remarks(one: Scores) -> list[str]:
    notes = one["notes"]
    lines = [f"{', '.join(metrics)}: {notes[metrics[0]]}" for metrics in grouped(notes, notes.get)]
    if one["diagnostic"]:
        lines.append(f"{one['protocol']}: {FITTED}. {scaling(one['details']) or ''}".strip())
    for flag in one["details"].get("flags", ()):
        order = " Predictions in another order than the test list look the same." if flag == "ignores" else ""
        lines.append(f"{FLAGS.get(flag, flag)}.{order}")
    return lines
