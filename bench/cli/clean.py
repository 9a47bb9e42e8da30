import sys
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
    from bench.commands.clean import survey
    from bench.store import Store
    from bench.support.console import notice

    store = Store(results.absolute())
    items, busy = survey(store, checkpoints, unused, unfinished)
    sizes = {item: item.size() / 1e6 for item in items}
    for item, size in sizes.items():
        click.echo(f"{size:>10,.1f} MB  {item.kind:<13} {item.path}")
    if busy:
        notice("Stages are running or queued, so cached arrays and unused stages stay.")
    if not unfinished:
        notice(
            "Checkpoints go only with --checkpoints, stages that no entry uses only with --unused, and the finished "
            "stages of a run that failed or was stopped only with --unfinished."
        )
    notice(f"This would free {sum(sizes.values()):,.1f} MB." if items else "Nothing to remove.")
    if dry_run or not items:
        return
    if not yes and not (sys.stdin.isatty() and click.confirm("Remove these?", err=True)):
        notice("Nothing was removed. --yes removes without asking.")
        return
    still = set(survey(store, checkpoints, unused, unfinished)[0])  # work may have started while we asked
    notice(f"Freed {sum(sizes[item] for item in items if item in still and item.remove()):,.1f} MB.")
