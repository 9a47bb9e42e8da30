"""What runs inside a Slurm job."""

import pickle
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import submitit

from bench.errors import BenchError
from bench.pipeline import publishing
from bench.pipeline.session import Session
from bench.planning.graph import reason
from bench.planning.plan import Job, Plan
from bench.schedule import queue
from bench.schedule.stopping import Stopper


@dataclass
class Requeued(submitit.helpers.Checkpointable):
    """Work that saves when Slurm warns of a time-out or pre-emption, and then goes back in the queue."""

    results: Path
    machine: tuple[str, str | None, str | None]
    """The device, the precision and the estimator."""
    work: bytes
    """Unpickled only once the session has made the code beside --registry files importable."""

    def __call__(self) -> None:
        stopper, warned = Stopper(), []

        def warn(number: int, _: object) -> None:
            warned.append(number)
            stopper.stop()

        # submitit's handler requeues and exits at once, so it has to wait until the step is saved.
        requeue: Any = signal.signal(signal.Signals[f"SIG{submitit.JobEnvironment.USR_SIG.removeprefix('SIG')}"], warn)
        try:
            session = Session(self.results, *self.machine)
            work: Callable[[Session], None] = pickle.loads(self.work)
            work(session)
        except SystemExit:
            if warned:
                signal.signal(signal.SIGTERM, signal.SIG_IGN)
                requeue(warned[0], None)
            raise


def train(job: Job, code: Mapping[str, str], session: Session) -> None:
    from bench.engine import trainer

    try:
        _check_unedited(session, code)
        trainer.train(job, session.store, session.device)
    except Exception as error:
        session.store.folder(job.config).fail(reason(error))
        raise


def score(plans: Sequence[Plan], table: str | None, session: Session) -> None:
    def failure(plan: Plan) -> str | None:
        for folder in (session.store.folder(job.config) for job in plan.jobs):
            if not folder.done:
                status, why = queue.state(session.store, folder, {})
                return f"{folder.path.name}: {why or status}"
        return None

    publishing.conclude(session, plans, table, ((plan, failure(plan)) for plan in plans))


def _check_unedited(session: Session, code: Mapping[str, str]) -> None:
    """A job can wait for days, and its stage's id stands for the code as it was submitted."""
    for path, submitted in code.items():
        if session.store.code.of(path) != submitted:
            raise BenchError(f"The code of {path} was edited while this job waited. Submit the comparison again.")
