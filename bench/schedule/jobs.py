"""What runs inside a Slurm job."""

import pickle
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import submitit

from bench.errors import BenchError
from bench.pipeline import publishing, training
from bench.pipeline.session import Session
from bench.planning.plan import Job, Plan
from bench.schedule import queue
from bench.support import signals


@dataclass
class Requeueable(submitit.helpers.Checkpointable):
    """Work that saves when Slurm warns of a time-out or pre-emption, and then goes back in the queue."""

    results: Path
    machine: tuple[str, str | None, str | None]
    """The device, the precision and the estimator."""
    work: bytes
    """Unpickled only once the session has made the code beside --registry files importable."""

    def __call__(self) -> None:
        warning = signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG.removeprefix('SIG')}"]
        # submitit's handler requeues and exits at once, so it has to wait until the step is saved.
        with signals.stopping_before(warning):
            session = Session(self.results, *self.machine)
            work: Callable[[Session], None] = pickle.loads(self.work)
            work(session)


def train(job: Job, code: Mapping[str, str], session: Session) -> None:
    """Train one stage, and leave any failure in the store."""
    from bench.engine import trainer

    try:
        _check_unedited(session, code)
        trainer.train(job, session.store, session.device)
    except Exception as error:
        session.store.folder(job.config).fail(training.reason(error))
        raise


def score(plans: Sequence[Plan], table: str | None, session: Session) -> None:
    """Score the plans whose stages finished, and write the tables."""
    publishing.conclude(session, plans, table, (_result(session, plan) for plan in plans))


def _result(session: Session, plan: Plan) -> training.PlanResult:
    for job in plan.jobs:
        if not (folder := session.store.folder(job.config)).done:
            status, why = queue.state(session.store, folder, {})
            return training.PlanResult(plan, failure=f"{folder.path.name}: {why or status}")
    return training.score(session, plan, keep_going=True)


def _check_unedited(session: Session, code: Mapping[str, str]) -> None:
    """Refuse code that was edited since it was submitted, since the stage's id stands for the code as it was."""
    for path, submitted in code.items():
        if session.store.code.of(path) != submitted:
            raise BenchError(f"The code of {path} was edited while this job waited. Submit the comparison again.")
