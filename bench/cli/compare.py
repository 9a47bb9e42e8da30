import json
import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from bench.cli.choosing import together
from bench.cli.options import begin, select
from bench.cli.saved import saved_form

on_devices = together(
    click.option("--devices", metavar="D,D", help="Train a stage on each at once, as in 0,1,2,3 or cpu,cpu."),
    click.option("--slurm", is_flag=True, help="Submit each stage, and the scoring, as Slurm jobs."),
    click.option(
        "--slurm-set", multiple=True, metavar="KEY=VALUE", help="A submitit parameter, such as partition=gpu."
    ),
)


@click.command()
@click.argument("methods", nargs=-1, metavar="[METHOD]...")
@click.option("--seeds", type=click.IntRange(1, 1000), default=1, metavar="N", help="Train N seeds, from --seed on.")
@click.option("--all", is_flag=True, help="Add the methods that are left out by default.")
@click.option("--table", metavar="NAME", help="Train what fills this table.")
@click.option("--protocol", metavar="P", help="Rank and compare under this protocol.  [default: the benchmark's first]")
@click.option("--best-on-validation", is_flag=True, help="Rank a sweep on validation, and score only its winner.")
@on_devices
@click.option("--json", "as_json", is_flag=True, help="Print the differences as JSON, and the tables as notices.")
@select
@saved_form
@click.pass_obj
def compare(
    results: Path,
    order: Path | None,
    devices: str | None,
    slurm: bool,
    slurm_set: tuple[str, ...],
    as_json: bool,
    dry_run: bool,
    **options: Any,
) -> None:
    """Train what is missing, score it, rank it, and write the tables.

    With no METHOD, it compares the standard methods on every task. With several, it also gives each one's difference
    from the first, and says whether that is within noise. METHOD may be an ablation, as in dabgan:no-depth, or the
    path of saved predictions. --set KEY=a,b,c sweeps over the values.
    """
    from bench.commands import compare as command
    from bench.schedule.slurm import parse_settings
    from bench.schema.experiment import CompareOptions

    options |= {"list": order and str(order), "controls": True}
    compared = CompareOptions(**{name: options.pop(name) for name in CompareOptions.model_fields})
    where = devices, parse_settings(slurm_set, slurm)
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        found = command.compare(*begin(results, **options), compared, dry_run, *where)
    if as_json:
        click.echo(json.dumps([asdict(one) for one in found], indent=2))
