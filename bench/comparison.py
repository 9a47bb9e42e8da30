"""Many methods in one go: which to include, and each task's tables as soon as its methods are scored."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

from bench import evaluation, pipeline, reporting
from bench.console import notice
from bench.domains import is_demo
from bench.errors import BenchError
from bench.plan import Plan
from bench.registry import lookup
from bench.report import tables
from bench.schedule import local
from bench.schedule.crew import Crew
from bench.schedule.graph import Outcome, reason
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


def run(session: Session, plans: Sequence[Plan], table: str | None, crew: Crew) -> None:
    """A stage that fails stops only what depends on it; the failures are reported at the end."""
    jobs = pipeline.pending(session, plans)
    with closing(local.train(session, jobs, crew)) as outcomes:
        conclude(session, plans, table, _as_trained(plans, set(jobs), outcomes))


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


def conclude(
    session: Session, plans: Sequence[Plan], table: str | None, trained: Iterable[tuple[Plan, str | None]]
) -> None:
    """Score each plan as it comes, print each task's tables after its last plan, and write the files."""
    failures = []
    left = Counter(plan.entry.task for plan in plans)
    for plan, failure in trained:
        entry = plan.entry
        try:
            if not failure:
                evaluation.enter(session, entry, plan.jobs[-1].config, plan.tests)
        except Exception as error:
            failure = reason(error)
        if failure:
            failures.append(f"{entry.label}, {entry.task}, seed {entry.seed}: {failure}")
            notice(f"Failed: {failures[-1]}")
        left[entry.task] -= 1
        if not table and not left[entry.task]:
            for name in _tables_of(session, [plan for plan in plans if plan.entry.task == entry.task]):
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
