"""A stress test's record as a title, tables and notes."""

import io
from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table

from bench.errors import some
from bench.schema.data import class_key
from bench.schema.stress import Condition, Halving, Loss, ModelKind, Stress, WorstFrame

AGREEMENTS: dict[ModelKind, str] = {
    "depth": "the share of pixels whose depth is within a factor of 1.25 of the clear frame's",
    "segmentation": "the share of pixels that keep the clear frame's class",
    "detection": "the F1 score of the confident boxes against the clear frame's (same class, IoU 0.5)",
}
HEADINGS = {"abs_rel": "Abs Rel", "d1": "d < 1.25", "miou": "mIoU", "map": "mAP", "map_50": "mAP 50"}
UNLIMITED_WIDTH = 10_000
LOSS_CAPTION = "recall (missed/relabelled/false)"


def title(test: Stress) -> str:
    return f"{test.model} on {test.input}, {test.frames:,} {'frame' if test.frames == 1 else 'frames'}"


def series(test: Stress) -> dict[str, list[Condition]]:
    """Each translator's conditions, without the control, which is the first."""
    names = dict.fromkeys(one.translator for one in test.conditions[1:])
    return {name: [one for one in test.conditions if one.translator == name] for name in names}


def fog(one: Condition | WorstFrame) -> str:
    """How dense the fog is: in metres, if those are known."""
    return f"{_metres(one.visibility_m)} m" if one.visibility_m else f"strength {one.strength:g}"


def notes(test: Stress) -> list[str]:
    """What the table's figures mean."""
    lines = [f"Agreement with the clear frames is {AGREEMENTS[test.kind]}. It is not accuracy."]
    if test.main:
        lines.append(f"Accuracy is by {test.protocol}. Retained is {HEADINGS[test.main]} over the clear frames'.")
    if any(condition.flicker is not None for condition in test.conditions):
        lines.append("Flicker is the change between frames that is added to still pixels, in 8-bit levels.")
    return lines + _class_notes(test.classes) + _loss_notes(test)


def _class_notes(classes: dict[str, list[str]]) -> list[str]:
    """Which of the labels' classes the model's own stood for."""
    matched = []
    for name, labels in classes.items():
        others = [f"'{label}'" for label in labels if class_key(label) != class_key(name)]
        if labels:
            matched.append(f"'{name}'" + (f" (the model's {' and '.join(others)})" if others else ""))
    lines = [f"Classes that the model detects: {some(matched, 20)}."] if matched else []
    if never := [f"'{name}'" for name, labels in classes.items() if not labels]:
        lines.append(
            f"These classes have boxes and were never detected, so they score 0: {some(never, 20)}. "
            "--rename CLASS=NAME gives one the model's name, and --rename CLASS=DontCare leaves it out."
        )
    return lines


def _loss_notes(test: Stress) -> list[str]:
    if not test.clear_losses:
        return []
    boxes = "the true boxes" if test.main else "the model's own boxes on the clear frames"
    lines = [
        f"Recall is of {boxes}, at a score and an IoU of 0.5. A relabelled box is found under another class, and a "
        "false one stands for no box. Small is under 32 x 32 pixels, and large from 96 x 96.",
        f"A box's distance is the median over its middle, by depth from {test.distances}."
        if test.distances
        else "There are no distances, as no translator here has depth in metres.",
    ]
    if test.halvings:
        lines.append("Where recall is half the clear frames' is interpolated between the tested conditions.")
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
            _metres(condition.visibility_m),
            *map(_cell, condition.accuracy.values()),
            _cell(condition.retained if test.main else None),
            _cell(condition.agreement) or "n/a",
            _cell(condition.flicker),
        ]
        for condition in test.conditions
    ]
    return _filled(rows)


def _filled(rows: list[list[str]]) -> list[list[str]]:
    """The columns that have a value below their heading."""
    filled = [column for column in range(len(rows[0])) if any(row[column] for row in rows[1:])]
    return [[row[column] for column in filled] for row in rows]


def loss_tables(test: Stress) -> dict[str, list[list[str]]]:
    """By caption, a table for each translator: a row for each group of boxes, and a column for each condition."""
    if not test.clear_losses:
        return {}
    tables = {f"{name}: {LOSS_CAPTION}": _loss_table(test, own) for name, own in series(test).items()}
    return tables or {f"The clear frames: {LOSS_CAPTION}": _loss_table(test, [])}


def _loss_table(test: Stress, conditions: Sequence[Condition]) -> list[list[str]]:
    results = [test.clear_losses, *(one.losses for one in conditions)]
    columns = [{(loss.by, loss.group): loss for loss in losses} for losses in results]
    groups = {key: loss for column in columns for key, loss in column.items()}
    translators = {one.translator for one in conditions}
    halved = {(one.by, one.group): _halving(one) for one in test.halvings if one.translator in translators}
    rows = [["by", "group", "boxes", "recall halves at", "clear", *map(fog, conditions)]]
    for key, loss in sorted(groups.items(), key=lambda item: item[1].order()):
        cells = [_loss_cell(column.get(key)) for column in columns]
        rows.append([loss.by, "" if loss.by == "all" else loss.group, f"{loss.boxes:,}", halved.get(key, ""), *cells])
    return _filled(rows)


def _loss_cell(loss: Loss | None) -> str:
    """A group without boxes is missing from a condition in which it has no false detection either."""
    if loss is None:
        return "n/a (0/0/0)"
    return f"{_cell(loss.recall, 2) or 'n/a'} ({loss.missed}/{loss.relabelled}/{loss.false})"


def _halving(one: Halving) -> str:
    if one.visibility_m:
        metres = _metres(one.visibility_m if one.bound else round(one.visibility_m))
        return {None: f"{metres} m", "thinner": f"{metres} m or more", "denser": f"not down to {metres} m"}[one.bound]
    strength = f"strength {one.strength:.3g}"
    return {None: strength, "thinner": f"{strength} or less", "denser": f"not up to {strength}"}[one.bound]


def loss_rows(test: Stress) -> list[list[object]]:
    """For a spreadsheet: the headings, then a row for each group of boxes under each condition."""
    rows: list[list[object]] = [["translator", "strength", "visibility_m", *Loss.model_fields]]
    rows += [["(clear frames)", None, None, *dict(loss).values()] for loss in test.clear_losses]
    for one in test.conditions:
        rows += [[one.translator, one.strength, one.visibility_m, *dict(loss).values()] for loss in one.losses]
    return rows


def halving_rows(test: Stress) -> list[list[object]]:
    return [[*Halving.model_fields], *([*dict(one).values()] for one in test.halvings)]


def text(test: Stress) -> str:
    """The title and the tables for a terminal."""
    losses = [f"{caption}\n{_aligned(rows, 2)}" for caption, rows in loss_tables(test).items()]
    return "\n\n".join([f"{title(test)}\n{_aligned(table(test), 1)}", *losses])


def _aligned(rows: list[list[str]], names: int) -> str:
    """The rows in columns, of which the first `names` hold text."""
    columns = [Column(heading, justify="left" if index < names else "right") for index, heading in enumerate(rows[0])]
    grid = Table(*columns, box=None, pad_edge=False)
    for row in rows[1:]:
        grid.add_row(*row)
    printed = io.StringIO()
    Console(file=printed, width=UNLIMITED_WIDTH, color_system=None, markup=False, emoji=False).print(grid)
    return "\n".join(line.rstrip() for line in printed.getvalue().splitlines())


def _metres(value: float | None) -> str:
    return "" if value is None else f"{round(value, 1):g}"


def _cell(value: float | None, digits: int = 3) -> str:
    return "" if value is None else f"{value:.{digits}f}"
