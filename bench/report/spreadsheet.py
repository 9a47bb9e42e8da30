"""A table as records, for CSV files and data frames."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from bench.report.layout import Piece, name_of
from bench.report.sheet import Block, Row, Sheet
from bench.store import as_cell
from bench.support.console import legible

FIELDS = ("origin", "data", "preset", "protocol", "method", "ablation", "settings", "supervision", "seeds")
MARKS = ("label", "control", "flags", "ranked", "rank", "best", "notes")
"""What the other formats say with type and footnotes."""


def numeric(sheets: Sequence[Sheet]) -> list[str]:
    metrics = list(dict.fromkeys(metric for sheet in sheets for metric in sheet.metrics))
    return metrics + [f"{metric}_std" for metric in metrics]


def records(sheet: Sheet) -> Iterator[dict[str, object]]:
    for block in sheet.blocks:
        for row in block.rows:
            origin = "saved" if row.saved else block.origin
            values = (origin, row.data, block.preset, row.protocol, row.method, row.ablation, row.settings)
            record: dict[str, object] = dict(zip(FIELDS, (*values, row.supervision, row.seeds), strict=True))
            for metric, cell in row.cells.items():
                if cell.complete:  # a mean that leaves out a seed would be sorted among the whole ones
                    record |= {metric: cell.mean, f"{metric}_std": cell.deviation}
            record |= _marks(block, row)
            yield {key: legible(value) if isinstance(value, str) else value for key, value in record.items()}


def _marks(block: Block, row: Row) -> dict[str, object]:
    notes = [*row.notes, *(f"{metric}: {cell.note}" for metric, cell in row.cells.items() if cell.note)]
    return {
        "label": name_of(row),
        "control": row.control,
        "flags": ";".join(row.flags),
        "ranked": block.ranked and row.competes,
        "rank": row.rank,
        "best": ";".join(metric for metric, cell in row.cells.items() if cell.best),
        "notes": " ".join(notes),
    }


def render(*sheets: Sheet) -> str:
    """One CSV. With several tables in it, the column `table` says which one a row is from."""
    return "".join(piece.text for piece in pieces(*sheets))


def pieces(*sheets: Sheet) -> Iterator[Piece]:
    columns = [*FIELDS, *numeric(sheets), *(["table"] if len(sheets) > 1 else []), *MARKS]
    yield Piece(_line(columns))
    rows = (record | {"table": sheet.name} for sheet in sheets for record in records(sheet))
    for number, record in enumerate(rows):
        yield Piece(_line(map(record.get, columns)), number)


def _line(values: Iterable[object]) -> str:
    output = io.StringIO()
    csv.writer(output).writerow(map(as_cell, values))  # it quotes the characters of its own line end, CR and LF
    return output.getvalue().removesuffix("\r\n") + "\n"
