"""A few lines of a table, to end a command with. `bench table` and the report have the rest."""

import shutil
import textwrap
from collections.abc import Collection, Sequence
from itertools import zip_longest

import click

from bench.report import ranking
from bench.report.layout import Footnotes, lines
from bench.report.sheet import Block, Row, Sheet
from bench.report.text import aligned
from bench.support.console import legible

LEADERS = 5
METRICS = 7
NAME_WIDTH, SUPERVISION_WIDTH = 48, 44


def beside_the_best(sheet: Sheet, entries: Collection[str]) -> list[str]:
    """The row of these entries and the best one, in the first block that holds it."""
    for block in sheet.blocks:
        if own := _rows_of(block, entries):
            best = next((row for row in block.rows if row.rank == 1), own[0])
            return _render(sheet, block, own if best is own[0] else [best, *own], METRICS)
    return []


def leaders(sheet: Sheet, entries: Collection[str]) -> list[str]:
    """The best rows and the best control, in the first block that holds one of these entries."""
    for block in sheet.blocks:
        if _rows_of(block, entries):
            rows = ranking.by_merit(block, block.rows)
            methods = sorted((row for row in rows if not row.control), key=lambda row: not row.competes)
            shown = methods[:LEADERS] + [row for row in rows if row.control][:1]
            more = [f"and {len(rows) - len(shown)} more"] if len(shown) < len(rows) else []
            return _render(sheet, block, shown, METRICS) + more
    return []


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(legible(text), width, subsequent_indent=" ", break_on_hyphens=False)


def _rows_of(block: Block, entries: Collection[str]) -> list[Row]:
    return [row for row in block.rows if any(sample.entry.id in entries for sample in row.samples)]


def _render(sheet: Sheet, block: Block, rows: Sequence[Row], limit: int) -> list[str]:
    """With the main metric, and as many others as have values and fit the terminal."""
    valued = [key for key in block.columns if any(row.cells[key].finite for row in rows)]
    metrics = sorted(valued, key=lambda key: key != block.main_metric)[:limit]
    cells = [["#", "Method", "Supervision", "n", *(block.columns[key].label for key in metrics)]]
    for line in lines(block, rows, Footnotes()):
        figures = ("±".join(filter(None, (line.figures[key].value, line.figures[key].deviation))) for key in metrics)
        texts = [_wrapped(line.name, NAME_WIDTH), _wrapped(line.row.supervision, SUPERVISION_WIDTH)]
        first, *rest = zip_longest(*texts, fillvalue="")
        cells.append([str(line.row.rank or "-"), *first, str(line.row.seeds), *figures])
        cells += [["", *more, "", *("" for _ in metrics)] for more in rest]
    grid = aligned(cells, right=range(3, len(cells[0])))
    if len(metrics) > 1 and max(map(len, grid)) > shutil.get_terminal_size((120, 24)).columns:
        return _render(sheet, block, rows, len(metrics) - 1)
    return [click.style(legible(f"{sheet.title}: {block.heading}"), bold=True), *grid]
