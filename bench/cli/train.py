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

    run = command.train_on_ranks if under_torchrun() else command.train
    run(*begin(results, **options), method, dry_run)
