"""What the commands do, for the command line and the Python functions alike."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

import click

from bench import comparison, evaluation, pipeline, registry, scoring, sides, testsets
from bench.console import notice
from bench.errors import BenchError
from bench.preparation import prepare
from bench.report import differences, tables
from bench.schedule import crew, slurm
from bench.schema.methods import Settings
from bench.schema.records import Entry
from bench.selection import Selection, named_rows, plans
from bench.session import Session


class Scores(TypedDict):
    """Saved predictions' result under one protocol."""

    metrics: dict[str, float | None]
    frames: int
    protocol: str
    options: Settings
    diagnostic: bool
    notes: dict[str, str]
    details: dict[str, Any]


def train(session: Session, selection: Selection, method: str, dry_run: bool) -> list[Entry]:
    plan, *swept = plans(session, named_rows(session.registry, [method], selection), selection)
    if swept:
        raise BenchError(
            f"These settings are a sweep over {len(swept) + 1} combinations, and `bench train` trains one. Give each "
            f"one value, or run `bench compare {method}` with them."
        )
    pipeline.announce(session, [plan])
    if dry_run:
        return []
    prepare(session, [plan])
    entries = pipeline.run(session, plan)
    for test in plan.tests:
        if test.benchmark in session.registry.tables:
            tables.show(tables.build(session.registry, session.store, test.benchmark))
    notice(f"Weights, log and pictures: {session.store.folder(plan.jobs[-1].config).path}")
    return entries


def compare(
    session: Session,
    selection: Selection,
    names: Sequence[str | Path],
    seeds: int,
    table: str | None,
    everything: bool,
    dry_run: bool,
    devices: str | Sequence[str | int] | None = None,
    slurm_settings: Mapping[str, Any] | None = None,
) -> list[differences.Comparison]:
    """Print the tables, then each named side's differences from the first. With Slurm settings, only submit."""
    listed = () if devices is None else crew.parse_devices(devices)
    if listed and session.device_name:
        raise BenchError("Give either --device, for one stage at a time, or --devices.")
    if listed and slurm_settings is not None:
        raise BenchError("Give either --devices, for this machine, or --slurm.")
    session.on_slurm = slurm_settings is not None
    parameters = {} if slurm_settings is None else slurm.parameters(slurm_settings, session.device_name)
    session.device_name = listed[0] if listed else session.device_name
    named = list(dict.fromkeys(sides.method_or_path(session.registry, name) for name in names))
    methods = [name for name in named if isinstance(name, str)]
    only_predictions = bool(named) and not methods
    if only_predictions and (len(named) == 1 or table or everything):
        raise BenchError(f"Name a method or other predictions to compare {named[0]} with, or use `bench score`.")
    rows = [] if only_predictions else comparison.rows(session, methods, table, everything, selection)
    chosen = plans(session, rows, selection, seeds)
    compared = sides.gather(session, named, chosen, selection)
    if session.on_slurm and not pipeline.complete(session, chosen):
        pipeline.announce(session, chosen)
        if not dry_run:
            prepare(session, chosen)
            evaluation.fetch_networks(session, [test for plan in chosen for test in plan.tests])
            slurm.submit(session, chosen, table, parameters)
        return []
    if chosen:
        workers = crew.choose(session, chosen, listed)
        with workers.sharing_cores():
            pipeline.announce(session, chosen, len(workers.devices))
            if not dry_run:
                prepare(session, chosen)
                comparison.run(session, chosen, table, workers)
    if dry_run:
        return []
    found = sides.compare(session, compared) if len(compared) > 1 else []
    for one in found:
        click.echo(differences.render(one))
    return found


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
    from bench.metrics.outside import score_saved

    if protocol and all_protocols:
        raise BenchError(f"--protocol {protocol} and --all-protocols contradict each other. Give one.")
    benchmark = registry.lookup("table", table.lower(), registry.load().benchmarks)
    names = list(benchmark.protocols) if all_protocols else [protocol and protocol.lower()]
    chosen = dict(scoring.protocols(benchmark, name, cap)[0] for name in names)
    truth = testsets.for_predictions(results, table.lower(), test, target, estimator, preset)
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
        for name, rules, result in score_saved(predictions.expanduser(), benchmark.task, chosen, truth)
    ]
