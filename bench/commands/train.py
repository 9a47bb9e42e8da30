"""`bench train`: a comparison of one plan, in this process, which stops at its first error."""

from functools import partial

from bench.errors import BenchError
from bench.pipeline import experiments, publishing, training
from bench.pipeline.preparation import prepare
from bench.pipeline.session import Session
from bench.planning.plan import Plan
from bench.planning.selection import Selection, named_rows, plans
from bench.schedule import local
from bench.schema.experiment import CompareOptions
from bench.schema.records import Entry
from bench.support.console import duration, notice


def train(session: Session, selection: Selection, method: str, dry_run: bool) -> list[Entry]:
    """Train what is missing of one method, score it, print its rows, and return its entries."""
    plan = _plan(session, selection, method)
    training.announce(session, [plan])
    if dry_run:
        return []
    prepare(session, [plan])
    file = experiments.store(session, selection, CompareOptions(methods=(method,), controls=False), [plan])
    (result,) = local.carry_out(session, [plan])
    publishing.show(session, result.entries)
    folders = [session.store.folder(job.config) for job in plan.jobs]
    seconds = sum(folder.run().seconds for folder in folders)
    notice(f"Trained in {duration(seconds)}. Weights, log and pictures: {folders[-1].path}")
    notice(f"Experiment file: {file}")
    return result.entries


def train_on_ranks(session: Session, selection: Selection, method: str, dry_run: bool) -> None:
    """The same under torchrun, which starts this in every rank."""
    from bench.engine import launch

    plan = partial(_plan, session, selection, method)
    launch.together(session.store, session.device, plan, partial(train, session, selection, method, dry_run))


def _plan(session: Session, selection: Selection, method: str) -> Plan:
    plan, *swept = plans(session, named_rows(session.registry, [method], selection), selection)
    if swept:
        raise BenchError(
            f"These settings are a sweep over {len(swept) + 1} combinations, and `bench train` trains one. Give each "
            f"one value, or run `bench compare {method}` with them."
        )
    return plan
