from functools import partial
from pathlib import Path
from typing import Any

import click

from bench.cli.options import begin, select, under_torchrun


@click.command()
@click.argument("method")
@select
@click.pass_obj
def train(results: Path, method: str, dry_run: bool, **options: Any) -> None:
    """Train or resume every stage that METHOD needs, then score it."""
    from bench.commands import train as command

    session, selection = begin(results, **options)
    run = partial(command.train, session, selection, method, dry_run)
    if not under_torchrun():
        run()
        return
    from bench.engine.launch import together
    from bench.planning.selection import named_rows, plans

    rows = named_rows(session.registry, [method], selection)
    together(session.store, session.device, lambda: plans(session, rows, selection)[0], run)
