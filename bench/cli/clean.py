from pathlib import Path

import click


@click.command()
@click.option("--checkpoints", is_flag=True, help="Also checkpoints. An unfinished stage then starts from step 0.")
@click.option("--unused", is_flag=True, help="Also the stages, with their weights, that no entry and no retry needs.")
@click.option("--unfinished", is_flag=True, help="As --unused, and all that runs which failed or were stopped left.")
@click.option("--yes", is_flag=True, help="Remove without asking.")
@click.option("--dry-run", is_flag=True, help="Only list.")
@click.pass_obj
def clean(results: Path, checkpoints: bool, unused: bool, unfinished: bool, yes: bool, dry_run: bool) -> None:
    """Free space: partial files and cached arrays. It lists them and asks first, and leaves running stages alone."""
    from bench.commands import clean as command
    from bench.store import Store

    command.clean(Store(results.absolute()), checkpoints, unused, unfinished, yes, dry_run)
