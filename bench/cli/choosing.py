"""The options of the commands that use a finished run."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bench.cli.options import F, begin
from bench.errors import BenchError

if TYPE_CHECKING:
    from bench.apply.outputs import Existing
    from bench.pipeline.session import Session
    from bench.planning.selection import Selection


def together(*options: Callable[[F], F]) -> Callable[[F], F]:
    return lambda command: reduce(lambda wrapped, option: option(wrapped), reversed(options), command)


narrow = together(
    click.option("--task", metavar="T", help="Only runs for this task."),
    click.option("--ablation", metavar="A", help="Only runs of this ablation."),
    click.option("--preset", metavar="P", help="Only runs with this preset."),
    click.option("--seed", type=click.IntRange(0, 2**32), metavar="N", help="Only runs with this seed."),
    click.option("--source", metavar="X", help="Only runs from this source domain."),
    click.option("--target", metavar="X", help="Only runs to this target domain."),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="KEY=VALUE",
        help="Only runs with this setting. depth=SOURCE says where the input's depth comes from.",
    ),
)
one_run = together(click.option("--run", "run_id", metavar="ID", help="The run, where several match."), narrow)
on_footage = together(
    click.option(
        "--split",
        type=click.Choice(["train", "test", "all"]),
        help="The part of a dataset.  [default: test of a published one, all of your own]",
    ),
    click.option(
        "--full-resolution", is_flag=True, help="Run the network on every pixel, not at the size it was trained at."
    ),
    click.option("--device", metavar="D", help="cpu, cuda or cuda:N.  [default: cuda if present]"),
)
visibility = click.option("--visibility", type=float, metavar="M", help="For the fog model, in metres.  [default: 150]")
filming = together(
    click.option(
        "--fov",
        type=float,
        metavar="DEGREES",
        help="The camera's field of view from side to side.  [default: the dataset's, or 82]",
    ),
    click.option(
        "--mask",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A picture that is white where the input stays as it is, as on the bonnet or a clock.",
    ),
)
existing_output = together(
    click.option("--overwrite", is_flag=True, help="Replace output that exists."),
    click.option("--skip-existing", is_flag=True, help="Keep output that exists, and write the rest."),
)


def start(
    results: Path,
    *,
    seed: int | None,
    assignments: tuple[str, ...],
    device: str | None = None,
    visibility: float | None = None,
    **chosen: Any,
) -> "tuple[Session, Selection]":
    """The session and the selection that these options stand for."""
    from bench.planning.runs import ANY_SEED

    if visibility is not None:
        assignments += (f"visibility={visibility:g}",)
    seed = ANY_SEED if seed is None else seed
    return begin(results, assignments=assignments, device=device, precision=None, estimator=None, seed=seed, **chosen)


def on_existing(overwrite: bool, skip_existing: bool) -> "Existing":
    if overwrite and skip_existing:
        raise BenchError("--overwrite and --skip-existing contradict each other. Give one.")
    return "overwrite" if overwrite else "skip" if skip_existing else "refuse"
