from pathlib import Path
from typing import Any

import click

from bench.cli import choosing


@click.command()
@click.argument("method")
@click.argument("footage", metavar="INPUT")
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--format", "kind", type=click.Choice(["png", "npy"]), help="[default: OUTPUT's own, else png]")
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
    kind: str | None,
    previews: bool,
    overwrite: bool,
    skip_existing: bool,
    split: str | None,
    full_resolution: bool,
    run_id: str | None,
    **options: Any,
) -> None:
    """Write depth or labels for a picture, a video, a folder tree or a dataset, with a finished run of METHOD.

    Depth is a 16-bit PNG in 1/256 m, or .npy in metres. Labels are classes 0 to 11. `bench score` reads both.
    """
    from bench.apply import predict
    from bench.apply.choice import choose
    from bench.apply.footage import open_footage

    existing = choosing.on_existing(overwrite, skip_existing)
    session, selection = choosing.start(results, **options)
    choice = choose(session, method, selection, run_id, "depth", "segmentation")
    opened = open_footage(session, footage, choice.entry.task, choice.entry.preset, split)
    predict.predict(session, choice, opened, output.expanduser(), kind, previews, full_resolution, existing)
