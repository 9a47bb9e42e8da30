"""A table as records, for CSV files and data frames."""

import csv
import io
from collections.abc import Iterator, Sequence

from bench.report.sheet import Sheet
from bench.store import as_cell

FIELDS = ("origin", "data", "preset", "protocol", "method", "ablation", "settings", "supervision", "seeds")


def numeric(sheets: Sequence[Sheet]) -> list[str]:
    metrics = list(dict.fromkeys(metric for sheet in sheets for metric in sheet.metrics))
    return metrics + [f"{metric}_std" for metric in metrics]


def records(sheet: Sheet) -> Iterator[dict[str, object]]:
    for block in sheet.blocks:
        for row in block.rows:
            values = (block.origin, row.data, block.preset, row.protocol, row.method, row.ablation, row.settings)
            record: dict[str, object] = dict(zip(FIELDS, (*values, row.supervision, row.seeds), strict=True))
            for metric, cell in row.cells.items():
                if cell.complete:  # there is no footnote here to say that a mean leaves out a seed
                    record |= {metric: cell.mean, f"{metric}_std": cell.deviation}
            yield record


def render(*sheets: Sheet) -> str:
    """One CSV. With several tables in it, a last column says which one a row is from."""
    output = io.StringIO()
    columns = [*FIELDS, *numeric(sheets), *["table"] * (len(sheets) > 1)]
    writer = csv.DictWriter(output, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for sheet in sheets:
        for record in records(sheet):
            writer.writerow({key: as_cell(value) for key, value in record.items()} | {"table": sheet.name})
    return output.getvalue()
