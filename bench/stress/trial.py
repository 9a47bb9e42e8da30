"""Running the model on the clear frames and on each translator's version of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from bench.apply.choice import Choice
from bench.apply.footage import Footage, Movie, Shot
from bench.apply.runner import Outcome, Runner
from bench.apply.threads import overlapped
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.schema.stress import Condition, Kind
from bench.stress import agreement, pictures
from bench.stress.accuracy import METRICS, Labels, Tally, dataset_labels
from bench.stress.perception import Perceive, Seen, kind_of
from bench.support.console import track

WORST = 6


@dataclass
class Share:
    part: int = 0
    whole: int = 0

    def add(self, part: int, whole: int) -> None:
        self.part, self.whole = self.part + part, self.whole + whole

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None


@dataclass
class Arm:
    """One translator at one strength."""

    choice: Choice
    strength: float
    accuracy: Tally | None = None
    agreement: Share = field(default_factory=Share)
    flicker: Share = field(default_factory=Share)


@dataclass
class Worst:
    agreement: float
    frame: str
    arm: Arm
    picture: Image.Image


class Trial:
    def __init__(
        self,
        session: Session,
        footage: Footage,
        perceive: Perceive,
        strengths: Sequence[tuple[Runner, Sequence[float]]],
        labels: Labels | None,
    ) -> None:
        self.session, self.footage, self.perceive = session, footage, perceive
        self.groups = [(runner, [Arm(runner.choice, one) for one in own]) for runner, own in strengths]
        self.arms = [arm for _, arms in self.groups for arm in arms]
        self.kind: Kind | None = None
        self.labels = labels
        self.clear: Tally | None = None
        self.worst: list[Worst] = []
        self.frames = 0

    def run(self, every: int) -> None:
        """Of a video, the model sees every `every`th frame."""
        for reel in self.footage.reels:
            moving = isinstance(reel, Movie)
            step = every if moving else 1
            left_out = reel.left_out if isinstance(reel, Movie) else set()
            outcomes = enumerate(zip(*(runner.run(reel) for runner, _ in self.groups), strict=True))
            # Flicker needs the frame that follows each one.
            tracked = track(outcomes, "Testing", len(reel))
            needed = ((index, row) for index, row in tracked if index % step < 2 and index not in left_out)
            last, before = None, list[np.ndarray]()
            for index, shot, versions in overlapped(self._versions, needed, 1):
                if index % step == 0:
                    self._judge(shot, versions)
                if moving and last == index - 1 and before[0].shape == shot.photo.shape:
                    for arm, old, new in zip(self.arms, before[1:], versions, strict=True):
                        arm.flicker.add(*agreement.flicker((before[0], shot.photo), (old, new)))
                last, before = index, [shot.photo, *versions]

    def conditions(self) -> Iterator[Condition]:
        clear = self.clear.metrics() if self.clear else {}
        for arm in self.arms:
            choice, accuracy = arm.choice, arm.accuracy.metrics() if arm.accuracy else {}
            retained = arm.agreement.value
            if self.kind and clear:
                before, after = clear[METRICS[self.kind][0]], accuracy[METRICS[self.kind][0]]
                retained = after / before if before and after is not None else None
            metres = choice.visibility_m if choice.depth and choice.depth.metric and arm.strength else None
            yield Condition(
                translator=choice.name,
                run=choice.entry.stages[-1] if choice.entry.data else None,
                depth=choice.depth.label if choice.depth else None,
                strength=arm.strength,
                visibility_m=metres and metres / arm.strength,
                accuracy=accuracy,
                agreement=arm.agreement.value,
                retained=retained,
                flicker=arm.flicker.value,
            )

    def _versions(self, numbered: tuple[int, Sequence[Outcome]]) -> tuple[int, Shot, list[np.ndarray]]:
        index, outcomes = numbered
        pairs = zip(outcomes, self.groups, strict=True)
        return index, outcomes[0].shot, [outcome.finish(arm.strength) for outcome, (_, arms) in pairs for arm in arms]

    def _judge(self, shot: Shot, versions: Sequence[np.ndarray]) -> None:
        clear = self._seen(shot.photo)
        if self.clear:
            self.clear.add(shot.frame, clear)
        self.frames += 1
        lowest: tuple[float, Arm, np.ndarray, Seen] | None = None
        for arm, photo in zip(self.arms, versions, strict=True):
            seen = self._seen(photo)
            part, whole = agreement.agreement(clear, seen)
            arm.agreement.add(part, whole)
            if arm.accuracy:
                arm.accuracy.add(shot.frame, seen)
            if part < whole and (lowest is None or part / whole < lowest[0]):
                lowest = part / whole, arm, photo, seen
        if lowest and (len(self.worst) < WORST or lowest[0] < self.worst[-1].agreement):
            share, arm, photo, seen = lowest
            new = Worst(share, shot.frame.name, arm, pictures.compared(shot.photo, clear, photo, seen))
            self.worst = sorted([*self.worst, new], key=lambda one: one.agreement)[:WORST]

    def _seen(self, photo: np.ndarray) -> Seen:
        """A user's function shows its kind, and so which labels apply, only by what it returns."""
        seen = self.perceive(photo)
        if self.kind is None:
            self.kind = kind_of(seen)
            self.labels = self.labels or dataset_labels(self.session.registry, self.footage, self.kind)
            if self.labels:
                self.clear = self.labels.tally()
                for arm in self.arms:
                    arm.accuracy = self.labels.tally()
        if kind_of(seen) != self.kind:
            raise BenchError(f"The model gave {self.kind} for one frame and {kind_of(seen)} for another.")
        return seen
