from pathlib import Path
from typing import Any

import click

from bench.cli.options import begin, select


@click.command()
@click.argument("methods", nargs=-1, metavar="[METHOD]...")
@click.option("--seeds", type=click.IntRange(1, 1000), default=1, metavar="N", help="Train N seeds, from --seed on.")
@click.option("--all", "everything", is_flag=True, help="Add the methods that are left out by default.")
@click.option("--table", metavar="NAME", help="Train what fills this table.")
@select
@click.pass_obj
def compare(
    results: Path,
    methods: tuple[str, ...],
    seeds: int,
    everything: bool,
    table: str | None,
    dry_run: bool,
    **options: Any,
) -> None:
    """Train what is missing, score it, rank it, and write the tables.

    With no METHOD, it compares the standard methods on every task.
    """
    from bench import comparison, pipeline
    from bench.selection import plans

    session, selection = begin(results, **options)
    chosen = plans(session, comparison.rows(session, methods, table, everything, selection), selection, seeds)
    pipeline.announce(session, chosen)
    if not dry_run:
        comparison.run(session, chosen, table)
