"""A block's rows as LaTeX tabulars, in the roomiest layout that a page has space for. Widths are in digits."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile

from bench.report.grouping import grouped
from bench.report.latex_text import escape, extent, printable, prose, raised, stack, wrap
from bench.report.layout import Line, Piece, PrintedCell, directions
from bench.report.sheet import Block
from bench.schema.tables import Column

COLUMN_WIDTH, PAGE_WIDTH = 54, 81
"""Digits of footnote size across a column and a page of the article class, the narrowest in common use."""
SNUG_WIDTH, WIDEST = 100, 150
"""What shrinks to 6.5 points on that page, and to 6 across two columns."""
NAME_WIDTH, SUPERVISION_WIDTH, TURNED_WIDTH = 18, 14, 24
LONGEST_WORD = 24
"""Of a name that stays in its column."""
ARROWS = {"lower": r"$\downarrow$", "higher": r"$\uparrow$"}
CLOSING = Piece("\\bottomrule\n\\end{tabular}%\n")


@dataclass(frozen=True)
class Tabulars:
    pages: list[list[Piece]]
    """One tabular for each float."""
    width: float
    notes: list[str] = field(default_factory=list)
    """LaTeX source for what has no room in the tabular."""
    turned: bool = False
    """Whether the headings read upwards."""


def tabulars(block: Block, printed: list[Line], height: int) -> Tabulars:
    """All the metrics side by side, as papers print them. `height` is the lines that a float has for a tabular."""
    figures = {metric: figure_width(printed, metric) for metric in block.columns}
    level = sum(max(figures[metric], heading_width(column)) for metric, column in block.columns.items())
    about = extent(text for line in printed for text in ["Method", *name_lines(line)[0]]) + 2
    supervision = extent(text for line in printed for text in ["Supervision", *supervision_lines(line)])
    if (width := about + supervision + level) <= SNUG_WIDTH:
        return Tabulars(list(by_method(block, printed, height, supervision=True)), width)
    notes = [supervision_note(printed)]
    if (width := about + level) <= SNUG_WIDTH:
        return Tabulars(list(by_method(block, printed, height)), width, notes)
    notes.append(escape(directions([block])))
    if (width := about + sum(figures.values())) <= WIDEST:
        key = "; ".join(f"({at}) {prose(column.label)}" for at, column in enumerate(block.columns.values(), 1))
        notes.append(rf"\ifdefined\rotatebox\else Columns: {key}.\fi")
        return Tabulars(list(by_method(block, printed, height, turned=True)), width, notes, turned=True)
    return Tabulars(list(by_metric(block, printed, height)), PAGE_WIDTH, notes)


def figure_width(printed: list[Line], metric: str) -> float:
    figures = [line.figures[metric] for line in printed]
    return extent(text for one in figures for text in (one.value + one.mark, one.deviation and f"±{one.deviation}"))


def heading_width(column: Column) -> float:
    words = re.sub(r"\\[a-z]+|\W", " ", column.latex) if column.latex else printable(column.label)
    return extent(words.split() or [""])


def name_lines(line: Line) -> tuple[list[str], list[str]]:
    """The name's lines in its column, and from the first word that is too long for that, those across the table."""
    wrapped = wrap(line.name, NAME_WIDTH)
    short = list(takewhile(lambda text: len(text) <= LONGEST_WORD, wrapped))
    rest = " ".join(wrapped[len(short) :])
    return short, wrap(rest, 60) if rest else []


def supervision_lines(line: Line) -> list[str]:
    return wrap(line.row.supervision, SUPERVISION_WIDTH)


def supervision_note(printed: list[Line]) -> str:
    """The supervision column as a sentence. A label stands for all its rows if they have the same."""
    namesakes = grouped(printed, lambda line: line.row.label)
    mixed = {same[0].row.label for same in namesakes if len({line.row.supervision for line in same}) > 1}
    parts = []
    for same in grouped((line for line in printed if line.row.supervision), lambda line: line.row.supervision):
        names = dict.fromkeys(line.name if line.row.label in mixed else line.row.label for line in same)
        parts.append(rf"\emph{{{prose('; '.join(names))}}}: {prose(same[0].row.supervision)}.")
    return f"Supervision. {' '.join(parts)}" if parts else ""


def batches(sizes: Sequence[float], room: float) -> list[range]:
    """Runs of places, of about equal length, that fit the room in whatever order the items are put."""
    most = max(1, bisect_right(list(accumulate(sorted(sizes, reverse=True))), room))
    count = math.ceil(len(sizes) / most)
    return [range(len(sizes) * part // count, len(sizes) * (part + 1) // count) for part in range(count)]


def by_method(
    block: Block, printed: list[Line], height: int, supervision: bool = False, turned: bool = False
) -> Iterator[list[Piece]]:
    """A row for each method. Headings that are `turned` read upwards."""
    seeds = block.origin == "measured"
    about = {"Method": "l"} | ({"Supervision": "l"} if supervision else {}) | ({"$n$": "r"} if seeds else {})
    columns = enumerate(block.columns.values(), 1)
    headings = [*about, *(turned_heading(column, at) if turned else heading(column) for at, column in columns)]
    rows, heights = [], []
    for line in printed:
        short, long = name_lines(line)
        name = [escape(text) for text in short + long]
        name[1:] = [rf"\enspace {text}" for text in name[1:]]
        name[-1] += raised(line.mark)
        told = supervision_lines(line) if supervision else []
        cells = [stack(name[: len(short)], "l") if short else ""]
        cells += [stack(list(map(escape, told)), "l")] if told else []
        cells += [str(line.row.seeds)] if seeds else []
        figures = joined(cells + [cell(figure) for figure in line.figures.values()])
        across = "".join(
            joined([rf"\multicolumn{{{len(headings)}}}{{@{{}}l}}{{{text}}}"]) for text in name[len(short) :]
        )
        rows.append(figures + across if short else across + figures)
        deviations = any(figure.deviation for figure in line.figures.values())
        heights.append(max(2 if deviations else 1, len(short), len(told)) + len(long))
    top = opening("".join(about.values()) + "r" * len(block.columns)) + joined(headings) + "\\midrule\n"
    for places in batches(heights, height - (9 if turned else 4)):
        yield [Piece(top), *(Piece(rows[place], place) for place in places), CLOSING]


def by_metric(block: Block, printed: list[Line], height: int) -> Iterator[list[Piece]]:
    """A row for each metric and a column for each method, where the metrics are too many for any page's width."""
    names = [wrap(line.name, SUPERVISION_WIDTH) for line in printed]
    labels = [wrap(column.label, LONGEST_WORD) for column in block.columns.values()]
    rows = [("$n$", [str(line.row.seeds) for line in printed])] if block.origin == "measured" else []
    for metric, label in zip(block.columns, labels, strict=True):
        rows.append((stack(list(map(escape, label)), "l"), [cell(line.figures[metric], False) for line in printed]))
    heights = [1] * (len(rows) - len(labels)) + list(map(len, labels))
    widths = [
        extent(name + [f"{one.value}{one.mark}±{one.deviation}" for one in line.figures.values()])
        for name, line in zip(names, printed, strict=True)
    ]
    headings = []
    for name, line in zip(names, printed, strict=True):
        headings.append(stack([*map(escape, name[:-1]), escape(name[-1]) + raised(line.mark)], "r", "b"))

    def across(first: str, cells: list[str], places: range, part: str) -> list[Piece]:
        return [Piece(first), *(Piece(f" & {cells[place]}", place, part) for place in places), Piece(joined([""]))]

    for places in batches(widths, SNUG_WIDTH - extent(text for label in labels for text in label)):
        for numbers in batches(heights, height - 1 - max(map(len, names))):
            yield [
                Piece(opening("l" + "r" * len(places))),
                *across("", headings, places, "name"),
                Piece("\\midrule\n"),
                *(piece for number in numbers for piece in across(*rows[number], places, str(number))),
                CLOSING,
            ]


def opening(alignments: str) -> str:
    return rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}" + "\n\\toprule\n"


def heading(column: Column) -> str:
    words = column.latex.split() if column.latex else list(map(escape, column.label.split()))
    return stack(words + ([ARROWS[column.better]] if column.better else []) or [""], "r", "b")


def turned_heading(column: Column, number: int) -> str:
    """Without graphicx nothing can be turned, and a number refers to the notes."""
    label = stack([escape(text) for text in wrap(column.label, TURNED_WIDTH)], "l", "c")
    return rf"\benchheading{{{number}}}{{{label}}}"


def cell(figure: PrintedCell, stacked: bool = True) -> str:
    value = r"$\infty$" if figure.value == "inf" else figure.value.replace("-", "$-$")
    value = (rf"\textbf{{{value}}}" if figure.best else value) + raised(figure.mark)
    if not figure.deviation:
        return value
    return stack([value, rf"$\pm${figure.deviation}"], "r") if stacked else rf"{value}\,$\pm${figure.deviation}"


def joined(cells: list[str]) -> str:
    return " & ".join(cells) + " \\\\\n"
