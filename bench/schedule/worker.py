"""What runs in a worker process: one stage after another, until the main process has no more or is gone."""

import io
import os
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from bench import registry
from bench.planning.graph import reason
from bench.schedule.stopping import Stopper
from bench.store import Store
from bench.support.console import console

GRACE_SECONDS = 120  # to end a step and save it


class Notices(io.StringIO):
    """The main process prints them, above its bars."""

    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self.pipe = pipe

    def write(self, text: str) -> int:
        with suppress(OSError):  # a stage still saves when nobody listens
            self.pipe.send(("notice", text))
        return len(text)


def serve(pipe: Connection, lifeline: Connection, root: Path, name: str, precision: str | None, threads: int) -> None:
    threading.Thread(target=_stop_when_cut, args=(lifeline, Stopper()), daemon=True).start()
    console.file = Notices(pipe)
    import torch

    from bench.engine import gpus
    from bench.engine.device import Device
    from bench.engine.trainer import train

    torch.set_num_threads(threads)
    registry.load()  # makes the code beside --registry files importable
    with suppress(EOFError, ConnectionError):
        while True:
            job, failure = pipe.recv(), None
            try:
                train(job, Store(root), Device.choose(name, precision))
            except Exception as error:
                failure = reason(error)
            gpus.release_memory()
            pipe.send(("outcome", failure))


def _stop_when_cut(lifeline: Connection, stopper: Stopper) -> None:
    """The line is cut when the main process closes it or dies."""
    wait([lifeline])
    time.sleep(0.2)  # a signal that was sent to all our processes arrives first
    stopper.stop()
    time.sleep(GRACE_SECONDS)
    os._exit(1)
