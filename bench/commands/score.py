"""`bench score`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from bench import registry, scoring
from bench.data.images import find_names
from bench.errors import BenchError
from bench.metrics.saved import ARRAYS, PICTURES, Form
from bench.metrics.saved_scores import score_saved
from bench.pipeline import evaluation, ground_truth
from bench.pipeline.session import Session
from bench.planning import test_sets
from bench.planning.test_sets import TestSet
from bench.report import tables
from bench.report.grouping import grouped
from bench.report.remarks import FITTED, FLAGS, scaling
from bench.report.text import aligned
from bench.schema.methods import Domain, Kind, Settings
from bench.schema.scoring import Protocol
from bench.support.console import legible, notice
from bench.support.files import file_digest

Scored = tuple[str, Protocol, scoring.Result]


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
    label: str | None = None,
) -> list[Scores]:
    """The predictions' result under the protocol, or under each that the data allows. With a label, it is stored."""
    if label is not None and not label.strip():
        raise BenchError("--as is given an empty label. Give the name that the row should have.")
    if protocol and all_protocols:
        raise BenchError(f"--protocol {protocol} and --all-protocols contradict each other. Give one.")
    session = Session(results, estimator=estimator)
    tested = ground_truth.for_predictions(session, _benchmarks(session, table.lower()), test, target, preset)
    benchmark, truth = session.registry.benchmarks[tested.benchmark], ground_truth.truth_of(session, tested)
    names = list(benchmark.protocols) if all_protocols else [protocol and protocol.lower()]
    chosen = dict(scoring.protocols(benchmark, name, cap)[0] for name in names)
    path = predictions.expanduser()
    scored = score_saved(path, tested.kind, chosen, truth, form)
    if label:
        parts = [tested, *_unseen_parts(session, tested, target, preset)]
        _keep(session, legible(label.strip()), path, form, parts, scored)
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
        for name, rules, result in scored
    ]


def _keep(
    session: Session, label: str, path: Path, form: Form, parts: Sequence[TestSet], asked: Sequence[Scored]
) -> None:
    """Store the results that were asked for, and those that every run has, on the whole test set and on its parts."""
    whole = parts[0]
    standard = evaluation.standard_protocols(session, whole)
    wanted = [(name, rules) for name, rules, _ in asked]
    sha256, truth = _sha256(path, whole.kind, form), ground_truth.truth_of(session, whole)
    found = []
    for part in parts:
        results = list(asked) if part is whole else []
        for name, rules in standard + wanted:
            if not any((name, rules) == done[:2] for done in results):
                results += score_saved(path, whole.kind, {name: rules}, truth, form, part.seen or ())
        found.append(results)
    for part, results in zip(parts, found, strict=True):
        evaluation.enter_saved(session, label, sha256, part, results)
    table = tables.showing(session.registry, whole.benchmark)
    notice(f"Stored as the row '{label}'" + (f" of `bench table {table}`." if table else "."))


def _unseen_parts(session: Session, whole: TestSet, target: str | None, preset: str | None) -> list[TestSet]:
    """The test set without the training drives of each stored run, and of a run on the target that is yet to come."""
    entries = [entry for entry in session.store.entries() if entry.test and entry.test.id == whole.data.id]
    seen = [entry.seen for entry in entries]
    task = session.registry.benchmarks[whole.benchmark].task
    usual = session.registry.tasks[task].target
    target = target or (usual if usual in session.catalog.paths() else None)
    if target and any(frame.taken_from for frame in whole.frames):
        specs: dict[Domain, str] = {"source": target, "target": target}
        domains = session.domains(task, specs, preset or session.registry.defaults.demo_preset)
        seen += [test.seen for test in test_sets.choose(domains, whole.data.spec, None)]
    return [part for names in dict.fromkeys(seen) for part in replace(whole, seen=names).parts() if part.unseen_only]


def _sha256(path: Path, kind: Kind, form: Form) -> str:
    """A hash of the predictions' files and of how they are read."""
    names = find_names(path, (*ARRAYS, *PICTURES[kind][1])) if path.is_dir() else [""]
    contents = [(name, file_digest(path / name)) for name in sorted(names)]
    reading = [form.scale, form.inverse, form.key, form.order and file_digest(form.order)]
    return hashlib.sha256(json.dumps([contents, reading]).encode()).hexdigest()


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
