from pathlib import Path
from typing import Any

import click

from bench.cli.options import begin, select, under_torchrun


@click.command()
@click.argument("method")
@select
@click.option("--init", metavar="RUN", help="Start from a stored run's weights: its id, or its method's name.")
@click.pass_obj
def train(results: Path, method: str, dry_run: bool, init: str | None, **options: Any) -> None:
    """Train or resume every stage that METHOD needs, then score it."""
    from bench.commands import train as command
    from bench.planning.runs import with_init

    run = command.train_on_ranks if under_torchrun() else command.train
    session, selection = begin(results, **options)
    run(session, with_init(session.registry, method, selection, init), method, dry_run)
