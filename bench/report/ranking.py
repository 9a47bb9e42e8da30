"""The best values and the order of merit, within one measured block."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence

from bench.report.grouping import grouped
from bench.report.sheet import Block, Row

FIGURE_ROWS = 18


def rank(block: Block, rank_by: Sequence[str]) -> None:
    """Mark each column's best values, and number the rows by the main metric."""
    block.ranked = True
    contenders = {metric: comparable(block.rows, metric) for metric, column in block.columns.items() if column.better}
    for metric, rows in contenders.items():
        # A lead that the printed digits do not show is a tie, and a column of ties has no best.
        shown = [round(loss, block.columns[metric].digits) for loss in losses(block, rows, metric)]
        best, worst = min(shown, default=0), max(shown, default=0)
        for row, loss in zip(rows, shown, strict=True):
            row.cells[metric].best = loss == best < worst

    block.ranked_by = next((metric for metric in rank_by if contenders.get(metric)), None)
    if block.ranked_by:
        rows = contenders[block.ranked_by]
        own = losses(block, rows, block.ranked_by)
        ordered = sorted(own)
        for row, loss in zip(rows, own, strict=True):
            row.rank = bisect_left(ordered, loss) + 1


def comparable(rows: list[Row], metric: str) -> list[Row]:
    """The largest set of contenders whose values were computed in the same way."""

    def contends(row: Row) -> bool:
        cell = row.cells[metric]
        return row.competes and cell.complete and cell.finite

    return max(grouped(filter(contends, rows), lambda row: row.cells[metric].basis), key=len, default=[])


def losses(block: Block, rows: list[Row], metric: str) -> list[float]:
    """The rows' values, signed so that lower is better."""
    sign = 1 if block.columns[metric].better == "lower" else -1
    return [sign * (row.cells[metric].mean or 0) for row in rows]


def main_metric(block: Block, rank_by: Sequence[str]) -> str | None:
    """The metric that ranks the block, or else the first of `rank_by` that has a value."""
    valued = {metric for row in block.rows for metric, cell in row.cells.items() if cell.finite}
    return block.ranked_by or next((key for key in rank_by if key in valued and key in block.columns), None)


def by_merit(block: Block, rows: Iterable[Row]) -> list[Row]:
    """Best first by the main metric, whether they compete or not, and last those without a value."""
    if (metric := block.main_metric) is None:
        return list(rows)
    return sorted(rows, key=lambda row: (not row.cells[metric].finite, losses(block, [row], metric)))


def leading(block: Block, rows: Sequence[Row]) -> list[Row]:
    """As many of the rows as a figure holds, in their order: the controls and the best of the others."""
    kept = sorted(by_merit(block, rows), key=lambda row: (not row.control, not row.competes))[:FIGURE_ROWS]
    return [row for row in rows if any(row is other for other in kept)]


def left_out(block: Block, shown: int, total: int) -> str:
    """What a figure says if it holds only the `leading` rows."""
    if shown == total:
        return ""
    which = f"the best by {block.columns[block.main_metric].label}" if block.main_metric else "the first"
    return f"Shows {shown} of {total:,} rows: any controls, and {which}."


def explain_bases(block: Block) -> None:
    """State a column's basis once if its cells share it, and otherwise on each cell."""
    shared: dict[str, list[str]] = {}
    for metric, column in block.columns.items():
        cells = [row.cells[metric] for row in block.rows if row.cells[metric].finite]
        if len({cell.basis for cell in cells}) > 1:
            for cell in cells:
                basis = f"Compares only with values computed in the same way ({cell.basis or 'not recorded'})."
                cell.note = f"{cell.note} {basis}".strip()
        elif cells and cells[0].basis:
            shared.setdefault(cells[0].basis, []).append(column.label)
    block.notes += [f"For {' and '.join(labels)}, {basis}." for basis, labels in shared.items()]
