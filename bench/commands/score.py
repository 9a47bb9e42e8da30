"""`bench score`."""

from pathlib import Path
from typing import Any, TypedDict

from bench import registry, scoring
from bench.errors import BenchError
from bench.pipeline import ground_truth
from bench.pipeline.session import Session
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
    cap: float | None,
    protocol: str | None,
    all_protocols: bool,
    *,
    test: str | None,
    target: str | None,
    estimator: str | None,
    preset: str | None,
) -> list[Scores]:
    from bench.metrics.saved_scores import score_saved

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
        for name, rules, result in score_saved(predictions.expanduser(), tested.kind, chosen, truth)
    ]


def _benchmarks(session: Session, name: str) -> list[str]:
    """Those of the table of this name, or else the benchmark of this name."""
    tables = {key: [table.benchmark, *table.also] for key, table in session.registry.tables.items() if table.benchmark}
    return registry.lookup("table", name, {key: [key] for key in session.registry.benchmarks} | tables)
