"""A stress test's record as a title, a table and notes."""

import io

from rich.console import Console
from rich.table import Column, Table

from bench.schema.stress import ModelKind, Stress

AGREEMENTS: dict[ModelKind, str] = {
    "depth": "the share of pixels whose depth is within a factor of 1.25 of the clear frame's",
    "segmentation": "the share of pixels that keep the clear frame's class",
    "detection": "the F1 score of the confident boxes against the clear frame's (same class, IoU 0.5)",
}
HEADINGS = {"abs_rel": "Abs Rel", "d1": "d < 1.25", "miou": "mIoU", "map": "mAP", "map_50": "mAP 50"}
UNLIMITED_WIDTH = 10_000


def title(test: Stress) -> str:
    return f"{test.model} on {test.input}, {test.frames:,} {'frame' if test.frames == 1 else 'frames'}"


def notes(test: Stress) -> list[str]:
    """What the table's figures mean."""
    lines = [f"Agreement with the clear frames is {AGREEMENTS[test.kind]}. It is not accuracy."]
    if test.main:
        lines.append(f"Accuracy is by {test.protocol}. Retained is {HEADINGS[test.main]} over the clear frames'.")
    if any(condition.flicker is not None for condition in test.conditions):
        lines.append("Flicker is the change between frames that is added to still pixels, in 8-bit levels.")
    return lines


def table(test: Stress) -> list[list[str]]:
    """The headings, then a row for each condition. Columns without a value are left out."""
    metrics = [HEADINGS[name] for name in test.clear]
    rows = [["translator", "strength", "visibility (m)", *metrics, "retained", "agreement", "flicker"]]
    if test.clear:
        rows.append(["(clear frames)", "", "", *map(_cell, test.clear.values()), "", "", ""])
    rows += [
        [
            condition.translator,
            f"{condition.strength:g}",
            _cell(condition.visibility_m, 0),
            *map(_cell, condition.accuracy.values()),
            _cell(condition.retained if test.main else None),
            _cell(condition.agreement) or "n/a",
            _cell(condition.flicker),
        ]
        for condition in test.conditions
    ]
    filled = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    return [[row[column] for column in filled] for row in rows]


def text(test: Stress) -> str:
    """The title and the table for a terminal."""
    (first, *others), *rows = table(test)
    grid = Table(first, *(Column(heading, justify="right") for heading in others), box=None, pad_edge=False)
    for row in rows:
        grid.add_row(*row)
    printed = io.StringIO()
    Console(file=printed, width=UNLIMITED_WIDTH, color_system=None, markup=False, emoji=False).print(grid)
    return "\n".join([title(test), *(line.rstrip() for line in printed.getvalue().splitlines())])


def _cell(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:.{digits}f}"
