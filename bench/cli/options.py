"""The options that choose what is trained, and where."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from bench.pipeline.session import Session
    from bench.planning.selection import Selection

F = TypeVar("F", bound=Callable[..., Any])

DATA = "a registered name, a folder or `demo`"
OPTIONS = (
    click.option("--task", metavar="T", help="translation, depth or segmentation.  [default: the method's first]"),
    click.option("--ablation", metavar="A", help="One of the method's ablations."),
    click.option("--preset", metavar="P", help="tiny, small or paper.  [default: by the data and the device]"),
    click.option("--seed", type=click.IntRange(0, 2**32), default=0, metavar="N", help="[default: 0]"),
    click.option("--source", metavar="X", help=f"The source domain: {DATA}."),
    click.option("--target", metavar="X", help=f"The target domain: {DATA}."),
    click.option("--test", metavar="X", help="Score on this dataset instead."),
    click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="KEY=VALUE",
        help="Change a setting, or STAGE.KEY; compare sweeps a,b,c.",
    ),
    click.option(
        "--estimator", metavar="E", help="The depth model that judges translations.  [default: Depth Anything]"
    ),
    click.option("--device", metavar="D", help="cpu, cuda or cuda:N.  [default: cuda if present]"),
    click.option("--precision", type=click.Choice(["float32", "bfloat16"]), help="[default: bfloat16 on a GPU]"),
    click.option("--dry-run", is_flag=True, help="Check everything and show the stages, but train nothing."),
)


def select(command: F) -> F:
    """Add the options to a command."""
    for option in reversed(OPTIONS):
        command = option(command)
    return command


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1


def begin(
    results: Path, *, assignments: tuple[str, ...], device: str | None, precision: str | None, **chosen: Any
) -> "tuple[Session, Selection]":
    """The session and the selection that the options stand for."""
    from bench.pipeline.session import Session
    from bench.planning.selection import Selection
    from bench.registry.settings import split_assignments

    session = Session(results, device, precision, chosen.pop("estimator"))
    return session, Selection(settings=split_assignments(assignments), **chosen)
