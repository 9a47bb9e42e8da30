"""What the card of a block says: its leader, and how far that lead can be trusted."""

from dataclasses import dataclass

from bench.report import differences, statistics
from bench.report.ranking import by_merit, losses
from bench.report.sheet import Block, Row
from bench.store import Store


@dataclass(frozen=True)
class Lead:
    metric: str
    row: Row
    runner_up: Row | None
    difference: differences.Difference | None
    """The leader's from the runner-up, as `bench compare` judges it."""
    unranked_ahead: list[Row]
    """The controls and other rows that do not compete and score better than the leader, best first."""


def lead(store: Store, block: Block) -> Lead | None:
    """None for a block without a ranked row."""
    if (metric := block.ranked_by) is None:
        return None
    leader, *others = by_merit(block, (row for row in block.rows if row.rank))
    best = leader.cells[metric]
    ahead = [
        row
        for row in by_merit(block, block.rows)
        if row.cells[metric].finite
        and row.cells[metric].basis == best.basis
        and losses(block, [row], metric) < losses(block, [leader], metric)
    ]
    if not others:
        return Lead(metric, leader, None, None, ahead)
    second, first = (
        differences.Side(row.samples, statistics.measurements(store, row.samples)) for row in (others[0], leader)
    )
    difference, _ = differences.difference(second, first, metric, block.columns[metric])
    return Lead(metric, leader, others[0], difference, ahead)
