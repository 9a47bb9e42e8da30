"""Training a graph of stages on this machine, in this process or in one worker for each device."""

import signal
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from queue import Empty, SimpleQueue
from typing import Any

from rich.progress import TaskID

from bench.pipeline.session import Session
from bench.planning.graph import Graph, Outcome, reason
from bench.planning.plan import Job
from bench.schedule import worker
from bench.schedule.crew import Crew
from bench.schedule.packing import pack
from bench.schedule.stopping import leave
from bench.support.console import console, notice, progress_bar


def train(session: Session, jobs: Mapping[str, Job], crew: Crew) -> Generator[Outcome, None, None]:
    """Each stage's outcome as it becomes known. Workers go on meanwhile; closing the generator stops them."""
    if crew.devices:
        pool = Pool(session, Graph(jobs, session.stage_seconds), crew)
        with _stoppable(), pool.working():
            yield from (pool.next_outcome() for _ in jobs)
        return
    graph = Graph(jobs)
    while job := graph.take():
        from bench.engine import trainer

        failure = None
        try:
            trainer.train(job, session.store, session.device)
        except Exception as error:
            failure = reason(error)
        yield from graph.settle(job.config.id, _named(job, failure))


def _named(job: Job, failure: str | None) -> str | None:
    return failure and f"{job.config.name}-{job.config.id}: {failure}"


class Pool:
    """A thread feeds each worker, so that none idles while the main thread scores."""

    def __init__(self, session: Session, graph: Graph, crew: Crew) -> None:
        self.session, self.graph, self.crew = session, graph, crew
        self.changed = threading.Condition()
        self.outcomes: SimpleQueue[Outcome] = SimpleQueue()
        self.running: dict[str, Job] = {}
        self.processes: list[Any] = []
        self.lifeline, self.held = Pipe(duplex=False)

    @contextmanager
    def working(self) -> Iterator[None]:
        import psutil

        threads = [threading.Thread(target=self._feed, args=(name,), daemon=True) for name in self.crew.devices]
        try:
            for thread in threads:
                thread.start()
            yield
        finally:
            with self.changed:
                self.held.close()
                self.changed.notify_all()
            try:
                for thread in filter(threading.Thread.is_alive, threads):
                    thread.join()
            finally:  # a second Ctrl-C does not wait for the saving
                for process in self.processes:
                    if process.is_alive():
                        with suppress(psutil.NoSuchProcess):
                            psutil.Process(process.pid).kill()
                self.lifeline.close()

    def next_outcome(self) -> Outcome:
        """Wait for it, with a bar for each running stage."""
        bars: dict[str, TaskID] = {}
        with progress_bar() as progress:
            while True:
                with suppress(Empty):
                    return self.outcomes.get(timeout=0.5)
                for key, job in {} if progress.disable else self.running.copy().items():
                    *_, line = {"step": 0}, *self.session.store.folder(job.config).history()
                    if key not in bars:
                        name = f"{job.config.name}-{key}"
                        bars[key] = progress.add_task(
                            name, total=job.config.steps, completed=int(line["step"]), detail=""
                        )
                    losses = [f"{name} {mean:.3g}" for name, mean in line.items() if name not in ("step", "seconds")]
                    progress.update(bars[key], completed=line["step"], detail="  ".join(losses[:2]))

    def _take(self) -> Job | None:
        with self.changed:
            while self.graph.waiting and not self.held.closed:
                if job := self.graph.take():
                    self.running[job.config.id] = job
                    return job
                self.changed.wait()
        return None

    def _feed(self, device: str) -> None:
        process: Any = None
        pipe: Any = None
        while job := self._take():
            try:
                if process is None or not process.is_alive():
                    process, pipe = self._start(device)
                failure = self._hand_over(job, process, pipe)
            except Exception as error:
                failure = reason(error)
            if failure and process:  # a failure can leave a GPU unusable for the process
                pipe.close()
                process.join()
            with self.changed:
                del self.running[job.config.id]
                for outcome in self.graph.settle(job.config.id, _named(job, failure)):
                    self.outcomes.put(outcome)
                self.changed.notify_all()
        if process:
            pipe.close()
            process.join()

    def _start(self, device: str) -> tuple[Any, Any]:
        from loky.backend.process import LokyProcess  # unlike multiprocessing's, it does not run the caller's script

        ours, theirs = Pipe()
        arguments = theirs, self.lifeline, self.session.store.root, device, self.session.precision, self.crew.threads
        process = LokyProcess(target=worker.serve, args=arguments, env={"OMP_NUM_THREADS": str(self.crew.threads)})
        with self.changed, theirs:
            process.start()
            self.processes.append(process)
        return process, ours

    def _hand_over(self, job: Job, process: Any, pipe: Any) -> str | None:
        with suppress(EOFError, ConnectionError):
            pipe.send_bytes(pack(job))
            while (message := pipe.recv())[0] == "notice":
                # Indented lines tell of progress, for which a terminal has the bars.
                if message[1] and not (console.is_terminal and message[1].startswith(" ")):
                    notice(message[1].rstrip("\n"))
            return message[1]
        process.join()
        failure = f"Its worker ended with code {process.exitcode}."
        if process.exitcode == -9:
            failure += " The system may have run out of memory: give --devices fewer devices."
        if process.exitcode not in (128 + signal.SIGINT, 128 + signal.SIGTERM) and not self.held.closed:
            self.session.store.folder(job.config).fail(failure)
        return failure


@contextmanager
def _stoppable() -> Iterator[None]:
    """Stop on the signals that stop the workers, also where a shell started us with Ctrl-C ignored."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handlers: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: leave}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
