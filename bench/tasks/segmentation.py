"""Semantic segmentation into the stage's classes."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.api import Setup, View
from bench.data.dataset import IGNORE
from bench.errors import unknown
from bench.schema.data import positions
from bench.support.console import notice_once
from bench.tasks.depth import masked_mean
from bench.tasks.network import TaskNetwork

OBJECTS = (
    "traffic_light", "traffic_sign", "person", "rider", "car", "van", "truck", "bus", "train", "motorcycle", "bicycle",
)  # fmt: skip


def object_classes(setup: Setup, objects: str) -> list[int]:
    """The label values of the classes named as in `car+bus`. `auto` takes those of OBJECTS that the stage has."""
    names = OBJECTS if objects == "auto" else objects.split("+")
    places = positions(names, setup.classes)
    if objects != "auto" and None in places:
        raise unknown("class in objects", names[places.index(None)], setup.classes)
    found = sorted({place for place in places if place is not None})
    if not found and setup.fresh:
        notice_once(
            "None of the classes is a known object, such as car or person, so the loss on objects is left out. "
            "Name yours with --set objects=NAME+NAME."
        )
    return found


def cross_entropy(logits: Tensor, label: Tensor, weight: Tensor | float = 1) -> Tensor:
    """The mean over the labelled pixels of each one's cross-entropy times its weight, and 0 if there are none."""
    errors = F.cross_entropy(logits, label, ignore_index=IGNORE, reduction="none")
    return masked_mean(weight * errors, label != IGNORE)


class SegmentationNetwork(TaskNetwork):
    """Predicts logits. `tanh_logits` squashes them as DACL's code does, which keeps every probability far below 1."""

    def __init__(self, setup: Setup, *, tanh_logits: bool, **network: Any) -> None:
        super().__init__(setup, len(setup.classes), **network)
        self.tanh_logits = tanh_logits

    def decode(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [output.tanh() if self.tanh_logits else output for output in super().decode(maps)]

    def loss(self, outputs: Sequence[Tensor], view: View) -> Tensor:
        terms = []
        for output in outputs:
            stride = view["label"].shape[-1] // output.shape[-1]
            terms.append(cross_entropy(output, view["label"][:, ::stride, ::stride]))
        return torch.stack(terms).sum()
