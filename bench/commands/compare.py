"""`bench compare`: which methods take part, and the order in which they are trained, scored and shown."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from bench.commands import head_to_head
from bench.data.catalog import is_demo
from bench.errors import BenchError
from bench.pipeline import evaluation, publishing, training
from bench.pipeline.preparation import prepare
from bench.pipeline.session import Session
from bench.planning.graph import Outcome
from bench.planning.plan import Plan
from bench.planning.selection import Row, Selection, named_rows, plans, standard_rows, table_rows, with_controls
from bench.registry import lookup
from bench.report import differences
from bench.schedule import crew, local, slurm
from bench.schedule.crew import Crew
from bench.support.console import notice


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
    named = list(dict.fromkeys(head_to_head.method_or_path(session.registry, name) for name in names))
    methods = [name for name in named if isinstance(name, str)]
    only_predictions = bool(named) and not methods
    if only_predictions and (len(named) == 1 or table or everything):
        raise BenchError(f"Name a method or other predictions to compare {named[0]} with, or use `bench score`.")
    rows = [] if only_predictions else rows_of(session, methods, table, everything, selection)
    chosen = plans(session, rows, selection, seeds)
    compared = head_to_head.gather(session, named, chosen, selection)
    if session.on_slurm and not training.complete(session, chosen):
        training.announce(session, chosen)
        if not dry_run:
            prepare(session, chosen)
            evaluation.fetch_networks(session, [test for plan in chosen for test in plan.tests])
            slurm.submit(session, chosen, table, parameters)
        return []
    if chosen:
        workers = crew.choose(session, chosen, listed)
        with workers.sharing_cores():
            training.announce(session, chosen, len(workers.devices))
            if not dry_run:
                prepare(session, chosen)
                run(session, chosen, table, workers)
    if dry_run:
        return []
    found = head_to_head.compare(session, compared) if len(compared) > 1 else []
    for one in found:
        click.echo(differences.render(one))
    return found


def rows_of(
    session: Session, methods: Sequence[str], table: str | None, everything: bool, selection: Selection
) -> list[Row]:
    registry = session.registry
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
    return with_controls(registry, chosen)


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


def run(session: Session, plans: Sequence[Plan], table: str | None, crew: Crew) -> None:
    """A stage that fails stops only what depends on it; the failures are reported at the end."""
    jobs = training.pending(session, plans)
    with closing(local.train(session, jobs, crew)) as outcomes:
        publishing.conclude(session, plans, table, _as_trained(plans, set(jobs), outcomes))


def _as_trained(
    plans: Sequence[Plan], unsettled: set[str], outcomes: Iterator[Outcome]
) -> Iterator[tuple[Plan, str | None]]:
    """Each plan once its stages have ended, with the first failure among them."""
    waiting, failed = list(plans), dict[str, str | None]()
    while waiting:
        ready = next((i for i, plan in enumerate(waiting) if unsettled.isdisjoint(plan.entry.stages)), None)
        if ready is None:
            key, failed[key] = next(outcomes)
            unsettled.remove(key)
        else:
            plan = waiting.pop(ready)
            yield plan, next(filter(None, map(failed.get, plan.entry.stages)), None)
