"""`bench train`."""

from bench.errors import BenchError
from bench.pipeline import publishing, training
from bench.pipeline.preparation import prepare
from bench.pipeline.session import Session
from bench.planning.selection import Selection, named_rows, plans
from bench.schema.records import Entry
from bench.support.console import notice


def train(session: Session, selection: Selection, method: str, dry_run: bool) -> list[Entry]:
    plan, *swept = plans(session, named_rows(session.registry, [method], selection), selection)
    if swept:
        raise BenchError(
            f"These settings are a sweep over {len(swept) + 1} combinations, and `bench train` trains one. Give each "
            f"one value, or run `bench compare {method}` with them."
        )
    training.announce(session, [plan])
    if dry_run:
        return []
    prepare(session, [plan])
    entries = training.run(session, plan)
    publishing.show(session, entries)
    notice(f"Weights, log and pictures: {session.store.folder(plan.jobs[-1].config).path}")
    return entries
