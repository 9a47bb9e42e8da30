"""Running the model on the clear frames and on each translator's version of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from bench.apply.choice import Choice
from bench.apply.footage import Footage, Movie, Shot, Shots
from bench.apply.runner import Outcome, Runner
from bench.apply.threads import overlapped
from bench.data.resize import resize_map
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.schema.data import Classes
from bench.schema.stress import Condition, ModelKind
from bench.stress import agreement, pictures
from bench.stress.accuracy import METRICS, Accuracy, Labels, dataset_labels
from bench.stress.detection import TrueBoxes
from bench.stress.losses import LossCount
from bench.stress.matching import CONFIDENT, Expected
from bench.stress.perception import Detections, ModelOutput, Perceive, kind_of
from bench.support.console import legible, track

WORST = 6
Versions = tuple[int, Shot, np.ndarray | None, list[np.ndarray]]
"""A frame's index, the frame, its metres, and its photo under each condition."""


@dataclass
class Share:
    """A ratio whose part and whole are added up over frames."""

    part: int = 0
    whole: int = 0

    def add(self, part: int, whole: int) -> None:
        self.part, self.whole = self.part + part, self.whole + whole

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None


@dataclass
class Totals:
    """What has been measured so far for one translator at one strength."""

    choice: Choice
    strength: float
    losses: LossCount
    accuracy: Accuracy | None = None
    agreement: Share = field(default_factory=Share)
    flicker: Share = field(default_factory=Share)

    @property
    def visibility_m(self) -> float | None:
        """Known for an optical model with depth in metres."""
        own = self.choice.visibility_m
        return round(own / self.strength, 6) if own and self.strength and _is_metric(self.choice) else None


def _is_metric(choice: Choice) -> bool:
    return choice.depth is not None and choice.depth.metric


@dataclass
class Worst:
    """A frame under the condition that agrees least with it."""

    agreement: float
    frame: str
    totals: Totals
    picture: Image.Image


def _needed(sequence: Shots, every: int) -> tuple[set[int], list[int]]:
    """The frames that the model sees, and those to translate: for a video's flicker, also the one after each."""
    if not isinstance(sequence, Movie):
        return set(range(len(sequence))), list(range(len(sequence)))
    tested = sequence.tested(every)
    following = {index + 1 for index in tested} & sequence.tested(1)
    return tested, sorted(tested | following)


class StressTest:
    """Measures a model under every condition, in one pass over the footage. `run` is the model's, if it is one."""

    def __init__(
        self,
        session: Session,
        footage: Footage,
        perceive: Perceive,
        run: Choice | None,
        strengths: Sequence[tuple[Runner, Sequence[float]]],
        truth: TrueBoxes | None,
    ) -> None:
        self.session, self.footage, self.perceive, self.model_run = session, footage, perceive, run
        self.truth, classes = truth, truth.classes if truth else None
        self.groups = [
            (runner, [Totals(runner.choice, one, LossCount(classes)) for one in own]) for runner, own in strengths
        ]
        self.totals = [totals for _, group in self.groups for totals in group]
        self.kind: ModelKind | None = None
        self.labels: Labels | None = truth.labels() if truth else None
        self.clear: Accuracy | None = None
        self.clear_losses = LossCount(classes)
        metric = [runner for runner, _ in self.groups if _is_metric(runner.choice)]
        self.ranging = min(metric, key=lambda runner: runner.choice.visibility_m is None, default=None)
        """Whose depth gives the boxes' distances, so that all conditions have the same groups. Optical models first."""
        if self.ranging and "distance" not in self.ranging.depth_fields:
            self.ranging.depth_fields += ("distance",)
        self.worst: list[Worst] = []
        self.frames = 0

    def measure(self, every: int) -> None:
        """Run the model on every picture, and on every `every`th frame of a video."""
        for sequence in self.footage.sequences:
            moving = isinstance(sequence, Movie)
            tested, needed = _needed(sequence, every)
            shots = replace(sequence, only=set(needed)) if isinstance(sequence, Movie) else sequence
            rows = zip(*(runner.run(shots) for runner, _ in self.groups), strict=True)
            outcomes = track(zip(rows, needed, strict=False), "Testing", len(needed))  # a damaged video may end early
            last, before = None, list[np.ndarray]()
            for index, shot, distance, versions in overlapped(self._versions, outcomes, 1):
                if index in tested:
                    self._judge(shot, distance, versions)
                if moving and last == index - 1 and before[0].shape == shot.photo.shape:
                    for totals, old, new in zip(self.totals, before[1:], versions, strict=True):
                        totals.flicker.add(*agreement.flicker((before[0], shot.photo), (old, new)))
                last, before = index, [shot.photo, *versions]

    def conditions(self) -> Iterator[Condition]:
        """The result of each translator at each strength."""
        clear = self.clear.metrics() if self.clear else {}
        for totals in self.totals:
            choice, accuracy = totals.choice, totals.accuracy.metrics() if totals.accuracy else {}
            retained = totals.agreement.value
            if self.kind and clear:
                before, after = clear[METRICS[self.kind][0]], accuracy[METRICS[self.kind][0]]
                retained = after / before if before and after is not None else None
            yield Condition(
                translator=choice.name,
                run=choice.entry.stages[-1] if choice.entry.data else None,
                depth=choice.depth.label if choice.depth else None,
                strength=totals.strength,
                visibility_m=totals.visibility_m,
                accuracy=accuracy,
                agreement=totals.agreement.value,
                retained=retained,
                flicker=totals.flicker.value,
                losses=totals.losses.losses() if self.kind == "detection" else [],
            )

    def _versions(self, numbered: tuple[Sequence[Outcome], int]) -> Versions:
        outcomes, index = numbered
        pairs = list(zip(outcomes, self.groups, strict=True))
        distance = next((outcome.distance for outcome, (runner, _) in pairs if runner is self.ranging), None)
        if distance is not None:
            height, width, _ = outcomes[0].shot.photo.shape
            distance = resize_map(distance, (height, width))
        photos = [outcome.finish(totals.strength) for outcome, (_, group) in pairs for totals in group]
        return index, outcomes[0].shot, distance, photos

    def _judge(self, shot: Shot, distance: np.ndarray | None, versions: Sequence[np.ndarray]) -> None:
        clear = self._perceive(shot.photo)
        if self.clear:
            self.clear.add(shot.frame, clear)
        self._count(self.clear_losses, shot, clear, clear, distance)
        self.frames += 1
        lowest: tuple[float, Totals, np.ndarray, ModelOutput] | None = None
        for totals, photo in zip(self.totals, versions, strict=True):
            output = self._perceive(photo)
            part, whole = agreement.agreement(clear, output)
            totals.agreement.add(part, whole)
            if totals.accuracy:
                totals.accuracy.add(shot.frame, output)
            self._count(totals.losses, shot, clear, output, distance)
            if part < whole and (lowest is None or part / whole < lowest[0]):
                lowest = part / whole, totals, photo, output
        if lowest and (len(self.worst) < WORST or lowest[0] < self.worst[-1].agreement):
            share, totals, photo, output = lowest
            picture = pictures.compared(shot.photo, clear, photo, output, self._classes())
            new = Worst(share, legible(shot.frame.name), totals, picture)
            self.worst = sorted([*self.worst, new], key=lambda one: one.agreement)[:WORST]

    def _count(
        self, losses: LossCount, shot: Shot, clear: ModelOutput, output: ModelOutput, distance: np.ndarray | None
    ) -> None:
        """Hold a detector's boxes against the true ones, or else against its own on the clear frame."""
        if not isinstance(clear, Detections) or not isinstance(output, Detections):
            return
        if self.truth:
            losses.add(self.truth.expected(shot.frame), self.truth.named(output.above(CONFIDENT)), distance)
        else:
            boxes, _, labels = clear.above(CONFIDENT)
            losses.add(Expected(boxes, labels), output.above(CONFIDENT), distance)

    def _classes(self) -> Classes:
        """The names of the model's classes. A function's are taken to be those of the labels."""
        if self.model_run:
            return self.model_run.config.classes
        return self.labels.classes if self.labels else ()

    def _perceive(self, photo: np.ndarray) -> ModelOutput:
        """The model's output. The first shows its kind, and so which labels apply."""
        output = self.perceive(photo)
        if self.kind is None:
            self.kind = kind_of(output)
            self.labels = self.labels or dataset_labels(self.session, self.footage, self.kind, self.model_run)
            if self.labels:
                self.clear = self.labels.accuracy()
                for totals in self.totals:
                    totals.accuracy = self.labels.accuracy()
        if kind_of(output) != self.kind:
            raise BenchError(f"The model gave {self.kind} for one frame and {kind_of(output)} for another.")
        return output
