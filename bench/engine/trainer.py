"""The training loop of every method."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from bench.api import Objective
from bench.data.dataset import Frame
from bench.data.fingerprint import photo_digests
from bench.engine import checkpoint, distributed, estimators, provenance
from bench.engine.build import build, save_weights
from bench.engine.checkpoint import Position
from bench.engine.compiling import compiler_for
from bench.engine.device import Device, out_of_memory
from bench.engine.distributed import ALONE, Ranks
from bench.engine.feed import Feed
from bench.engine.heap import keeping_freed_memory
from bench.engine.monitor import Monitor, diverged
from bench.engine.preview import preview
from bench.engine.stepper import Stepper
from bench.engine.validation import Validator
from bench.errors import BenchError
from bench.metrics.precision import without_tf32
from bench.planning.plan import Job
from bench.schema.records import StageConfig, Validated
from bench.store import StageFolder, Store
from bench.support.console import duration, notice, progress_bar
from bench.support.files import write_text
from bench.support.signals import stop_requests

CHECKPOINT_SECONDS = 10.0  # at least
CHECKPOINT_SPACING = 50  # large checkpoints are spaced so that saving takes a fiftieth of the time


def train(job: Job, store: Store, device: Device, quiet: bool = False) -> None:
    """Bring a stage to its end, from its checkpoint if it has one. The stages that it starts from must be done."""
    config, folder = job.config, store.folder(job.config)
    ranks = distributed.current() if config.steps else ALONE
    with folder.claim(config), memory_errors(config):
        if folder.done:
            return
        pictures = photo_digests([frame for frames in job.frames.values() for frame in frames])
        write_text(folder.trained_on, "".join(f"{digest}\n" for digest in sorted(pictures)))
        feed, stepper, position = _prepare(job, store, device, ranks)
        validator = Validator(job, store, stepper, position)
        if position.step:
            notice(f"Resuming {folder.path.name} from step {position.step} of {config.steps}.")
        if config.steps:
            ranks.broadcast(config.id)
            with progress_bar() as bar:
                _loop(folder, feed, stepper, position, Monitor(config, folder, position, bar), validator)
        if config.steps and not quiet:
            notice(f"Trained {folder.path.name} in {duration(position.seconds)}.")
        finish(folder, stepper.objective, position, device, stepper, validated=validator.adopt())
        validator.clear()


def assist(job: Job, store: Store, device: Device, ranks: Ranks) -> None:
    """Take part in the stage that rank 0 has claimed, and write nothing to the store."""
    folder = store.folder(job.config)
    if not folder.path.exists():
        raise BenchError(f"It cannot see {folder.path}. Give --results a folder that all nodes share.")
    with memory_errors(job.config):
        feed, stepper, position = _prepare(job, store, device, ranks)
        _loop(folder, feed, stepper, position, None, Validator(job, store, stepper, position))


def _prepare(job: Job, store: Store, device: Device, ranks: Ranks) -> tuple[Feed, Stepper, Position]:
    config = job.config

    def estimate(frames: Sequence[Frame]) -> None:
        assert config.depth
        estimators.fill(config.depth, frames, store, device)

    feed = Feed.of(config, job.frames, device, estimate)
    compiler = compiler_for(device, config.steps)
    torch.compiler.reset()  # stages share functions, and each one's recompilations count towards a limit
    device.reset_peak_memory()
    stepper = Stepper(build(config, store), config.recipe, device, compiler, ranks)
    return feed, stepper, checkpoint.restore(store.folder(config).checkpoint, stepper)


def finish(
    folder: StageFolder,
    objective: Objective,
    position: Position,
    device: Device,
    stepper: Stepper | None = None,
    imported: dict[str, str] | None = None,
    validated: Validated | None = None,
) -> None:
    """Store the weights, and then the record that marks the stage as done."""
    save_weights(objective, folder.weights)
    run = provenance.record(folder, position, device, stepper, imported or {})
    folder.finish(run.model_copy(update={"validated": validated}))


def _loop(
    folder: StageFolder, feed: Feed, stepper: Stepper, position: Position, monitor: Monitor | None, validator: Validator
) -> None:
    """Step to the end, on every rank. Only rank 0 has a monitor, and its clock says when to save."""
    config, ranks = feed.config, stepper.ranks
    if ranks.broadcast(position.step) != position.step:
        raise BenchError(f"It sees another {folder.checkpoint} than rank 0. All nodes must share the results folder.")
    ranks.start_equal(stepper.objective)
    # TF32 is off for the augmentation too.
    with stop_requests(patient=ranks.size > 1) as requests, without_tf32, keeping_freed_memory():
        origin = time.monotonic() - position.seconds
        next_save = position.seconds + CHECKPOINT_SECONDS
        while position.step < config.steps:
            batch = feed.batch(position.step, ranks)  # before seeding: mending the cache may build an estimator
            stepper.device.seed(config.seed, position.step, *([ranks.rank] if ranks.rank else []))
            losses = stepper(batch, position.step)
            position.step, position.seconds = position.step + 1, time.monotonic() - origin
            validated = None
            if validator.due(position.step):
                _check_weights(config, stepper, position)
                validated = validator(position.step)
                origin = time.monotonic() - position.seconds  # validation is no part of a method's training time
            if monitor:
                monitor.add(losses, position, stepper.rate(position.step - 1), validated)

            stop, due = ranks.highest(max(requests, default=0), ranks.leads and position.seconds >= next_save)
            if stop or due or position.step == config.steps:
                if monitor:
                    monitor.flush(position)
                _check_weights(config, stepper, position)
                started = time.monotonic()
                checkpoint.save(folder.checkpoint, stepper, position)
                validator.prune()
                if stop:
                    notice(f"Stopped {folder.path.name} at step {position.step}. The same command continues it.")
                    ranks.wait()  # torchrun ends every rank as soon as one leaves
                    raise SystemExit(128 + stop)
                if monitor:
                    with stepper.scored():
                        if preview(stepper.objective, feed, folder.path / "preview.png", ranks):
                            monitor.emit("preview", {"step": position.step})
                next_save = position.seconds + max(
                    CHECKPOINT_SECONDS, CHECKPOINT_SPACING * (time.monotonic() - started)
                )
    stepper.average.adopt()
    ranks.merge_buffers(stepper.objective)
    if monitor:
        monitor.emit("finish", {"step": position.step})


def _check_weights(config: StageConfig, stepper: Stepper, position: Position) -> None:
    """Refuse to save weights that are not finite. A gradient can overflow while its loss does not."""
    tensors = stepper.tensors()
    finite = torch.stack([value.isfinite().all() for value in tensors.values()]).tolist()
    if not all(finite):
        raise diverged(config, f"the weight {list(tensors)[finite.index(False)]}", position)


@contextmanager
def memory_errors(config: StageConfig) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not out_of_memory(error):
            raise
        piece = min(config.recipe.micro_batch or config.recipe.batch, config.recipe.batch // distributed.current().size)
        smaller = f"--set {config.name}.micro_batch={piece // 2} keeps the batch of {config.recipe.batch}, in pieces. "
        raise BenchError(
            f"Stage '{config.name}' ran out of memory. {smaller if piece > 1 else ''}"
            "A lower batch, size or width needs less, and changes the recipe."
        ) from error
