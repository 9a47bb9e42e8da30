"""What a stress test leaves in `results/stress/<id>/`: this record as `summary.json`, and the files that it names."""

from typing import Literal

from bench.schema.base import Schema
from bench.schema.records import Record

ModelKind = Literal["depth", "segmentation", "detection"]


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


class WorstFrame(Schema):
    frame: str
    translator: str
    strength: float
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
