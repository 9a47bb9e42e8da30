"""Training a graph of stages in worker processes, one for each device."""

import sys
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue

from rich.progress import Progress, TaskID

from bench.pipeline.session import Session
from bench.pipeline.training import reason
from bench.planning.graph import Graph
from bench.planning.plan import Job
from bench.planning.validation import VAL
from bench.schedule import in_worker
from bench.schedule.packing import pack
from bench.schedule.placement import Placement
from bench.support import signals
from bench.support.console import console, notice, progress_bar

POLL_SECONDS = 0.25  # for notices and bars

Ended = tuple[Job, str | None]
"""A stage, and why it failed if it did."""


class Worker:
    """One device's worker process. Each has a loky executor of its own, since a death breaks a whole executor."""

    def __init__(self, session: Session, device: str, threads: int | None, lifeline: Connection) -> None:
        from loky import ProcessPoolExecutor  # unlike multiprocessing's, it does not run the caller's script

        self.arguments = session.store.root, device, session.precision, threads
        self.notices, self.workers_end = Pipe(duplex=False)
        # Stages differ by gigabytes, which loky would take for a leak.
        environment = {"OMP_NUM_THREADS": str(threads), "LOKY_MAX_MEMORY_LEAK_SIZE": str(sys.maxsize)}
        self.executor = ProcessPoolExecutor(
            1, initializer=in_worker.start, initargs=(self.workers_end, lifeline), env=environment
        )

    def submit(self, job: Job) -> Future[str | None]:
        return self.executor.submit(in_worker.train, pack(job), *self.arguments)

    def print_notices(self) -> None:
        while self.notices.poll():
            text = self.notices.recv().rstrip("\n")
            # Indented lines tell of progress, for which a terminal has the bars.
            if text and not (console.is_terminal and text.startswith(" ")):
                notice(text)


class Pool:
    """A thread hands stages to the workers, so that none idles while the main thread scores."""

    def __init__(self, session: Session, graph: Graph, placement: Placement) -> None:
        self.session, self.graph, self.placement = session, graph, placement
        self.workers: dict[int, Worker] = {}
        """By their place in the list of devices, which may name one twice."""
        self.running: dict[int, tuple[Job, Future[str | None]]] = {}
        self.ended: SimpleQueue[Ended | None] = SimpleQueue()
        self.workers_end, self.lifeline = Pipe(duplex=False)

    @contextmanager
    def training(self) -> Iterator[Iterator[Ended]]:
        """Start, and give the stages as they end. Leaving the block makes the workers save and stop."""
        with signals.interruptible(), ThreadPoolExecutor(1) as thread, self.workers_end:
            dispatching = thread.submit(self._dispatch)
            dispatching.add_done_callback(lambda _: self.ended.put(None))
            try:
                yield iter(self._next_ended, None)
                dispatching.result()
            finally:
                self.lifeline.close()
                try:
                    wait([dispatching])
                    wait([future for _, future in self.running.values()])  # any are left only if that thread failed
                finally:  # a second Ctrl-C does not wait for the saving
                    for worker in list(self.workers.values()):
                        worker.executor.shutdown(wait=False, kill_workers=True)

    def _next_ended(self) -> Ended | None:
        """Wait for a stage to end, with a bar for each that runs. None means that all have."""
        bars: dict[str, TaskID] = {}
        with progress_bar() as progress:
            while True:
                with suppress(Empty):
                    return self.ended.get(timeout=POLL_SECONDS)
                if not progress.disable:
                    for job, _ in list(self.running.values()):
                        self._draw(progress, bars, job)

    def _draw(self, progress: Progress, bars: dict[str, TaskID], job: Job) -> None:
        """Show the last line of the stage's log."""
        history = self.session.store.folder(job.config).history()
        line = history[-1] if history else {"step": 0}
        name = f"{job.config.name}-{job.config.id}"
        if name not in bars:
            bars[name] = progress.add_task(name, total=job.config.steps, completed=int(line["step"]), detail="")
        validated = {name: value for past in history for name, value in past.items() if name.startswith(VAL)}
        losses = [f"{loss} {mean:.3g}" for loss, mean in (validated | line).items() if loss not in ("step", "seconds")]
        progress.update(bars[name], completed=line["step"], detail="  ".join(losses[:2]))

    def _dispatch(self) -> None:
        """Keep every worker busy until no stage can start, then let them all exit."""
        self._start_stages()
        while self.running:
            done, _ = wait([future for _, future in self.running.values()], POLL_SECONDS, FIRST_COMPLETED)
            for place, (job, future) in list(self.running.items()):
                self.workers[place].print_notices()
                if future in done:
                    del self.running[place]
                    self._end(place, job, self._failure(job, future))
            self._start_stages()
        with ThreadPoolExecutor() as threads:  # each takes a while to exit
            for worker in self.workers.values():
                threads.submit(worker.executor.shutdown)

    def _start_stages(self) -> None:
        """Give a stage to each idle worker, as long as there are any that can start."""
        for place in range(len(self.placement.devices)):
            while place not in self.running and not self.lifeline.closed and (job := self.graph.take()):
                try:
                    self.running[place] = job, self._submit(place, job)
                except Exception as error:
                    self._end(place, job, reason(error))

    def _submit(self, place: int, job: Job) -> Future[str | None]:
        if place in self.workers:
            with suppress(BrokenExecutor):  # its worker died while idle, which is not this stage's fault
                return self.workers[place].submit(job)
        device, threads = self.placement.devices[place], self.placement.threads
        self.workers[place] = Worker(self.session, device, threads, self.workers_end)
        return self.workers[place].submit(job)

    def _failure(self, job: Job, future: Future[str | None]) -> str | None:
        """Why the stage failed, if it did. A worker that died could not put that in the store."""
        error = future.exception()
        if error is None:
            return future.result()
        if isinstance(error, SystemExit | KeyboardInterrupt) or self.lifeline.closed:
            return "Its worker was stopped."
        failure = f"{' '.join(str(error).split())} If memory ran out, give --devices fewer devices."
        self.session.store.folder(job.config).fail(failure)
        return failure

    def _end(self, place: int, job: Job, failure: str | None) -> None:
        self.ended.put((job, failure))
        if failure is None:
            self.graph.done(job)
        elif place in self.workers:  # a failure can leave a GPU unusable for the process
            self.workers.pop(place).executor.shutdown(kill_workers=True)
