import json
from pathlib import Path
from typing import Any

import click

from bench.cli.saved import form_of, saved_form


@click.command()
@click.argument("table")
@click.argument("predictions", type=click.Path(path_type=Path))
@click.option("--cap", type=float, metavar="M", help="Score depth up to this many metres.  [default: 80]")
@click.option("--protocol", metavar="P", help="A named protocol in place of the default.")
@click.option("--all-protocols", is_flag=True, help="Show how the scores move across all the protocols.")
@click.option("--test", metavar="X", help="The test data: a registered name, a folder or demo.")
@click.option("--target", metavar="X", help="For translation, the target domain's data.")
@click.option("--estimator", metavar="E", help="For translation, the depth estimator behind depth_agreement.")
@click.option("--preset", metavar="P", help="For demo data, the preset that sets its size.")
@saved_form
@click.option("--as", "label", metavar="LABEL", help="Keep the scores as a row of the table, under this label.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --all-protocols, a list.")
@click.pass_obj
def score(results: Path, table: str, predictions: Path, all_protocols: bool, as_json: bool, **options: Any) -> None:
    """Score anyone's saved predictions; no run is needed.

    TABLE is one that `bench list` shows, such as kitti-depth or segmentation. PREDICTIONS is a .npy or .npz stack in
    the test list's order, or a folder with a file for each frame.
    """
    from bench.commands import score as command

    form = form_of(options)
    scores = command.score(results, table, predictions, form, all_protocols=all_protocols, **options)
    click.echo(json.dumps(scores if all_protocols else scores[0], indent=2) if as_json else command.render(scores))
    for line in dict.fromkeys(line for one in scores for line in command.remarks(one)):
        click.echo(line, err=True)
