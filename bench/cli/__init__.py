"""The `bench` command. Each subcommand has a module, and imports what is heavy inside its function."""

from pathlib import Path
from typing import Any

import click

from bench.cli.clean import clean
from bench.cli.compare import compare
from bench.cli.data import data
from bench.cli.export import export
from bench.cli.import_ import import_
from bench.cli.list import list_all
from bench.cli.options import under_torchrun
from bench.cli.plugin import plugin
from bench.cli.predict import predict
from bench.cli.report import report
from bench.cli.run import run
from bench.cli.runs import runs
from bench.cli.score import score
from bench.cli.stress import stress
from bench.cli.table import table
from bench.cli.train import train
from bench.cli.translate import translate
from bench.errors import BenchError
from bench.support.files import results_folder


class Commands(click.Group):
    """Prints a mistake, or a fault of the system, as one message without a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (BenchError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.option(
    "--results",
    type=click.Path(file_okay=False, path_type=Path),
    default=results_folder,
    help="The folder of runs, scores and tables.  [default: ./results, or BENCH_RESULTS]",
)
@click.option(
    "--registry",
    "registries",
    type=click.Path(dir_okay=False, path_type=Path),
    multiple=True,
    help="A further registry file, with its code beside it. Repeatable, and added to those in BENCH_REGISTRY.",
)
@click.version_option(package_name="drivebench")
@click.pass_context
def main(ctx: click.Context, results: Path, registries: tuple[Path, ...]) -> None:
    """Train, score and compare fog translators and sim-to-real adaptation methods."""
    if under_torchrun() and ctx.invoked_subcommand != "train":
        raise BenchError(
            f"Only `bench train` uses several ranks. Run `bench {ctx.invoked_subcommand}` without torchrun."
        )
    ctx.obj = results_folder(results)
    if registries:
        from bench.registry import using

        ctx.with_resource(using(registries))


for command in (list_all, data, train, import_, compare, run, table, report, score, runs):
    main.add_command(command)
for command in (translate, predict, stress, export):
    main.add_command(command)
main.add_command(plugin)
main.add_command(clean)
