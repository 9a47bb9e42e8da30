"""Which boxes a detector loses, by class, size and distance, and the fog at which its recall halves."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import numpy as np

from bench.schema.stress import DISTANCES, METRES, SIZES, Bound, Condition, Grouping, Halving, Loss
from bench.stress.matching import Expected, judge
from bench.stress.perception import Detections

AREAS = (32**2, 96**2)  # in pixels, between COCO's sizes


class LossCount:
    """What became of the expected boxes under one condition, added up frame by frame."""

    def __init__(self, classes: Collection[str] | None) -> None:
        """Only a detection of one of `classes` can be false, since nothing is known of others. None stands for all."""
        self.classes = classes
        self.counts: dict[tuple[Grouping, str], Counter[str]] = defaultdict(Counter)

    def add(self, expected: Expected, confident: Detections, distance: np.ndarray | None) -> None:
        verdicts = judge(expected, confident)
        fates = np.select([verdicts.found, verdicts.relabelled], ["found", "relabelled"], "missed")
        counted = list(zip(expected.boxes, expected.labels.tolist(), fates.tolist(), strict=True))
        false = zip(confident.boxes[verdicts.false], confident.labels[verdicts.false].tolist(), strict=True)
        counted += [(box, label, "false") for box, label in false if self.classes is None or label in self.classes]
        for box, label, fate in counted:
            for group in _groups(box, label, distance):
                self.counts[group][fate] += 1

    def losses(self) -> list[Loss]:
        """All boxes, then each class by its number of boxes, each size and each distance."""
        losses = [
            _loss(by, group, self.counts[by, group]) for by, group in dict.fromkeys([("all", "all"), *self.counts])
        ]
        return sorted(losses, key=Loss.order)


def _loss(by: Grouping, group: str, counts: Counter[str]) -> Loss:
    boxes = counts.total() - counts["false"]
    fates = {fate: counts[fate] for fate in ("missed", "relabelled", "false")}
    return Loss(by=by, group=group, boxes=boxes, recall=counts["found"] / boxes if boxes else None, **fates)


def _groups(box: np.ndarray, label: str, distance: np.ndarray | None) -> Iterator[tuple[Grouping, str]]:
    yield "all", "all"
    yield "class", label
    yield "size", SIZES[bisect_right(AREAS, (box[2:] - box[:2]).prod())]
    if distance is not None:
        yield "distance", DISTANCES[bisect_right(METRES, distance_of(box, distance))]


def distance_of(box: np.ndarray, distance: np.ndarray) -> float:
    """The median over the middle half of the box's width and height, since its rim shows what is behind the object."""
    limits = np.array(distance.shape[::-1])
    start, end = box[:2].clip(0, limits), box[2:].clip(0, limits)
    left, top = np.minimum(start + (end - start) / 4, limits - 1).astype(int)
    right, bottom = np.ceil(end - (end - start) / 4).astype(int)
    return float(np.median(distance[top : max(bottom, top + 1), left : max(right, left + 1)]))


def halvings(clear: Sequence[Loss], conditions: Sequence[Condition]) -> Iterator[Halving]:
    """For one translator's conditions: where the recall of all boxes, and of each class, is half the clear frames'."""
    tested = sorted((one for one in conditions if one.strength), key=lambda one: one.strength)
    recalls = [{(loss.by, loss.group): loss.recall or 0 for loss in one.losses} for one in tested]
    for loss in clear:
        if tested and loss.recall and loss.by in ("all", "class"):
            excess = [own[loss.by, loss.group] - loss.recall / 2 for own in recalls]
            bound, strength = _crossing([one.strength for one in tested], excess)
            first = tested[0]
            yield Halving(
                translator=first.translator,
                by=loss.by,
                group=loss.group,
                bound=bound,
                strength=strength,
                visibility_m=first.visibility_m and round(first.visibility_m * first.strength / strength, 6),
            )


def _crossing(strengths: Sequence[float], excess: Sequence[float]) -> tuple[Bound | None, float]:
    """The first strength at which the excess is 0, linear in the strength's logarithm; or the end that it lies past."""
    if excess[0] <= 0:
        return "thinner", strengths[0]
    for (weaker, above), (stronger, below) in pairwise(zip(strengths, excess, strict=True)):
        if below <= 0:
            return None, weaker * math.pow(stronger / weaker, above / (above - below))
    return "denser", strengths[-1]
