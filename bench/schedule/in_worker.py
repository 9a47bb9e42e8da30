"""What runs in a worker process."""

import io
import os
import pickle
import signal
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from bench.support import signals
from bench.support.console import console

GRACE_SECONDS = 120  # to end a step and save it

_training = threading.Lock()


class Notices(io.StringIO):
    """Sends what is written to the main process, which prints it above its bars."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self.pipe = pipe

    def write(self, text: str) -> int:
        with suppress(OSError):  # a stage still saves when nobody listens
            self.pipe.send(text)
        return len(text)


def start(notices: Connection, lifeline: Connection) -> None:
    """Set up a new worker. Heavy imports wait for the first stage, where a Ctrl-C gives no traceback."""
    console.file = Notices(notices)
    threading.Thread(target=_stop_when_cut, args=(lifeline,), daemon=True).start()


def train(packed_job: bytes, results: Path, device: str, precision: str | None, threads: int) -> str | None:
    """Train a stage, and return why it failed, if it did."""
    with _training, signals.supervised():
        import torch

        from bench.engine import gpus, trainer
        from bench.pipeline.session import Session
        from bench.pipeline.training import reason

        torch.set_num_threads(threads)
        try:
            session = Session(results, device, precision)  # which makes the code beside --registry files importable
            trainer.train(pickle.loads(packed_job), session.store, session.device)
        except Exception as error:
            return reason(error)
        gpus.release_memory()
        return None


def _stop_when_cut(lifeline: Connection) -> None:
    """Save and exit once the main process closes the line or dies."""
    wait([lifeline])
    os.kill(os.getpid(), signal.SIGTERM)
    _training.acquire(timeout=GRACE_SECONDS)
    os._exit(1)
