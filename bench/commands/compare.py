"""`bench compare`: which methods take part, and the order in which they are trained, scored and shown."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bench.commands import head_to_head, sweep
from bench.data.catalog import is_demo
from bench.errors import BenchError
from bench.pipeline import evaluation, experiments, publishing, training
from bench.pipeline.preparation import prepare
from bench.pipeline.session import Session
from bench.planning.plan import Plan
from bench.planning.selection import (
    RowRequest,
    Selection,
    for_table,
    named_rows,
    plans,
    standard_rows,
    table_rows,
    with_controls,
)
from bench.registry import lookup
from bench.report import differences
from bench.schedule import local, placement, slurm
from bench.schema.experiment import CompareOptions
from bench.support.console import notice


def compare(
    session: Session,
    selection: Selection,
    options: CompareOptions,
    dry_run: bool,
    devices: str | Sequence[str | int] | None = None,
    slurm_settings: Mapping[str, Any] | None = None,
) -> list[differences.Comparison]:
    """Print the tables, then each named side's differences from the first. With Slurm settings, only submit."""
    listed = () if devices is None else placement.parse_devices(devices)
    session = _on_machine(session, listed, on_slurm=slurm_settings is not None)
    parameters = {} if slurm_settings is None else slurm.parameters(slurm_settings, session.device_name)

    selection = for_table(session.registry, options.table, selection) if options.table else selection
    named = list(dict.fromkeys(head_to_head.method_or_path(session.registry, name) for name in options.methods))
    rows = _rows(session, named, options.table, options.all, selection)
    chosen = plans(
        session, with_controls(session.registry, rows) if options.controls else rows, selection, options.seeds
    )
    _check_protocol(session, chosen, options.protocol)
    chosen = sweep.candidates(chosen) if options.best_on_validation else chosen
    sides = head_to_head.gather(session, named, chosen, selection, options)

    if chosen:
        workers = placement.THIS_PROCESS if session.on_slurm else placement.choose(session, chosen, listed)
        with workers.sharing_cores():
            seconds = training.announce(session, chosen, len(workers.devices))
            if dry_run:
                return []
            prepare(session, chosen)
            notice(f"Experiment file: {experiments.store(session, selection, options, chosen)}")
            if options.best_on_validation:
                if session.on_slurm and training.pending(session, chosen):
                    slurm.submit(session, sweep.unscored(chosen), options.table, parameters)
                    notice("When the jobs have ended, the same command chooses the winner and scores it.")
                    return []
                for result in local.carry_out(session, sweep.unscored(chosen), workers, seconds, keep_going=True):
                    if result.failure:
                        notice(f"Failed: {result.failure}")
                chosen = sweep.winners(session.store, chosen)
                kept = {plan.entry.id for plan in chosen}
                sides = [side for side in sides if not isinstance(side, Plan) or side.entry.id in kept]
            if session.on_slurm and not training.complete(session, chosen):
                evaluation.fetch_networks(session, [test for plan in chosen for test in plan.tests])
                slurm.submit(session, chosen, options.table, parameters)
                return []
            with closing(local.carry_out(session, chosen, workers, seconds, keep_going=True)) as results:
                publishing.conclude(session, chosen, options.table, results, options.protocol)

    found = head_to_head.compare(session, sides, options.protocol) if len(sides) > 1 and not dry_run else []
    for comparison in found:
        click.echo(differences.render(comparison))
    return found


def _check_protocol(session: Session, chosen: Sequence[Plan], protocol: str | None) -> None:
    benchmarks = [session.registry.benchmarks[test.benchmark] for plan in chosen for test in plan.tests]
    if protocol and benchmarks:
        lookup("protocol", protocol, {name: one for each in benchmarks for name, one in each.protocols.items()})


def _on_machine(session: Session, devices: Sequence[str], on_slurm: bool) -> Session:
    """The session for --devices, of which the first also rehearses and scores, or for --slurm."""
    if devices and session.device_name:
        raise BenchError("Give either --device, for one stage at a time, or --devices.")
    if devices and on_slurm:
        raise BenchError("Give either --devices, for this machine, or --slurm.")
    return replace(session, device_name=devices[0] if devices else session.device_name, on_slurm=on_slurm)


def _rows(
    session: Session, named: Sequence[str | Path], table: str | None, everything: bool, selection: Selection
) -> list[RowRequest]:
    """The named methods, or else the table's or the standard ones. Predictions need no row."""
    registry = session.registry
    methods = [name for name in named if isinstance(name, str)]
    if named and not methods:
        if len(named) == 1 or table or everything:
            raise BenchError(f"Name a method or other predictions to compare {named[0]} with, or use `bench score`.")
        return []
    if methods and (table or everything):
        raise BenchError("Either name the methods to compare, or use --table or --all.")
    if selection.ablation and not methods:
        raise BenchError(f"--ablation {selection.ablation} needs a method. `--table ablation` compares them all.")
    if selection.task:
        lookup("task", selection.task, registry.tasks)
    if methods:
        chosen = named_rows(registry, methods, selection)
    else:
        chosen = (
            table_rows(registry, table, everything)
            if table
            else standard_rows(registry, list(registry.tasks), everything)
        )
        tasks = (
            [selection.task] if selection.task else [task for task in registry.tasks if _fits(session, task, selection)]
        )
        chosen = [row for row in chosen if row.task in tasks]
    if not chosen:
        raise BenchError(f"No method of the table '{table}' fits this task and data.")
    return chosen


def _fits(session: Session, name: str, selection: Selection) -> bool:
    """Whether a task that the user did not name has data. A named source serves the tasks that it has labels for."""
    task = session.registry.tasks[name]
    if not session.has_data(name, selection.source, selection.target):
        notice(f"Leaving out {name}, whose datasets '{task.source}' and '{task.target}' are not registered.")
        return False
    if task.truth is None or selection.source is None or is_demo(selection.source):
        return True
    frames = session.catalog.open(selection.source, task.source, "source").frames("train")
    if not (fits := bool(frames) and task.truth in frames[0].fields):
        notice(f"Leaving out {name}: '{selection.source}' has no {task.truth} to train on.")
    return fits
