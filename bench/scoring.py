"""Scoring by named protocol: the interface between the evaluator, `bench score` and the scorers."""

import math
import typing
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np
from pydantic import BaseModel, ValidationError

from bench.data.dataset import Frame
from bench.errors import BenchError
from bench.registry import explain, lookup
from bench.schema.data import KITTI_CLASSES, Classes
from bench.schema.scoring import Benchmark, Protocol

Options = TypeVar("Options", bound=BaseModel)


class Estimator(typing.Protocol):
    """A depth estimator that loads on its first call."""

    @property
    def id(self) -> str:
        """Changes when its weights do."""

    @property
    def label(self) -> str: ...

    def __call__(self, photo: np.ndarray, /) -> np.ndarray:
        """uint8 H x W x 3 to float32 H x W inverse depth, of any scale and shift."""


@dataclass
class Truth:
    """What predictions are scored against."""

    frames: Sequence[Frame]
    """In the test list's order. For translation, the held-out inputs, with the field `pair` where twins exist."""
    reference: Sequence[Frame] = ()
    """For translation, the held-out frames of the target domain."""
    device: str = "cpu"
    estimator: Estimator | str = "No depth estimator was given."
    """Or a sentence that says why there is none."""
    classes: Classes = KITTI_CLASSES
    """The names of the labels' values."""
    predicted_classes: Classes | None = None
    """Those of the predictions' values or channels, if they are not the same."""


@dataclass
class Result:
    """One protocol's scores. All of it can be written as JSON, so nothing in it is infinite or NaN."""

    metrics: dict[str, float | None]
    per_image: list[dict[str, Any]]
    """A row for each scored frame, starting with `frame` and `group`."""
    notes: dict[str, str] = field(default_factory=dict)
    """Why a metric is None, under the same key."""
    details: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Weights:
    path: Path
    sha256: str


class Scorer(ABC):
    """One instance serves all the protocols that name its class, so that they can share the work on a frame."""

    def __init__(self, protocols: Sequence[Protocol], truth: Truth) -> None:
        self.protocols = protocols
        self.truth = truth

    @abstractmethod
    def add(self, frame: Frame, prediction: np.ndarray) -> None:
        """Called once for each test frame, in order. It must neither change the prediction nor keep it."""

    @abstractmethod
    def results(self) -> list[Result]:
        """One for each protocol, in order."""


def protocols(benchmark: Benchmark, name: str | None = None, cap: float | None = None) -> list[tuple[str, Protocol]]:
    """The named or default protocol: once for each of the benchmark's caps, or for the given cap alone."""
    name = name or next(iter(benchmark.protocols))
    protocol = lookup("protocol", name, benchmark.protocols)
    if not benchmark.caps:
        if cap is not None:
            raise BenchError(f"--cap {cap:g} limits depth, and this benchmark scores {benchmark.task}. Leave it out.")
        return [(name, protocol)]
    if cap is not None and not 0 < cap < math.inf:
        raise BenchError(f"--cap {cap:g} is not a distance. Give metres above zero, such as 80.")
    return [
        (name, protocol.model_copy(update={"options": protocol.options | {"cap": float(metres)}}))
        for metres in (benchmark.caps if cap is None else [cap])
    ]


def score(protocols: Sequence[Protocol], truth: Truth, predictions: Iterable[np.ndarray]) -> list[Result]:
    """A result for each protocol, from one pass over one prediction for each test frame."""
    return score_parts(protocols, [truth], predictions)[0]


def score_parts(
    protocols: Sequence[Protocol], parts: Sequence[Truth], predictions: Iterable[np.ndarray]
) -> list[list[Result]]:
    """The same for parts of a test set, from the same predictions. The last part is the whole."""
    frames = parts[-1].frames
    if not frames:
        raise BenchError("The test set has no frames. `bench data check` shows what was found.")
    by_scorer = {one.scorer: [other for other in protocols if other.scorer == one.scorer] for one in protocols}
    scorers: list[dict[str, Scorer]] = [
        {path: _imported(path)(own, part) for path, own in by_scorer.items()} for part in parts
    ]
    names = [{frame.name for frame in part.frames} for part in parts]
    for index, (frame, prediction) in enumerate(zip_longest(frames, predictions)):
        if frame is None or prediction is None:
            count = f"more than {index}" if frame is None else index
            raise BenchError(f"There are {count} predictions for {len(frames)} test frames. Give one for each.")
        if prediction.dtype.kind == "f" and not np.isfinite(prediction).all():
            raise BenchError(
                f"The prediction for {frame.name} holds NaN or infinity, as after a division by zero or a training "
                "run that diverged. Every pixel needs a finite value."
            )
        for own, wanted in zip(scorers, names, strict=True):
            for scorer in own.values() if frame.name in wanted else ():
                scorer.add(frame, prediction)
    results = [{path: iter(scorer.results()) for path, scorer in own.items()} for own in scorers]
    return [[next(own[protocol.scorer]) for protocol in protocols] for own in results]


def resources(protocol: Protocol) -> dict[str, str | None]:
    """The SHA-256 of each pretrained network that the protocol would use now, or None where it cannot be had."""
    found = {name: weights(path) for name, path in protocol.weights.items()}
    return {name: None if isinstance(value, str) else value.sha256 for name, value in found.items()}


@cache
def weights(path: str) -> Weights | str:
    """What a function in `Protocol.weights` returns, or the message of the BenchError that it raises."""
    locate = _imported(path)
    try:
        return locate()
    except BenchError as error:
        return str(error)


def has(frame: Frame, fields: Iterable[str]) -> bool:
    """Whether the files of all these fields are there."""
    return all(name in frame.fields and all(path.is_file() for path in frame.fields[name].files) for name in fields)


def options(model: type[Options], protocol: Protocol) -> Options:
    """A protocol's options, checked against the model that its scorer declares."""
    try:
        return model.model_validate(protocol.options)
    except ValidationError as error:
        raise BenchError(f"The options of the protocol '{protocol.description}': {explain(error)}") from error


def average(rows: Iterable[dict[str, Any]], key: str) -> float | None:
    """The mean of a per-image value over the frames that have one."""
    values = [row[key] for row in rows if row[key] is not None]
    return math.fsum(values) / len(values) if values else None


def _imported(path: str) -> Any:
    try:
        return resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise BenchError(f"A protocol names {path}, which cannot be imported: {error}") from error
