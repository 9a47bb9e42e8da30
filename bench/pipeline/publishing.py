"""Publishing a comparison: its tables, sample pictures, figures and report."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from bench.errors import BenchError
from bench.pipeline import evaluation
from bench.pipeline.session import Session
from bench.pipeline.training import PlanResult
from bench.planning.plan import Plan
from bench.report import pictures, summary, tables
from bench.report.contents import Contents
from bench.report.sheet import Sheet
from bench.report.snapshot import Snapshot
from bench.schema.records import Entry, Record, Score
from bench.schema.tables import Table
from bench.store import read_record, write_record
from bench.support.console import notice, track
from bench.support.files import write_text


class ReportState(Record):
    """What the last refresh showed, and the figures that it wrote."""

    fingerprint: str = ""
    figures: tuple[str, ...] = ()


def show(session: Session, entries: Sequence[Entry], whole: bool = False) -> None:
    """Print the entries' row beside the best, or each benchmark's `whole` table, and write every table's files."""
    names = (tables.showing(session.registry, entry.benchmark) for entry in entries if entry.benchmark)
    for name in dict.fromkeys(filter(None, names)):
        sheet = tables.build(session.registry, session.store, name, repeats=False)
        if whole:
            tables.show(sheet)
        else:
            click.echo("\n".join(summary.beside_the_best(sheet, [entry.id for entry in entries])))
    write_tables(session)


def write_tables(session: Session) -> None:
    store = Snapshot(session.store.root)
    for name in session.registry.tables:
        tables.write(session.registry, store, name)


def conclude(
    session: Session,
    plans: Sequence[Plan],
    table: str | None,
    results: Iterable[PlanResult],
    protocol: str | None = None,
) -> None:
    """Print the plans' tables, or the leaders of several tasks, write the files, and raise if any plan failed."""
    failures, entries = [], set()
    for result in results:
        entry = result.plan.entry
        entries |= {scored.id for scored in result.entries}
        if result.failure is not None:
            failures.append(f"{entry.label}, {entry.task}, seed {entry.seed}: {result.failure}")
            notice(f"Failed: {failures[-1]}")
    names = [table] if table else _tables_of(session, plans)
    sheets = [_sheet(session, name, protocol, repeats=bool(table)) for name in names]
    if table or len({plan.entry.task for plan in plans}) == 1:
        for sheet in sheets:
            tables.show(sheet, ranked=True)
    else:
        first = {tables.showing(session.registry, plan.tests[0].benchmark) for plan in plans if plan.tests}
        for sheet in (sheet for name, sheet in zip(names, sheets, strict=True) if name in first):
            click.echo("\n".join(["", *summary.leaders(sheet, entries)]))
        notice(f"\n`bench table NAME` has every row and column of {', '.join(names)}.")
    write_tables(session)
    notice(f"CSV and LaTeX tables: {session.store.root / 'tables'}")
    notice(f"Report: {refresh(session)}")
    if failures:
        raise BenchError("\n".join([f"{len(failures)} of {len(plans)} failed, and have no new score.", *failures]))


def _sheet(session: Session, name: str, protocol: str | None, repeats: bool) -> Sheet:
    """A table under the protocol, if it has that one, with what that needs scored."""
    benchmark = tables.benchmark_of(session.registry, name)
    view = (
        session.registry,
        session.store,
        name,
        None,
        protocol if benchmark and protocol in benchmark.protocols else None,
    )
    for unscored in tables.on_demand(*view):
        evaluation.score_on_demand(session.store, *unscored)
    return tables.build(*view, repeats=repeats)


def _tables_of(session: Session, plans: Sequence[Plan]) -> list[str]:
    """The tables that show these plans: their benchmarks' own, and those of the ablations among them."""
    benchmarks = {test.benchmark for plan in plans for test in plan.tests}
    main = {tables.showing(session.registry, benchmark) for benchmark in benchmarks}
    ablated = {plan.entry.method for plan in plans if plan.entry.ablation}
    return [
        name
        for name, table in session.registry.tables.items()
        if (name in main or table.benchmark in benchmarks) and not table.sweep and table.ablations in (None, *ablated)
    ]


def refresh(session: Session, again: bool = False) -> Path:
    """Make the missing sample pictures, the figures and the report, and return the report's path.

    If nothing that they show has changed, it does nothing, unless `again` is set.
    """
    root = session.store.root
    report, state, folder = root / "report" / "index.html", root / "report" / "written.json", root / "figures"
    contents = Contents(session.registry, root)
    before = read_record(ReportState, state) if state.exists() else ReportState()
    whole = report.exists() and all((folder / name).exists() for name in before.figures)
    if whole and not again and before.fingerprint == contents.fingerprint():
        return report

    wanted = {pictures.location(session.store, run[2]): run for run in contents.illustrated()}
    missing = [run for path, run in wanted.items() if not path.exists()]
    for table, entry, score in track(missing, "Sample pictures", len(missing)):
        try:
            illustrate(session, contents, table, entry, score)
        except BenchError as error:
            contents.absent[score.id] = str(error)

    from bench.report import figures, page

    names = tuple(path.name for path in figures.write(contents, folder))
    for path in folder.glob("*"):  # a figure of a setting that is gone would pass for a current one
        if path.name in before.figures and path.name not in names:
            path.unlink()
    write_text(report, page.render(contents))
    if reasons := list(contents.absent.values()):
        notice(f"The report and the figures lack the sample pictures of {len(reasons)} of the rows. {reasons[0]}")
    write_record(ReportState(fingerprint=contents.fingerprint(), figures=names), state)
    return report


def illustrate(session: Session, contents: Contents, table: Table, entry: Entry, score: Score) -> None:
    """Make and store the sample pictures of a score."""
    stage = contents.stages.get(score.stage)
    if stage is None or not stage.weights.exists():
        raise BenchError("The store has the scores but not the weights.")
    config, test = evaluation.reopen(session, entry)
    from bench.engine.evaluator import FramePredictor
    from bench.pipeline import gallery

    truth = session.registry.benchmarks[score.benchmark].protocols[score.protocol].reads[0]
    made = gallery.make(FramePredictor(config, session.store, session.device), test, score, table, truth)
    pictures.write(made, pictures.location(session.store, score))
