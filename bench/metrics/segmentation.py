"""Intersection over union in percent, for the classes that the labels and the predictions share."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch.nn.functional import interpolate
from torchmetrics.functional.classification import multiclass_confusion_matrix

from bench.data.dataset import Frame
from bench.data.resize import resize_map
from bench.errors import BenchError
from bench.schema.base import Schema
from bench.schema.data import KITTI_CLASSES, Classes, positions, shared
from bench.schema.scoring import Protocol
from bench.scoring import Result, Scorer, Truth, options

COUNTS = ("tp", "fp", "fn")


class Rules(Schema):
    size: tuple[PositiveInt, PositiveInt] | None
    unscored: Literal["ignore", "count"]
    average: Literal["dataset", "image"]
    absent: Literal["skip", "zero"] = "skip"
    """What becomes of a class that is predicted but is in no label. Cityscapes' scripts give it an IoU of 0."""
    without: tuple[str, ...] = ()
    """Classes that are left out of the means."""


class Segmentation(Scorer):
    """The pixels of a class that only the labels have count against what is predicted there, as in the papers on
    SYNTHIA. A class that only the model has is a miss wherever it is predicted.
    """

    def __init__(self, protocols: Sequence[Protocol], truth: Truth) -> None:
        super().__init__(protocols, truth)
        self.rules = [options(Rules, protocol) for protocol in protocols]
        self.rows: list[list[dict[str, Any]]] = [[] for _ in protocols]
        self.predicted = truth.predicted_classes or truth.classes
        self.other = len(truth.classes)  # the confusion matrix's row and column for all else
        places = positions(self.predicted, truth.classes)
        self.as_true = torch.tensor([self.other if place is None else place for place in places])
        common = shared(truth.classes, self.predicted)
        self.scored = [tuple(name for name in common if not shared([name], rules.without)) for rules in self.rules]

    def add(self, frame: Frame, prediction: np.ndarray) -> None:
        check(frame, prediction, self.predicted)
        label, other = frame.fields["label"].read(), self.other

        @cache
        def confusion(size: tuple[int, int]) -> np.ndarray:
            true = torch.from_numpy(np.minimum(resize_map(label, size), other))
            predicted = self.as_true[classes(prediction, size, self.truth.device).long()]
            return multiclass_confusion_matrix(predicted, true, other + 1, validate_args=False).numpy()

        for rules, scored, rows in zip(self.rules, self.scored, self.rows, strict=True):
            matrix = confusion(rules.size or label.shape)[: other + (rules.unscored == "count")]
            hits = matrix.diagonal()[:other]
            counts = {"tp": hits, "fp": matrix.sum(0)[:other] - hits, "fn": matrix[:other].sum(1) - hits}
            row = {
                f"{kind}_{name}": int(counts[kind][self.truth.classes.index(name)])
                for kind in COUNTS
                for name in scored
            }
            metrics = summarise([row], rules, scored)
            rows.append({"frame": frame.name, "group": frame.group, **metrics, "pixels": int(matrix.sum()), **row})

    def results(self) -> list[Result]:
        results = []
        for rules, scored, rows in zip(self.rules, self.scored, self.rows, strict=True):
            metrics = summarise(rows, rules, scored)
            notes = {key: "absent from the ground truth" for key, value in metrics.items() if value is None}
            details = {"frames": len(rows), "scored_pixels": sum(row["pixels"] for row in rows), "classes": [*scored]}
            results.append(Result(metrics, rows, notes, details))
        return results


def check(frame: Frame, prediction: np.ndarray, names: Classes) -> None:
    if prediction.ndim == 3 and len(prediction) == len(names) and prediction.dtype.kind == "f":
        return
    if prediction.ndim != 2 or prediction.dtype.kind not in "iu":
        raise BenchError(
            f"The prediction for {frame.name} is {prediction.dtype} of shape {prediction.shape}. Give integer classes "
            f"of height x width, or float logits of {len(names)} x height x width."
        )
    if prediction.min() < 0 or prediction.max() >= len(names):
        raise BenchError(
            f"The prediction for {frame.name} has classes from {prediction.min()} to {prediction.max()}; they may be "
            f"Cityscapes ids, or hold an ignore label. Give every pixel one of 0 to {len(names) - 1}: "
            f"{', '.join(names)}."
        )


def classes(prediction: np.ndarray, size: tuple[int, int], device: str) -> torch.Tensor:
    """Classes or logits of any size to classes of this size."""
    if prediction.ndim == 2:
        return torch.tensor(resize_map(prediction.astype(np.uint8), size))
    logits = torch.from_numpy(prediction.astype(np.float32)).to(device)[None]
    # With the classes innermost, the argmax reads memory in order.
    return interpolate(logits.contiguous(memory_format=torch.channels_last), size, mode="bilinear")[0].argmax(0).cpu()


def summarise(rows: Sequence[dict[str, Any]], rules: Rules, names: Classes = KITTI_CLASSES) -> dict[str, float | None]:
    """The metrics from per-image counts. Both means are over a list of IoUs: one a class, or one a class and image."""
    ious: dict[str, list[float]] = {}
    for name in names:
        counts = np.array([[row[f"{kind}_{name}"] for kind in COUNTS] for row in rows])
        if rules.average == "image":
            ious[name] = [100 * tp / (tp + fp + fn) for tp, fp, fn in counts.tolist() if tp + fp + fn]
        else:
            tp, fp, fn = counts.sum(0).tolist()
            counted = tp + fp + fn if rules.absent == "zero" else tp + fn
            ious[name] = [100 * tp / (tp + fp + fn)] if counted else []
    overall = "miou_pooled" if rules.average == "image" else "miou"
    lists = {overall: [iou for values in ious.values() for iou in values]}
    lists |= {f"iou_{name}": values for name, values in ious.items()}
    return {key: fmean(values) if values else None for key, values in lists.items()}
