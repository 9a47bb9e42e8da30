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
    from bench import commands

    commands.train(*begin(results, **options), method, dry_run)
