from pathlib import Path
from typing import Any

import click

from bench.cli.compare import on_devices


@click.command()
@click.argument("file")
@click.option("--preset", metavar="P", help="In place of the file's.")
@click.option("--seeds", type=click.IntRange(1, 1000), metavar="N", help="In place of the file's.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="A setting that wins over the file's.")
@click.option("--device", metavar="D", help="cpu, cuda or cuda:N.  [default: cuda if present]")
@on_devices
@click.option("--dry-run", is_flag=True, help="Check everything and show the stages, but train nothing.")
@click.pass_obj
def run(
    results: Path,
    file: str,
    assignments: tuple[str, ...],
    slurm: bool,
    slurm_set: tuple[str, ...],
    dry_run: bool,
    **overrides: Any,
) -> None:
    """Run the experiment that a YAML file describes, or a shipped one: dacl or dabgan.

    Its keys are methods, seeds, settings, and the options of `bench compare` by name.
    """
    from bench.commands import experiment
    from bench.registry.settings import split_assignments
    from bench.schedule.slurm import parse_settings

    overrides["settings"] = split_assignments(assignments)
    experiment.run(results, file, overrides, dry_run, parse_settings(slurm_set, slurm))
