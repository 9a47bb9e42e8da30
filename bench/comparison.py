"""Many methods in one go: which to include, and each task's tables as soon as its methods are scored."""

from collections.abc import Sequence
from itertools import groupby

from bench import pipeline, reporting
from bench.console import notice
from bench.domains import is_demo
from bench.errors import BenchError
from bench.plan import Plan
from bench.registry import lookup
from bench.report import tables
from bench.selection import Row, Selection, named_rows, standard_rows, table_rows, with_controls
from bench.session import Session


def rows(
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
    """A source that was named without a task serves those that it has labels for."""
    task = session.registry.tasks[name]
    if task.truth is None or selection.source is None or is_demo(selection.source):
        return True
    frames = session.catalog.open(selection.source, task.source).frames("train")
    if not (fits := bool(frames) and task.truth in frames[0].fields):
        notice(f"Leaving out {name}: '{selection.source}' has no {task.truth} to train on.")
    return fits


def run(session: Session, plans: Sequence[Plan], table: str | None) -> None:
    """A method that fails stops no other; the failures are reported at the end."""
    failures = []
    for _, of_task in groupby(plans, key=lambda plan: plan.entry.task):
        group = list(of_task)
        for plan in group:
            try:
                pipeline.run(session, plan)
            except BenchError as error:
                failures.append(f"{plan.entry.label}, {plan.entry.task}, seed {plan.entry.seed}: {error}")
                notice(f"Failed: {failures[-1]}")
        for name in [] if table else _tables_of(session, group):
            tables.show(tables.build(session.registry, session.store, name), ranked=True)
    if table:
        tables.show(tables.build(session.registry, session.store, table), ranked=True)
    for name in session.registry.tables:
        tables.write(session.registry, session.store, name)
    notice(f"CSV and LaTeX tables: {session.store.root / 'tables'}")
    notice(f"Report: {reporting.refresh(session)}")
    if failures:
        raise BenchError("\n".join([f"{len(failures)} of {len(plans)} failed, and have no new score.", *failures]))


def _tables_of(session: Session, plans: Sequence[Plan]) -> list[str]:
    benchmarks = {test.benchmark for plan in plans for test in plan.tests}
    ablated = {plan.entry.method for plan in plans if plan.entry.ablation}
    return [
        name
        for name, table in session.registry.tables.items()
        if table.benchmark in benchmarks and not table.sweep and table.ablations in (None, *ablated)
    ]
