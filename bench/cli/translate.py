from pathlib import Path
from typing import Any

import click

from bench.cli import choosing


@click.command()
@click.argument("method")
@click.argument("footage", metavar="INPUT")
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--strength", type=float, default=1.0, metavar="S", help="From 0, the input, to 1.  [default: 1]")
@choosing.visibility
@choosing.filming
@choosing.existing_output
@choosing.on_footage
@choosing.one_run
@click.pass_obj
def translate(
    results: Path,
    method: str,
    footage: str,
    output: Path,
    strength: float,
    fov: float | None,
    mask: Path | None,
    overwrite: bool,
    skip_existing: bool,
    split: str | None,
    full_resolution: bool,
    run_id: str | None,
    **options: Any,
) -> None:
    """Translate a picture, a video, a folder tree or a dataset with a finished run of METHOD.

    Each output has its input's size and name. A video keeps its timing, orientation and sound.
    """
    from bench.commands import apply

    existing = choosing.on_existing(overwrite, skip_existing)
    session, selection = choosing.start(results, **options)
    apply.translate(
        session,
        selection,
        method,
        footage,
        output,
        run_id=run_id,
        split=split,
        strength=strength,
        fov=fov,
        mask=mask,
        full_resolution=full_resolution,
        existing=existing,
    )
