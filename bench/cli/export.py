from pathlib import Path
from typing import Any

import click

from bench.cli import choosing
from bench.errors import BenchError


@click.command()
@click.argument("method")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@choosing.visibility
@choosing.one_run
@click.pass_obj
def export(results: Path, method: str, file: Path, overwrite: bool, run_id: str | None, **options: Any) -> None:
    """Write a finished run of METHOD as FILE.onnx, or as the torch.export program FILE.pt2.

    It takes RGB from 0 to 1 as batch x 3 x height x width, of any size, and runs without this package.
    """
    from bench.apply.choice import choose
    from bench.support.console import notice

    file = file.expanduser()
    if file.suffix.lower() not in (".onnx", ".pt2"):
        raise BenchError(f"{file} is of no known type. End it in .onnx, or in .pt2 for a torch.export program.")
    if file.exists() and not overwrite:
        raise BenchError(f"{file} already exists. Add --overwrite to replace it.")
    session, selection = choosing.start(results, **options)
    choice = choose(session, method, selection, run_id)

    from bench.apply import export
    from bench.engine.predictor import Predictor

    difference = export.export(Predictor.load(choice.config, session.store), file)
    inputs = "image and inverse_depth (1/m)" if choice.config.depth else "image"
    notice(f"Wrote {file}, which takes {inputs}. At two sizes it is within {difference:.1e} of PyTorch.")
