"""The training loop of every method."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from bench.api import Objective
from bench.console import duration, notice, progress_bar
from bench.engine import checkpoint, estimators, provenance
from bench.engine.build import build, save_weights
from bench.engine.checkpoint import Position
from bench.engine.device import Device
from bench.engine.feed import Feed
from bench.engine.monitor import Monitor, diverged
from bench.engine.pictures import preview
from bench.engine.stepper import Stepper
from bench.errors import BenchError
from bench.plan import Job
from bench.schema.records import StageConfig
from bench.store import StageFolder, Store

CHECKPOINT_SECONDS = 10.0  # at least; large checkpoints are spaced so that saving takes a fiftieth of the time


def train(job: Job, store: Store, device: Device) -> None:
    """Bring a stage to its end, from its checkpoint if it has one. The stages that it starts from must be done."""
    config, folder = job.config, store.folder(job.config)
    with folder.claim(config), memory_errors(config):
        if folder.done:
            return
        if config.depth:
            estimators.fill(config.depth, [frame for frames in job.frames.values() for frame in frames], store, device)
        feed = Feed.of(config, job.frames, device)
        device.reset_peak_memory()
        objective = build(config, store)
        compiler = (lambda losses: torch.compile(losses, dynamic=False)) if device.compiles(config.steps) else None
        torch.compiler.reset()  # stages share functions, and each one's recompilations count towards a limit
        stepper = Stepper(objective, config.recipe, device, compiler)
        position = checkpoint.restore(folder.checkpoint, stepper)
        if position.step:
            notice(f"Resuming {folder.path.name} from step {position.step} of {config.steps}.")
        if config.steps:
            _loop(config, folder, feed, stepper, position)
            notice(f"Trained {folder.path.name} in {duration(position.seconds)}.")
        finish(folder, objective, position, sum(parameter.numel() for parameter in stepper.parameters), device)


def finish(
    folder: StageFolder,
    objective: Objective,
    position: Position,
    parameters: int,
    device: Device,
    imported: dict[str, str] | None = None,
) -> None:
    save_weights(objective, folder.weights)
    folder.finish(
        provenance.record(folder, position, parameters, device).model_copy(update={"imported": imported or {}})
    )


def _loop(config: StageConfig, folder: StageFolder, feed: Feed, stepper: Stepper, position: Position) -> None:
    with progress_bar() as bar, _stop_requests() as stop:
        monitor = Monitor(config, folder, position, bar)
        origin = time.monotonic() - position.seconds
        next_save = position.seconds + CHECKPOINT_SECONDS
        while position.step < config.steps:
            stepper.device.seed(config.seed, position.step)
            losses = stepper(feed.batch(position.step), position.step)
            position.step, position.seconds = position.step + 1, time.monotonic() - origin
            monitor.add(losses, position)

            last = position.step == config.steps
            if last or stop or position.seconds >= next_save:
                monitor.flush(position)
                _check_weights(config, stepper, position)
                started = time.monotonic()
                checkpoint.save(folder.checkpoint, stepper, position)
                if stop:
                    notice(f"Stopped {folder.path.name} at step {position.step}. The same command continues it.")
                    raise SystemExit(128 + stop[0])
                preview(stepper.objective, feed, folder.path / "preview.png")
                next_save = position.seconds + max(CHECKPOINT_SECONDS, 50 * (time.monotonic() - started))
        monitor.emit("finish", {"step": position.step})


def _check_weights(config: StageConfig, stepper: Stepper, position: Position) -> None:
    """A gradient can overflow while its loss is finite, and must not replace a good checkpoint."""
    tensors = stepper.tensors()
    finite = torch.stack([value.isfinite().all() for value in tensors.values()]).tolist()
    if not all(finite):
        raise diverged(config, f"the weight {list(tensors)[finite.index(False)]}", position)


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the step can end and be saved. A second one acts at once."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def request(number: int, _: object) -> None:
        received.append(number)
        restore()

    previous = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        restore()


@contextmanager
def memory_errors(config: StageConfig) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "allocate memory" not in str(error):
            raise
        piece = config.recipe.micro_batch or config.recipe.batch
        smaller = f"--set {config.name}.micro_batch={piece // 2} keeps the batch of {config.recipe.batch}, in pieces. "
        raise BenchError(
            f"Stage '{config.name}' ran out of memory. {smaller if piece > 1 else ''}"
            "A lower batch, size or width needs less, and changes the recipe."
        ) from error
