"""A detector's mAP against true boxes, by COCO's rules."""

import torch

from bench.data.dataset import Frame
from bench.errors import BenchError, some
from bench.schema.data import class_key
from bench.stress.accuracy import METRICS, Labels
from bench.stress.coco import BoxLabels, composed, id_text
from bench.stress.perception import Detections, ModelOutput
from bench.support.console import notice

UNMATCHED = -1


def box_labels(truth: BoxLabels) -> Labels:
    matcher = ClassMatcher(truth)
    return Labels("COCO's rules", lambda: BoxAccuracy(truth, matcher), conclude=matcher.conclude)


class ClassMatcher:
    """Numbers the file's classes, and finds among them a detector's labels, which are names or category ids."""

    def __init__(self, truth: BoxLabels) -> None:
        self.truth = truth
        keys = dict.fromkeys(map(class_key, truth.categories.values()))
        self.by_name = {key: number for number, key in enumerate(keys)}
        self.by_id = {key: self.by_name[class_key(name)] for key, name in truth.categories.items()}
        self.detected: dict[str, int] = {}

    def number(self, label: str) -> int:
        """The class that a label stands for, or UNMATCHED."""
        if label not in self.detected:
            meant = {self.by_name.get(class_key(composed(label))), self.by_id.get(id_text(label))}
            numbers = [number for number in meant if number is not None]
            if len(numbers) > 1:
                raise BenchError(
                    f"The model's label '{label}' is the name of one category in {self.truth.path} and the id of "
                    "another. Give the categories names that are no ids."
                )
            self.detected[label] = numbers[0] if numbers else UNMATCHED
        return self.detected[label]

    def conclude(self) -> None:
        """Name the labels that match no category. If none matches, an mAP of 0 would say nothing of the model."""
        unmatched = sorted(f"'{label}'" for label, number in self.detected.items() if number == UNMATCHED)
        if not unmatched:
            return
        boxed = dict.fromkeys(box.category_id for boxes in self.truth.boxes.values() for box in boxes)
        found = set(self.detected.values())
        missed = [f"'{self.truth.categories[key]}' ({key})" for key in boxed if self.by_id[key] not in found]
        if len(unmatched) == len(self.detected):
            raise BenchError(
                f"No label of the model is a category of {self.truth.path}: {some(unmatched)} against "
                f"{some(missed)}. Give the categories the model's names or ids."
            )
        never = f" These categories have boxes and were never detected, so they score 0: {some(missed)}."
        notice(
            f"Detections of {some(unmatched)} are left out, as {self.truth.path} has no such category."
            + (never if missed else "")
        )


class BoxAccuracy:
    """The mAP of a detector's boxes under one condition."""

    def __init__(self, truth: BoxLabels, matcher: ClassMatcher) -> None:
        from torchmetrics.detection import MeanAveragePrecision

        self.truth, self.matcher = truth, matcher
        self.metric = MeanAveragePrecision(box_format="xywh")
        self.metric.warn_on_many_detections = False

    def add(self, frame: Frame, output: ModelOutput) -> None:
        if not isinstance(output, Detections):
            raise BenchError("--labels holds boxes, and this model is no detector. Leave it out.")
        labels = torch.tensor([self.matcher.number(label) for label in output.labels.tolist()], dtype=torch.long)
        corners = torch.from_numpy(output.boxes)
        found = {
            "boxes": torch.cat([corners[:, :2], corners[:, 2:] - corners[:, :2]], 1),
            "scores": torch.from_numpy(output.scores),
            "labels": labels,
        }
        boxes = self.truth.boxes[frame.name]
        true = {
            "boxes": torch.tensor([box.bbox for box in boxes]).reshape(-1, 4),
            "labels": torch.tensor([self.matcher.by_id[box.category_id] for box in boxes], dtype=torch.long),
            "iscrowd": torch.tensor([bool(box.iscrowd) for box in boxes], dtype=torch.long),
        }
        self.metric.update([{key: value[labels != UNMATCHED] for key, value in found.items()}], [true])

    def metrics(self) -> dict[str, float | None]:
        computed = self.metric.compute()
        return {name: value if (value := computed[name].item()) >= 0 else None for name in METRICS["detection"]}
