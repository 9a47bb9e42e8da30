"""What a stress test leaves in `results/stress/<id>/`: this record as `summary.json`, and the files that it names."""

from typing import Literal

from bench.schema.base import Model
from bench.schema.records import Record

Kind = Literal["depth", "segmentation", "detection"]

AGREEMENTS: dict[Kind, str] = {
    "depth": "the share of pixels whose depth is within a factor of 1.25 of the clear frame's",
    "segmentation": "the share of pixels that keep the clear frame's class",
    "detection": "the F1 score of the confident boxes against the clear frame's (same class, IoU 0.5)",
}
LABELS = {"abs_rel": "Abs Rel", "d1": "d < 1.25", "miou": "mIoU", "map": "mAP", "map_50": "mAP 50"}


class Condition(Model):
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


class WorstFrame(Model):
    frame: str
    translator: str
    strength: float
    agreement: float
    picture: str


class Stress(Record):
    id: str
    input: str
    model: str
    kind: Kind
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

    @property
    def title(self) -> str:
        return f"{self.model} on {self.input}, {self.frames:,} frame{'s' * (self.frames != 1)}"

    @property
    def notes(self) -> list[str]:
        notes = [f"Agreement with the clear frames is {AGREEMENTS[self.kind]}. It is not accuracy."]
        if self.main:
            notes.append(f"Accuracy is by {self.protocol}. Retained is {LABELS[self.main]} over the clear frames'.")
        if any(condition.flicker is not None for condition in self.conditions):
            notes.append("Flicker is the change between frames that is added to still pixels, in 8-bit levels.")
        return notes

    def table(self) -> list[list[str]]:
        """The headings, then a row for each condition. Columns without a value are left out."""

        def cell(value: float | None, digits: int = 3) -> str:
            return "" if value is None else f"{value:.{digits}f}"

        rows = [
            [
                "translator",
                "strength",
                "visibility (m)",
                *map(LABELS.__getitem__, self.clear),
                "retained",
                "agreement",
                "flicker",
            ]
        ]
        if self.clear:
            rows.append(["(clear frames)", "", "", *map(cell, self.clear.values()), "", "", ""])
        rows += [
            [
                one.translator,
                f"{one.strength:g}",
                cell(one.visibility_m, 0),
                *map(cell, one.accuracy.values()),
                cell(one.retained if self.main else None),
                cell(one.agreement) or "n/a",
                cell(one.flicker),
            ]
            for one in self.conditions
        ]
        return [
            list(row) for row in zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True)
        ]
