import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from bench.commands.score import Scores

FLAGS = {
    "copies": "The outputs are copies of their inputs, or nearly.",
    "inverts": "The outputs are negatives of their inputs: light and dark are swapped.",
    "ignores": "The outputs do not follow their inputs. A stack in another order than the test list looks the same.",
}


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
@click.option("--json", "as_json", is_flag=True, help="Print JSON; with --all-protocols, a list.")
@click.pass_obj
def score(
    results: Path,
    table: str,
    predictions: Path,
    cap: float | None,
    protocol: str | None,
    all_protocols: bool,
    test: str | None,
    target: str | None,
    estimator: str | None,
    preset: str | None,
    as_json: bool,
) -> None:
    """Score anyone's saved predictions; no run is needed.

    TABLE is kitti-depth, kitti-stereo, kitti-seg or translation. PREDICTIONS is one .npy stack in the test list's
    order, or a folder that mirrors the images' paths. Depth is in metres, and classes are 0 to 11.
    """
    from bench.commands import score as command

    scores = command.score(
        results,
        table,
        predictions,
        cap,
        protocol,
        all_protocols,
        test=test,
        target=target,
        estimator=estimator,
        preset=preset,
    )
    if as_json:
        click.echo(json.dumps(scores if all_protocols else scores[0], indent=2))
    else:
        click.echo(_grid(scores))
    for line in dict.fromkeys(line for one in scores for line in _remarks(one)):
        click.echo(line, err=True)


def _grid(scores: "list[Scores]") -> str:
    metrics = list(dict.fromkeys(metric for one in scores for metric in one["metrics"]))
    capped = "cap" in scores[0]["options"]
    rows = [["protocol", *["cap"] * capped, "frames", *metrics]]
    for one in scores:
        name = one["protocol"] + " (diagnostic)" * one["diagnostic"]
        caps = [f"{one['options']['cap']:g}"] if capped else []
        cells = ["n/a" if (value := one["metrics"].get(metric)) is None else f"{value:.4f}" for metric in metrics]
        rows.append([name, *caps, str(one["frames"]), *cells])
    lines = rows if capped else list(map(list, zip(*rows, strict=True)))  # only depth's metrics fit across a terminal
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)


def _remarks(one: "Scores") -> list[str]:
    metrics_by_note: dict[str, list[str]] = {}
    for metric, note in one["notes"].items():
        metrics_by_note.setdefault(note, []).append(metric)
    lines = [f"{', '.join(metrics)}: {note}" for note, metrics in metrics_by_note.items()]
    if one["diagnostic"]:
        lines.append("A diagnostic protocol fits the predictions to the test labels. Do not report it as a result.")
    return lines + [FLAGS.get(flag, flag) for flag in one["details"].get("flags", ())]
