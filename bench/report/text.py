"""A table for the terminal. No number is ever cut: what is too wide continues in a second panel."""

import shutil
import textwrap
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import click
from rich.cells import cell_len

from bench.report.grouping import grouped
from bench.report.layout import Footnotes, PrintedCell, directions, legend, lines, panels
from bench.report.sheet import Block, Sheet
from bench.support.console import legible

INDENT = "  "
WHOLE_WORD = 28  # a setting up to this long widens its column, and is not broken
WRAPS = ((60, 40), (34, 24), (24, 14), (17, 13), (24, None), (17, None))
"""Widths for the method and its supervision, from roomy to tight. At None the supervision goes below the method."""


@dataclass(frozen=True)
class Strip:
    """One column: its heading and each row's cell, as lines of text that end in a space or a mark."""

    cells: list[list[str]]
    right: bool = False

    @cached_property
    def width(self) -> int:
        return max(visible(line) for cell in self.cells for line in cell)


def render(sheet: Sheet, ranked: bool = False, width: int | None = None) -> str:
    """Text with terminal styles, which `click.echo` removes when the output is piped."""
    width = width or shutil.get_terminal_size((120, 24)).columns

    def wrap(text: str, indent: str = "") -> list[str]:
        return textwrap.wrap(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)

    footnotes = Footnotes()
    output = [click.style(sheet.title, bold=True, underline=True)]
    if sheet.commands:
        output += ["", "Nothing is measured yet. To fill the table:", *(INDENT + command for command in sheet.commands)]
    for block in sheet.blocks:
        by = block.ranked_by if ranked else None
        heading = block.heading + (f"; ranked by {block.columns[by].label}" if by else "")
        output += ["", *(click.style(line, bold=True) for line in wrap(heading))]
        output += grid(block, footnotes, width, by is not None)
        output += [line for note in block.notes for line in wrap(note)]
        if block.commands:
            output += ["To fill the missing rows:", *(INDENT + command for command in block.commands)]
    if sheet.blocks:
        output += ["", *wrap(f"{directions(sheet.blocks)} {legend(sheet.blocks, '*')}".strip())]
    output += [line for note, mark in footnotes.marks.items() for line in wrap(f"[{mark}] {note}", "    ")]
    return legible("\n".join(output)) + "\n"


def shortened(block: Block) -> Block:
    """Without commands for rows that nobody asked for, and with a note in place of each column of n/a."""
    reasons = {}
    for metric in block.columns:
        cells = [row.cells[metric] for row in block.rows]
        if all(cell.mean is None and cell.note == cells[0].note for cell in cells):
            reasons[metric] = cells[0].note + (" `bench table` says why." if cells[0].causes else "")
    if not (columns := {metric: column for metric, column in block.columns.items() if metric not in reasons}):
        return replace(block, commands=[])
    notes = [
        f"No {' or '.join(block.columns[metric].label for metric in metrics)}: {reasons[metrics[0]]}"
        for metrics in grouped(reasons, reasons.get)
    ]
    return replace(block, columns=columns, notes=block.notes + notes, commands=[])


def grid(block: Block, footnotes: Footnotes, width: int, ranked: bool) -> Iterator[str]:
    rows = sorted(block.rows, key=lambda row: (row.rank is None, row.rank or 0)) if ranked else block.rows
    printed = lines(block, rows, footnotes)
    metrics = {
        metric: figures(column.label, [line.figures[metric] for line in printed])
        for metric, column in block.columns.items()
    }
    ranks = [counts("#", [row.rank for row in rows])] if ranked else []
    seeds = [counts("n", [row.seeds for row in rows])] if block.origin == "measured" else []
    names = ["Method", *(f"{line.name} [{line.mark}]" if line.mark else line.name for line in printed)]
    supervision = ["Supervision", *(row.supervision for row in rows)]
    widths = {metric: strip.width + 1 for metric, strip in metrics.items()}

    layouts = []
    for name_width, supervision_width in WRAPS:
        method = words(names, name_width)
        if supervision_width:
            about = [method, words(supervision, supervision_width)]
        else:
            below = words([f" / {text}" for text in supervision], name_width)
            about = [Strip([upper + lower for upper, lower in zip(method.cells, below.cells, strict=True)])]
        first = ranks + about + seeds
        runs = panels(widths, width + 1 - sum(strip.width + 1 for strip in first))
        layouts.append(
            [([*ranks, method] if index else first) + [metrics[key] for key in run] for index, run in enumerate(runs)]
        )
        if len(runs) == 1:
            break
    for strips in min(layouts, key=len):
        yield ""
        yield from panel(strips)


def counts(heading: str, values: list[int | None]) -> Strip:
    return Strip([[f"{value or '-'} "] for value in (heading, *values)], right=True)


def words(texts: list[str], width: int) -> Strip:
    longest = max(len(word) for text in texts for word in ["", *text.split()])
    width = max(width, min(longest + 1, WHOLE_WORD))
    wrapped = (textwrap.wrap(legible(text), width, subsequent_indent=" ", break_on_hyphens=False) for text in texts)
    return Strip([[f"{line} " for line in cell or [""]] for cell in wrapped])


def figures(heading: str, column: list[PrintedCell]) -> Strip:
    """Digits line up; the star and the mark hang to their right, and the deviation goes below."""
    suffixes = [("*" if figure.best else "") + (f"[{figure.mark}]" if figure.mark else "") for figure in column]
    hang = max(1, *map(len, suffixes))
    room = max(*map(len, heading.split() or [""]), *(len(figure.value) for figure in column))
    cells = [[line + " " * hang for line in textwrap.wrap(heading, room)]]
    for figure, suffix in zip(column, suffixes, strict=True):
        value = click.style(figure.value, bold=True) if figure.best else figure.value
        cells.append([value + suffix.ljust(hang), *([f"±{figure.deviation}" + " " * hang] if figure.deviation else [])])
    return Strip(cells, right=True)


def panel(strips: list[Strip]) -> Iterator[str]:
    widths = [strip.width for strip in strips]
    for index, cells in enumerate(zip(*(strip.cells for strip in strips), strict=True)):
        for texts in zip_longest(*cells, fillvalue=""):
            padded = []
            for text, strip, width in zip(texts, strips, widths, strict=True):
                padding = " " * (width - visible(text))
                padded.append(padding + text if strip.right else text + padding)
            yield " ".join(padded).rstrip()
        if index == 0:
            yield "  ".join("-" * (width - 1) for width in widths)


def visible(text: str) -> int:
    return len(text) if text.isascii() and text.isprintable() else cell_len(click.unstyle(text))


def aligned(rows: Sequence[Sequence[str]], right: Container[int] | None = None, rule: bool = False) -> list[str]:
    """Plain rows as lines, with a rule under the first if asked. By default all but the first column is set right."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]] if rule else rows
    right = range(1, len(widths)) if right is None else right

    def padded(text: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(text))
        return gap + text if column in right else text + gap

    return ["  ".join(padded(text, column) for column, text in enumerate(row)).rstrip() for row in rows]
