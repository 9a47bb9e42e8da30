"""What a stress test leaves in `results/stress/<id>/`: this record as `summary.json`, and the files that it names."""

from itertools import pairwise
from typing import Literal, get_args

from pydantic import Field

from bench.schema.base import Schema
from bench.schema.records import Record

ModelKind = Literal["depth", "segmentation", "detection"]
Grouping = Literal["all", "class", "size", "distance"]
Bound = Literal["thinner", "denser"]
SIZES = ("small", "medium", "large")
METRES = (10, 20, 40, 80)
DISTANCES = (*(f"{near} to {far} m" for near, far in pairwise((0, *METRES))), f"{METRES[-1]} m or more")


class Loss(Schema):
    """What a detector made of one group of boxes: the true ones, or without labels the clear frames' detections."""

    by: Grouping
    group: str
    boxes: int
    recall: float | None
    missed: int
    relabelled: int
    """Found under another class."""
    false: int
    """Detections in this group that stand for no box."""

    def order(self) -> tuple[int, int, str]:
        """Sorts classes by their number of boxes, and sizes and distances from the least."""
        steps = (*SIZES, *DISTANCES)
        place = steps.index(self.group) if self.by != "class" and self.group in steps else -self.boxes
        return get_args(Grouping).index(self.by), place, self.group


class Halving(Schema):
    """The fog at which a group's recall is half the clear frames'."""

    translator: str
    by: Grouping
    group: str
    bound: Bound | None
    """Set if that lies outside the tested range. The strength and visibility are then the range's nearer end."""
    strength: float
    visibility_m: float | None


class Condition(Schema):
    """The result of one translator at one strength."""

    translator: str
    run: str | None
    depth: str | None
    strength: float
    visibility_m: float | None
    accuracy: dict[str, float | None]
    """Against the labels. Empty without them."""
    agreement: float | None
    """With the model's own output on the clear frames. None if it found nothing in either."""
    retained: float | None
    """The main accuracy as a share of the clear frames', or else the agreement."""
    flicker: float | None
    """In 8-bit levels a frame. None for pictures."""
    losses: list[Loss] = Field(default_factory=list)
    """For a detector."""


class WorstFrame(Schema):
    frame: str
    translator: str
    strength: float
    visibility_m: float | None = None
    agreement: float
    picture: str


class Stress(Record):
    id: str
    input: str
    model: str
    kind: ModelKind
    frames: int
    measure: Literal["accuracy", "agreement"]
    main: str | None
    """The accuracy metric behind `retained`."""
    protocol: str | None
    clear: dict[str, float | None]
    """The accuracy on the clear frames."""
    conditions: list[Condition]
    worst: list[WorstFrame]
    plot: str = "plot.png"
    classes: dict[str, list[str]] = Field(default_factory=dict)
    """Each class that has true boxes, with the detector's labels that stood for it."""
    clear_losses: list[Loss] = Field(default_factory=list)
    halvings: list[Halving] = Field(default_factory=list)
    distances: str | None = None
    """The source of depth that gave the boxes' distances."""
    recall_plot: str | None = None
