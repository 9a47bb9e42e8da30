"""Pairing a detector's confident boxes with those that it should have found."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torchvision.ops import box_area, box_iou

from bench.stress.perception import Detections

CONFIDENT, SAME_BOX = 0.5, 0.5  # a score and an IoU
UNPAIRED = -1


@dataclass
class Expected:
    """The boxes of one frame that should be found: the true ones, or else the clear frame's confident detections."""

    boxes: np.ndarray
    """N x 4: left, top, right and bottom, in pixels."""
    labels: np.ndarray
    crowds: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    """Regions in which an unpaired detection of the region's class is not false."""
    crowd_labels: np.ndarray = field(default_factory=lambda: np.zeros(0, str))


class Verdicts(NamedTuple):
    found: np.ndarray
    """For each expected box, whether a detection of its class is paired with it."""
    relabelled: np.ndarray
    """For each expected box, whether only a detection of another class is."""
    false: np.ndarray
    """For each detection, whether it stands for nothing."""


def judge(expected: Expected, detections: Detections) -> Verdicts:
    """Pair the boxes within each class, and then those that are left across classes. Detections go by falling score."""
    boxes = torch.from_numpy(detections.boxes)
    overlaps = box_iou(boxes, torch.from_numpy(expected.boxes)).nan_to_num().numpy()
    overlaps[(detections.boxes[:, None] == expected.boxes).all(2)] = (
        1  # a box without area has no IoU, even with itself
    )
    alike = detections.labels[:, None] == expected.labels
    pairs = _paired(overlaps * alike)
    found = np.isin(np.arange(len(expected.boxes)), pairs)

    corners = detections.boxes[:, None]
    sides = np.minimum(corners[..., 2:], expected.crowds[:, 2:]) - np.maximum(corners[..., :2], expected.crowds[:, :2])
    inside = sides.clip(min=0).prod(2) >= SAME_BOX * box_area(boxes).numpy().clip(min=1e-9)[:, None]
    excused = (inside & (detections.labels[:, None] == expected.crowd_labels)).any(1)
    spare = (pairs == UNPAIRED) & ~excused
    others = _paired(overlaps * (spare[:, None] & ~found & ~alike))
    return Verdicts(found, np.isin(np.arange(len(found)), others), spare & (others == UNPAIRED))


def _paired(overlaps: np.ndarray) -> np.ndarray:
    """Each row's column. As in COCO, each row in turn takes the free one that it overlaps most."""
    pairs = np.full(len(overlaps), UNPAIRED)
    for index, row in enumerate(overlaps):
        if row.max(initial=0) >= SAME_BOX:
            pairs[index] = row.argmax()
            overlaps[:, pairs[index]] = 0
    return pairs
