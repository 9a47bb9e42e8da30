"""Scoring a stage while it trains, and keeping the weights that scored best."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import scoring
from bench.api import Objective
from bench.data.dataset import Field, Frame
from bench.data.fingerprint import field_digests
from bench.engine import estimators
from bench.engine.checkpoint import Position
from bench.engine.evaluator import predicted, views
from bench.engine.predictor import Predictor
from bench.engine.stepper import Stepper
from bench.engine.torch_files import Unreadable, load_checked
from bench.errors import BenchError
from bench.metrics.cache import remembered
from bench.planning.plan import Job
from bench.schema.records import Validated
from bench.schema.scoring import Protocol
from bench.store import Store
from bench.support.files import atomic


class Validator:
    """Validates a stage that asks for it, and does nothing for any other. Every rank has one, and rank 0's scores.

    The validation to keep, with its weights if they are to be the best, is in a file that is named after its step.
    The one before it stays until the next checkpoint, since a killed stage goes back to the last.
    """

    def __init__(self, job: Job, store: Store, stepper: Stepper, start: Position) -> None:
        self.config, self.stepper, self.folder = job.config, stepper, store.folder(job.config).path
        self.active = job.config.validation is not None and stepper.ranks.leads
        self.kept: Validated | None = None
        if not self.active:
            return
        if type(stepper.objective).predict is Objective.predict:
            raise BenchError(
                f"The stage '{self.config.name}' has no `predict`, so it cannot be validated. "
                f"Add --set {self.config.name}.validate_every=0."
            )
        if self.config.depth:
            estimators.fill(self.config.depth, job.val, store, stepper.device)
        self.frames = job.val
        if self.config.validation and self.config.kind == "depth":
            self.frames = _with_depth(job.val, self.config.validation.protocol)
        if any(map(self.due, range(1, start.step + 1))):
            self.kept = Validated(**self._read(self._kept_at(start.step))["validated"])
        self.prune()

    def due(self, step: int) -> bool:
        """Whether the weights are validated once so many steps are done."""
        every = self.config.recipe.validate_every
        return every > 0 and (step % every == 0 or step == self.config.steps)

    def __call__(self, step: int) -> Validated | None:
        """Score the weights that would be stored if the stage ended here. All ranks call this together."""
        with self.stepper.scored(), self._merged_buffers():
            if not self.active:
                return None
            validated = self._score(step)
            if self.config.recipe.keep == "last" or self.kept is None or validated.beats(self.kept):
                self._keep(validated)
        return validated

    def adopt(self) -> Validated | None:
        """Leave the weights to keep in the objective, and return their validation."""
        if self.kept and self.config.recipe.keep == "best":
            self.stepper.objective.load_state_dict(self._read(self.kept.step)["weights"])
        return self.kept

    def prune(self) -> None:
        """Delete every file but the kept one's. Only a checkpoint makes the others needless."""
        for step in self._steps() if self.active else ():
            if self.kept is None or step != self.kept.step:
                self._path(step).unlink()

    def clear(self) -> None:
        """Delete every file, once the stage is done."""
        self.kept = None
        self.prune()

    @contextmanager
    def _merged_buffers(self) -> Iterator[None]:
        """A block with the buffers as they would be stored. Each rank then gets its own back."""
        objective = self.stepper.objective
        own = {name: buffer.clone() for name, buffer in objective.named_buffers()}
        self.stepper.ranks.merge_buffers(objective)
        yield
        for name, buffer in objective.named_buffers():
            buffer.copy_(own[name])

    def _score(self, step: int) -> Validated:
        config, device, validation = self.config, self.stepper.device, self.config.validation
        assert validation
        device.seed(config.seed)  # a `predict` that draws does so alike each time; every step seeds itself
        predictor = Predictor(config, self.stepper.objective)
        batches = views(predictor, self.frames, validation.camera, device)
        truth = scoring.Truth(
            self.frames, device=str(device.where), classes=validation.classes, predicted_classes=config.classes
        )
        predictions = (array for view in batches for array in predicted(predictor, view))
        (result,) = scoring.score([validation.protocol], truth, predictions)
        if (value := result.metrics.get(validation.metric)) is None:
            raise BenchError(
                f"The validation frames of the stage '{config.name}' give no {validation.metric} "
                f"({result.notes.get(validation.metric, 'its scorer has none')}). List others in val.txt."
            )
        return Validated(metric=validation.metric, value=value, lower_is_better=validation.lower_is_better, step=step)

    def _keep(self, validated: Validated) -> None:
        weights = self.stepper.objective.state_dict() if self.config.recipe.keep == "best" else {}
        path = self._path(validated.step)
        try:
            with atomic(path) as partial_path:
                torch.save({"validated": validated.model_dump(), "weights": weights}, partial_path)
        except (OSError, RuntimeError) as error:
            raise BenchError(
                f"Could not write {path} ({error}). If the disk is full, make room; the same command then continues."
            ) from error
        self.kept = validated

    def _path(self, step: int) -> Path:
        return self.folder / f"validated-{step}.pt"

    def _steps(self) -> list[int]:
        return [int(path.stem.removeprefix("validated-")) for path in self.folder.glob("validated-[0-9]*.pt")]

    def _kept_at(self, checkpoint: int) -> int:
        """The step of the validation that was kept when the checkpoint was written."""
        if not (steps := [step for step in self._steps() if step <= checkpoint]):
            raise self._lost("validated-*.pt is missing")
        return max(steps)

    def _read(self, step: int) -> dict[str, Any]:
        try:
            return load_checked(self._path(step))
        except (Unreadable, PermissionError) as error:
            raise self._lost(f"{self._path(step).name} is damaged or unreadable") from error

    def _lost(self, fault: str) -> BenchError:
        return BenchError(f"In {self.folder}, {fault}. Restore it from a copy, or delete the folder to start over.")


def _with_depth(frames: Sequence[Frame], protocol: Protocol) -> list[Frame]:
    """The frames that have a depth to score, with stereo matches, which are slow to find, cached as that depth."""
    name, cap = protocol.reads[0], protocol.options.get("cap", math.inf)
    if "matches" in frames[0].fields:
        frames = [
            replace(frame, fields={**frame.fields, name: _cached(frame.fields["matches"], key)})
            for frame, key in zip(frames, field_digests(frames, "matches"), strict=True)
        ]
    depths = (frame.fields[name].read() for frame in frames)
    known = [frame for frame, depth in zip(frames, depths, strict=True) if ((depth > 0) & (depth < cap)).any()]
    if not known:
        raise BenchError(
            f"No validation frame has any depth below {cap} m. List others in val.txt, or set validate_on."
        )
    return known


def _cached(matches: Field, key: str) -> Field:
    return replace(matches, reader=partial(_read_cached, matches, key))


def _read_cached(matches: Field, key: str, *_: object) -> np.ndarray:
    return remembered("matches", key, lambda: {"depth": matches.read()})["depth"]
