from pathlib import Path
from typing import Any

import click

from bench.cli.options import begin, select


@click.command()
@click.argument("method")
@select
@click.pass_obj
def train(results: Path, method: str, dry_run: bool, **options: Any) -> None:
    """Train or resume every stage that METHOD needs, then score it."""
    from bench import pipeline
    from bench.console import notice
    from bench.report import tables
    from bench.selection import named_rows, plans

    session, selection = begin(results, **options)
    (plan,) = plans(session, named_rows(session.registry, [method], selection), selection)
    pipeline.announce(session, [plan])
    if dry_run:
        return
    pipeline.run(session, plan)
    for test in plan.tests:
        if test.benchmark in session.registry.tables:
            sheet = tables.build(session.registry, session.store, test.benchmark)
            tables.show(sheet)
    notice(f"Weights, log and pictures: {session.store.folder(plan.jobs[-1].config).path}")
