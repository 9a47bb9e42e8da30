"""The loop that carries out plans on this machine: it trains their missing stages, and scores each plan when it can."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack

from bench.pipeline import training
from bench.pipeline.session import Session
from bench.pipeline.training import PlanResult
from bench.planning.graph import Graph
from bench.planning.plan import Plan
from bench.schedule.placement import THIS_PROCESS, Placement
from bench.schedule.pool import Ended, Pool


def carry_out(
    session: Session,
    plans: Sequence[Plan],
    placement: Placement = THIS_PROCESS,
    seconds: Mapping[str, float] | None = None,
    keep_going: bool = False,
) -> Generator[PlanResult, None, None]:
    """Yield each plan's result as it becomes known. Workers go on meanwhile, and closing the generator stops them.

    With `keep_going`, a failure stops only what depends on it. Without, an error in this process is raised as it is.
    `seconds` holds the stages' estimated times, by which workers choose what to train first.
    """
    jobs = training.pending(session, plans)
    waiting = [(plan, jobs.keys() & set(plan.entry.stages)) for plan in plans]
    with ExitStack() as stack:
        if placement.devices:
            ended = stack.enter_context(Pool(session, Graph(jobs, seconds), placement).training())
        else:
            ended = _train_here(session, Graph(jobs), keep_going)
        for plan, missing in waiting:
            if not missing:
                yield training.score(session, plan, keep_going)
        for job, failure in ended:
            for plan, missing in waiting:
                if job.config.id not in missing:
                    continue
                missing.remove(job.config.id)
                if failure is not None:
                    missing.clear()
                    yield PlanResult(plan, failure=f"{job.config.name}-{job.config.id}: {failure}")
                elif not missing:
                    yield training.score(session, plan, keep_going)


def _train_here(session: Session, graph: Graph, keep_going: bool) -> Iterator[Ended]:
    """Train one stage after another, each when the caller asks for the next."""
    while job := graph.take():
        from bench.engine import trainer

        failure, quiet = None, not keep_going  # `bench train` reports once, at its end
        try:
            trainer.train(job, session.store, session.device, quiet)
            graph.done(job)
        except Exception as error:
            if not keep_going:
                raise
            failure = training.reason(error)
        yield job, failure
