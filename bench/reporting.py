"""Keeping a store's sample pictures, figures and report up to date."""

from pathlib import Path

from bench import evaluation
from bench.console import notice, track
from bench.errors import BenchError
from bench.files import write_text
from bench.report import pictures
from bench.report.contents import Contents
from bench.schema.records import Entry, Record, Score
from bench.schema.tables import Table
from bench.session import Session
from bench.store import read_record, write_record


class Written(Record):
    """What the last refresh showed, and the figures that it wrote."""

    fingerprint: str = ""
    figures: tuple[str, ...] = ()


def refresh(session: Session, again: bool = False) -> Path:
    """Make the missing sample pictures, the figures and the report, and return the report's path.

    If nothing that they show has changed, it does nothing, unless `again` is set.
    """
    root = session.store.root
    report, state, folder = root / "report" / "index.html", root / "report" / "written.json", root / "figures"
    contents = Contents(session.registry, root)
    before = read_record(Written, state) if state.exists() else Written()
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
    write_record(Written(fingerprint=contents.fingerprint(), figures=names), state)
    return report


def illustrate(session: Session, contents: Contents, table: Table, entry: Entry, score: Score) -> None:
    stage = contents.stages.get(score.stage)
    if stage is None or not stage.weights.exists():
        raise BenchError("The store has the scores but not the weights.")
    config, test = evaluation.reopen(session, entry)
    from bench.engine import gallery
    from bench.engine.evaluator import Predictor

    truth = session.registry.benchmarks[score.benchmark].protocols[score.protocol].reads[0]
    made = gallery.make(Predictor(config, session.store, session.device), test, score, table, truth)
    pictures.write(made, pictures.location(session.store, score))
