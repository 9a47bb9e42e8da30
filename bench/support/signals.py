"""The handlers of Ctrl-C and SIGTERM, which let a training step end and be saved before the process stops."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

STOPS = signal.SIGINT, signal.SIGTERM

_supervised = ContextVar("supervised", default=False)


@contextmanager
def stop_requests(patient: bool) -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the step can end and be saved.

    A second one acts at once, unless `patient` or `supervised`: a rank gets a scheduler's signal twice, directly and
    from torchrun.
    """
    received: list[int] = []
    patient = patient or _supervised.get()
    at_once = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.getsignal(signal.SIGTERM)}

    def request(number: int, _: object) -> None:
        received.append(number)
        if not patient:
            _install(at_once)

    with _handling(dict.fromkeys(STOPS, request)):
        yield received


@contextmanager
def interruptible() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM raise, so that clean-up runs. A shell starts a background command with Ctrl-C ignored."""
    with _handling({signal.SIGINT: signal.default_int_handler, signal.SIGTERM: _exit}):
        yield


@contextmanager
def supervised() -> Iterator[None]:
    """Exit on Ctrl-C or SIGTERM, but let no number of them cut a save short.

    This is for a worker or a Slurm job, which can be told to stop from two sides, and is killed if it takes too long.
    """
    token = _supervised.set(True)
    try:
        with _handling(dict.fromkeys(STOPS, _exit)):
            yield
    finally:
        _supervised.reset(token)


@contextmanager
def stopping_before(warning: signal.Signals) -> Iterator[None]:
    """Stop the block as SIGTERM does when this signal comes, and only then let the signal's own handler have it."""
    warned = threading.Event()

    def stop(*_: object) -> None:
        warned.set()
        signal.raise_signal(signal.SIGTERM)

    try:
        with supervised(), _handling({warning: stop}):
            yield
    except SystemExit:
        if warned.is_set():
            signal.raise_signal(warning)
        raise


def _exit(number: int, _: object) -> None:
    raise SystemExit(128 + number)


@contextmanager
def _handling(handlers: Mapping[signal.Signals, Any]) -> Iterator[None]:
    """Use these handlers within the block. Python lets only the main thread set any."""
    previous = _install(handlers) if threading.current_thread() is threading.main_thread() else {}
    try:
        yield
    finally:
        _install(previous)


def _install(handlers: Mapping[signal.Signals, Any]) -> dict[signal.Signals, Any]:
    """Set the handlers, and return those that they replace."""
    return {number: signal.signal(number, handler) for number, handler in handlers.items()}
