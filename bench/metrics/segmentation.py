"""Intersection over union for the 12 classes, in percent."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch.nn.functional import interpolate
from torchmetrics.functional.classification import multiclass_confusion_matrix

from bench.data.dataset import CLASSES, Frame
from bench.data.resize import resize_map
from bench.errors import BenchError
from bench.schema.base import Model
from bench.schema.scoring import Protocol
from bench.scoring import Result, Scorer, Truth, options

OTHER = len(CLASSES)  # the confusion matrix's row for pixels of no scored class
COUNTS = ("tp", "fp", "fn")


class Rules(Model):
    size: tuple[PositiveInt, PositiveInt] | None
    unscored: Literal["ignore", "count"]
    average: Literal["dataset", "image"]


class Segmentation(Scorer):
    def __init__(self, protocols: Sequence[Protocol], truth: Truth) -> None:
        super().__init__(protocols, truth)
        self.rules = [options(Rules, protocol) for protocol in protocols]
        self.rows: list[list[dict[str, Any]]] = [[] for _ in protocols]

    def add(self, frame: Frame, prediction: np.ndarray) -> None:
        check(frame, prediction)
        label = frame.fields["label"].read()

        @cache
        def confusion(size: tuple[int, int]) -> np.ndarray:
            true = torch.from_numpy(np.minimum(resize_map(label, size), OTHER))
            predicted = classes(prediction, size, self.truth.device)
            return multiclass_confusion_matrix(predicted, true, OTHER + 1, validate_args=False).numpy()

        for rules, rows in zip(self.rules, self.rows, strict=True):
            matrix = confusion(rules.size or label.shape)[: OTHER + (rules.unscored == "count"), :OTHER]
            hits = matrix.diagonal()
            counts = zip(COUNTS, (hits, matrix.sum(0) - hits, matrix[:OTHER].sum(1) - hits), strict=True)
            row = {f"{kind}_{name}": int(values[i]) for kind, values in counts for i, name in enumerate(CLASSES)}
            metrics = summarise([row], rules)
            rows.append({"frame": frame.name, "group": frame.group, **metrics, "pixels": int(matrix.sum()), **row})

    def results(self) -> list[Result]:
        results = []
        for rules, rows in zip(self.rules, self.rows, strict=True):
            metrics = summarise(rows, rules)
            notes = {key: "absent from the ground truth" for key, value in metrics.items() if value is None}
            details = {"frames": len(rows), "scored_pixels": sum(row["pixels"] for row in rows)}
            results.append(Result(metrics, rows, notes, details))
        return results


def check(frame: Frame, prediction: np.ndarray) -> None:
    if prediction.ndim == 3 and len(prediction) == len(CLASSES) and prediction.dtype.kind == "f":
        return
    if prediction.ndim != 2 or prediction.dtype.kind not in "iu":
        raise BenchError(
            f"The prediction for {frame.name} is {prediction.dtype} of shape {prediction.shape}. Give integer classes "
            f"of height x width, or float logits of {len(CLASSES)} x height x width."
        )
    if prediction.min() < 0 or prediction.max() >= len(CLASSES):
        raise BenchError(
            f"The prediction for {frame.name} has classes from {prediction.min()} to {prediction.max()}; they may be "
            f"Cityscapes ids, or hold an ignore label. Give every pixel one of 0 to {OTHER - 1}: {', '.join(CLASSES)}."
        )


def classes(prediction: np.ndarray, size: tuple[int, int], device: str) -> torch.Tensor:
    """Classes or logits of any size to classes of this size."""
    if prediction.ndim == 2:
        return torch.tensor(resize_map(prediction.astype(np.uint8), size))
    logits = torch.from_numpy(prediction.astype(np.float32)).to(device)[None]
    # With the classes innermost, the argmax reads memory in order.
    return interpolate(logits.contiguous(memory_format=torch.channels_last), size, mode="bilinear")[0].argmax(0).cpu()


def summarise(rows: Sequence[dict[str, Any]], rules: Rules) -> dict[str, float | None]:
    """The metrics from per-image counts. Both means are over a list of IoUs: one a class, or one a class and image."""
    ious: dict[str, list[float]] = {}
    for name in CLASSES:
        counts = np.array([[row[f"{kind}_{name}"] for kind in COUNTS] for row in rows])
        if rules.average == "image":
            ious[name] = [100 * tp / (tp + fp + fn) for tp, fp, fn in counts.tolist() if tp + fp + fn]
        else:
            tp, fp, fn = counts.sum(0).tolist()
            ious[name] = [100 * tp / (tp + fp + fn)] if tp + fn else []
    overall = "miou_pooled" if rules.average == "image" else "miou"
    lists = {overall: [iou for values in ious.values() for iou in values]}
    lists |= {f"iou_{name}": values for name, values in ious.items()}
    return {key: fmean(values) if values else None for key, values in lists.items()}
