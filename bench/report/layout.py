"""What the formats for reading share: names, numbers, footnote marks and the splitting of wide tables."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from string import ascii_lowercase
from typing import NamedTuple

from bench.report.sheet import Block, Row


@dataclass
class Footnotes:
    """Each distinct note gets one letter, in the order of first use."""

    marks: dict[str, str] = field(default_factory=dict)

    def mark(self, notes: Iterable[str]) -> str:
        for note in (notes := [note for note in notes if note]):
            rounds, letter = divmod(len(self.marks), len(ascii_lowercase))
            self.marks.setdefault(note, ascii_lowercase[letter] + str(rounds or ""))
        return ",".join(self.marks[note] for note in notes)


@dataclass(frozen=True)
class PrintedCell:
    """A cell as it is printed."""

    value: str
    deviation: str = ""
    mark: str = ""
    best: bool = False


@dataclass(frozen=True)
class Line:
    """A row as it is printed."""

    row: Row
    name: str
    mark: str
    figures: dict[str, PrintedCell]


class Piece(NamedTuple):
    """A part of a file's text. The report puts a block's rows in another order by exchanging their pieces."""

    text: str
    row: int | None = None
    """The place of the row that it belongs to."""
    part: str = ""
    """Which of that row's pieces it is."""


def lines(block: Block, rows: Iterable[Row], footnotes: Footnotes) -> list[Line]:
    printed = []
    for row in rows:
        mark = footnotes.mark(row.notes)
        figures = dict.fromkeys(block.columns, PrintedCell(""))
        for metric, column in block.columns.items():
            if cell := row.cells.get(metric):
                deviation = number(cell.deviation, column.digits) if cell.deviation else ""
                figures[metric] = PrintedCell(
                    number(cell.mean, column.digits), deviation, footnotes.mark([cell.note]), cell.best
                )
        printed.append(Line(row, name_of(row), mark, figures))
    return printed


def name_of(row: Row) -> str:
    settings = row.settings if row.shown_settings is None else row.shown_settings
    remarks = [settings, "saved predictions" if row.saved else "", *(["control"] if row.control else row.flags)]
    return f"{row.label} ({'; '.join(filter(None, remarks))})" if any(remarks) else row.label


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def number(value: float | None, digits: int) -> str:
    return "n/a" if value is None else f"{value:z,.{digits}f}"


def legend(blocks: Iterable[Block], best: str) -> str:
    """How to read what the blocks use. `best` is what sets a best value apart."""
    rows = [row for block in blocks for row in block.rows]
    cells = [cell for row in rows for cell in row.cells.values()]
    sentences = []
    if any(cell.best for cell in cells):
        saved = ", saved predictions" if any(row.saved for row in rows) else ""
        sentences.append(f"{best}: best in its block, leaving out controls{saved} and flagged rows.")
    if any(cell.deviation for cell in cells):
        sentences.append("±: standard deviation over n seeds, where they differ.")
    return " ".join(sentences)


def directions(blocks: Iterable[Block]) -> str:
    columns = {column.label: column.better for block in blocks for column in block.columns.values()}
    lower = [label for label, better in columns.items() if better == "lower"]
    higher = [label for label, better in columns.items() if better == "higher"]
    if len(columns) in (len(lower), len(higher)):
        return f"{'Lower' if lower else 'Higher'} is better." if columns else ""
    groups = (("Lower", lower), ("Higher", higher))
    return " ".join(f"{word} is better: {', '.join(labels)}." for word, labels in groups if labels)


def panels(widths: Mapping[str, float], room: float) -> list[list[str]]:
    """Split columns, in order, into as few runs of about equal length as fit the room."""
    keys = list(widths)
    for count in range(1, len(keys)):
        size = math.ceil(len(keys) / count)
        runs = [keys[start : start + size] for start in range(0, len(keys), size)]
        if all(sum(widths[key] for key in run) <= room for run in runs):
            return runs
    return [[key] for key in keys]
