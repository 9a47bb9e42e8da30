"""A detector against true boxes: which of its labels is which class, and its mAP by COCO's rules."""

import numpy as np
import torch

from bench.data.dataset import Frame
from bench.errors import BenchError, some
from bench.schema.data import class_key
from bench.stress.accuracy import METRICS, Labels
from bench.stress.labels.boxes import SYNONYMS, BoxLabels, composed, id_text
from bench.stress.matching import Expected
from bench.stress.perception import Detections, ModelOutput
from bench.support.console import notice


class TrueBoxes:
    """The labels' boxes by class, and the class of each of a detector's labels, which are names or category ids."""

    def __init__(self, truth: BoxLabels) -> None:
        self.truth = truth
        names = {key: name for key, name in truth.categories.items() if not truth.dont_care(key)}
        self.by_name: dict[str, str] = {}
        self.by_id = {key: self.by_name.setdefault(class_key(name), name) for key, name in names.items()}
        self.classes = {name: number for number, name in enumerate(self.by_name.values())}
        self.detected: dict[str, str | None] = {}

    def labels(self) -> Labels:
        return Labels("COCO's rules", lambda: BoxAccuracy(self))

    def expected(self, frame: Frame) -> Expected:
        """A frame's boxes. A DontCare region is a crowd of every class."""
        boxes, crowds = [], []
        for box in self.truth.boxes[frame.name]:
            if self.truth.counts(box):
                boxes.append((box.corners, self.by_id[box.category]))
            else:
                names = self.classes if self.truth.dont_care(box.category) else [self.by_id[box.category]]
                crowds += [(box.corners, name) for name in names]
        return Expected(*_arrays(boxes), *_arrays(crowds))

    def named(self, detections: Detections) -> Detections:
        """The detections under the names of the labels' classes. One that has no class keeps its label."""
        names = [self._class_of(label) or label for label in detections.labels.tolist()]
        return detections._replace(labels=np.array(names, str))

    def _class_of(self, label: str) -> str | None:
        if label not in self.detected:
            key = class_key(composed(label))
            meant = {self.by_name.get(key), self.by_id.get(id_text(label))} - {None}
            if len(meant) > 1:
                raise BenchError(
                    f"The model's label '{label}' is the name of one category in {self.truth.path} and the id of "
                    "another. Give the categories names that are no ids."
                )
            self.detected[label] = meant.pop() if meant else self.by_name.get(SYNONYMS.get(key, key))
        return self.detected[label]

    def matches(self) -> dict[str, list[str]]:
        """Once all is counted: each class that has boxes, with the model's labels that stood for it.

        Labels without a class get a notice. If none has one, an mAP of 0 would say nothing of the model.
        """
        boxed = {box.category for boxes in self.truth.boxes.values() for box in boxes if self.truth.counts(box)}
        ids = [key for key in self.by_id if key in boxed]
        unmatched = sorted(f"'{label}'" for label, name in self.detected.items() if name is None)
        if unmatched and len(unmatched) == len(self.detected):
            listed = [f"'{self.by_id[key]}'" + (f" ({key})" if key != self.by_id[key] else "") for key in ids]
            raise BenchError(
                f"No label of the model is a category of {self.truth.path}: {some(unmatched)} against "
                f"{some(listed)}. Give the categories the model's names with --rename CLASS=NAME."
            )
        if unmatched:
            notice(f"Detections of {some(unmatched)} are left out, as {self.truth.path} has no such category.")
        names = [self.by_id[key] for key in ids]
        return {name: sorted(label for label, own in self.detected.items() if own == name) for name in names}


def _arrays(boxes: list[tuple[tuple[float, float, float, float], str]]) -> tuple[np.ndarray, np.ndarray]:
    """The boxes' corners, and their names."""
    corners = [own for own, _ in boxes]
    return np.array(corners, np.float32).reshape(-1, 4), np.array([name for _, name in boxes], str)


class BoxAccuracy:
    """The mAP of a detector's boxes under one condition."""

    def __init__(self, truth: TrueBoxes) -> None:
        from torchmetrics.detection import MeanAveragePrecision

        self.truth = truth
        # torchmetrics' own thresholds are float32, so a recall of exactly 0.6 would miss the level that it has reached.
        self.metric = MeanAveragePrecision(
            iou_thresholds=np.linspace(0.5, 0.95, 10).tolist(), rec_thresholds=np.linspace(0, 1, 101).tolist()
        )
        self.metric.warn_on_many_detections = False

    def add(self, frame: Frame, output: ModelOutput) -> None:
        if not isinstance(output, Detections):
            raise BenchError("--labels holds boxes, and this model is no detector. Leave it out.")
        named, expected = self.truth.named(output), self.truth.expected(frame)
        known = np.isin(named.labels, list(self.truth.classes))
        found = {
            "boxes": torch.from_numpy(named.boxes[known]),
            "scores": torch.from_numpy(named.scores[known]),
            "labels": self._numbers(named.labels[known]),
        }
        true = {
            "boxes": torch.from_numpy(np.vstack([expected.boxes, expected.crowds])),
            "labels": self._numbers(np.hstack([expected.labels, expected.crowd_labels])),
            "iscrowd": torch.tensor([0] * len(expected.boxes) + [1] * len(expected.crowds), dtype=torch.long),
        }
        self.metric.update([found], [true])

    def _numbers(self, names: np.ndarray) -> torch.Tensor:
        return torch.tensor([self.truth.classes[name] for name in names.tolist()], dtype=torch.long)

    def metrics(self) -> dict[str, float | None]:
        computed = self.metric.compute()
        return {name: value if (value := computed[name].item()) >= 0 else None for name in METRICS["detection"]}
