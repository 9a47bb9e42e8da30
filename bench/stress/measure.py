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
from bench.schema.data import Classes
from bench.schema.stress import Condition, ModelKind
from bench.stress import agreement, pictures
from bench.stress.accuracy import METRICS, Accuracy, Labels, dataset_labels
from bench.stress.perception import ModelOutput, Perceive, kind_of
from bench.support.console import legible, track

WORST = 6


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
    accuracy: Accuracy | None = None
    agreement: Share = field(default_factory=Share)
    flicker: Share = field(default_factory=Share)


@dataclass
class Worst:
    """A frame under the condition that agrees least with it."""

    agreement: float
    frame: str
    totals: Totals
    picture: Image.Image


class StressTest:
    """Measures a model under every condition, in one pass over the footage. `run` is the model's, if it is one."""

    def __init__(
        self,
        session: Session,
        footage: Footage,
        perceive: Perceive,
        run: Choice | None,
        strengths: Sequence[tuple[Runner, Sequence[float]]],
        labels: Labels | None,
    ) -> None:
        self.session, self.footage, self.perceive, self.model_run = session, footage, perceive, run
        self.groups = [(runner, [Totals(runner.choice, one) for one in own]) for runner, own in strengths]
        self.totals = [totals for _, group in self.groups for totals in group]
        self.kind: ModelKind | None = None
        self.labels = labels
        self.clear: Accuracy | None = None
        self.worst: list[Worst] = []
        self.frames = 0

    def measure(self, every: int) -> None:
        """Run the model on every picture, and on every `every`th frame of a video."""
        for sequence in self.footage.sequences:
            moving = isinstance(sequence, Movie)
            step = every if moving else 1
            left_out = sequence.left_out if isinstance(sequence, Movie) else set()
            outcomes = enumerate(zip(*(runner.run(sequence) for runner, _ in self.groups), strict=True))
            # Flicker needs the frame that follows each one.
            tracked = track(outcomes, "Testing", len(sequence))
            needed = ((index, row) for index, row in tracked if index % step < 2 and index not in left_out)
            last, before = None, list[np.ndarray]()
            for index, shot, versions in overlapped(self._versions, needed, 1):
                if index % step == 0:
                    self._judge(shot, versions)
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
            metres = choice.visibility_m if choice.depth and choice.depth.metric and totals.strength else None
            yield Condition(
                translator=choice.name,
                run=choice.entry.stages[-1] if choice.entry.data else None,
                depth=choice.depth.label if choice.depth else None,
                strength=totals.strength,
                visibility_m=metres and metres / totals.strength,
                accuracy=accuracy,
                agreement=totals.agreement.value,
                retained=retained,
                flicker=totals.flicker.value,
            )

    def _versions(self, numbered: tuple[int, Sequence[Outcome]]) -> tuple[int, Shot, list[np.ndarray]]:
        index, outcomes = numbered
        pairs = zip(outcomes, self.groups, strict=True)
        return (
            index,
            outcomes[0].shot,
            [outcome.finish(totals.strength) for outcome, (_, group) in pairs for totals in group],
        )

    def _judge(self, shot: Shot, versions: Sequence[np.ndarray]) -> None:
        clear = self._perceive(shot.photo)
        if self.clear:
            self.clear.add(shot.frame, clear)
        self.frames += 1
        lowest: tuple[float, Totals, np.ndarray, ModelOutput] | None = None
        for totals, photo in zip(self.totals, versions, strict=True):
            output = self._perceive(photo)
            part, whole = agreement.agreement(clear, output)
            totals.agreement.add(part, whole)
            if totals.accuracy:
                totals.accuracy.add(shot.frame, output)
            if part < whole and (lowest is None or part / whole < lowest[0]):
                lowest = part / whole, totals, photo, output
        if lowest and (len(self.worst) < WORST or lowest[0] < self.worst[-1].agreement):
            share, totals, photo, output = lowest
            picture = pictures.compared(shot.photo, clear, photo, output, self._classes())
            new = Worst(share, legible(shot.frame.name), totals, picture)
            self.worst = sorted([*self.worst, new], key=lambda one: one.agreement)[:WORST]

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
