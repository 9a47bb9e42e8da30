"""The options that say how predictions were saved."""

from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bench.cli.choosing import together

if TYPE_CHECKING:
    from bench.metrics.saved import Form


def _factor(text: str) -> float:
    try:
        return float(Fraction(text))
    except (ValueError, ZeroDivisionError, OverflowError) as error:
        raise ValueError(f"'{text}' is not a number such as 0.001 or 1/256.") from error


saved_form = together(
    click.option(
        "--scale", type=_factor, metavar="S", help="Metres are S x the value.  [default: 1; for a PNG, 1/256]"
    ),
    click.option(
        "--inverse", is_flag=True, help="The values are inverse depth or disparity: metres are S / the value."
    ),
    click.option("--key", metavar="K", help="The array to take from .npz files."),
    click.option(
        "--list",
        "order",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The list of frames that a stack or numbered files follow.  [default: the test list]",
    ),
)


def form_of(options: dict[str, Any]) -> "Form":
    """Take these options out of a command's."""
    from bench.metrics.saved import Form

    return Form(**{name: options.pop(name) for name in ("scale", "inverse", "key", "order")})
