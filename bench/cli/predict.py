from pathlib import Path
from typing import Any

import click

from bench.cli import choosing


@click.command()
@click.argument("method")
@click.argument("footage", metavar="INPUT")
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--format", "file_format", type=click.Choice(["png", "npy"]), help="[default: OUTPUT's own, else png]")
@click.option(
    "--ids",
    type=click.Choice(["cityscapes", "cityscapes-train"]),
    help="Write Cityscapes' label ids, for its test server, or its 19 train ids, for ACDC's.",
)
@click.option("--previews/--no-previews", default=True, help="A colour NAME.preview.jpg beside each prediction.")
@choosing.existing_output
@choosing.on_footage
@choosing.one_run
@click.pass_obj
def predict(
    results: Path,
    method: str,
    footage: str,
    output: Path,
    file_format: str | None,
    ids: str | None,
    previews: bool,
    overwrite: bool,
    skip_existing: bool,
    split: str | None,
    full_resolution: bool,
    run_id: str | None,
    **options: Any,
) -> None:
    """Write depth or labels for a picture, a video, a folder tree or a dataset, with a finished run of METHOD.

    Depth is a 16-bit PNG in 1/256 m, or .npy in metres. Labels number the run's classes from 0. `bench score` reads
    both.
    """
    from bench.commands import apply

    existing = choosing.on_existing(overwrite, skip_existing)
    session, selection = choosing.start(results, **options)
    apply.predict(
        session,
        selection,
        method,
        footage,
        output,
        run_id=run_id,
        split=split,
        file_format=file_format,
        ids=ids,
        previews=previews,
        full_resolution=full_resolution,
        existing=existing,
    )
