from pathlib import Path
from typing import Any

import click

from bench.cli import choosing
from bench.errors import BenchError

BELOW = 3  # the exit status of a failed --fail-under; errors have 1 and 2


@click.command()
@click.argument("footage", metavar="INPUT")
@click.argument("further", nargs=-1, metavar="")
@click.option("--translator", multiple=True, metavar="METHOD...", help="One or more.  [default: the fog model]")
@click.option(
    "--model",
    metavar="MODEL",
    help="A depth or segmentation method trained here, a detector's hub id or folder, or FILE.py:FUNCTION.  "
    "[default: facebook/detr-resnet-50]",
)
@click.option("--strength", "--strengths", multiple=True, metavar="S,S", help="[default: 0.25,0.5,0.75,1]")
@click.option(
    "--visibility",
    "visibilities",
    multiple=True,
    metavar="M,M",
    help="For the fog model, in place of strengths: the visibilities to test, in metres.",
)
@click.option(
    "--labels",
    type=click.Path(exists=True, path_type=Path),
    help="A detector's true boxes: a COCO file, or a folder of Pascal VOC, YOLO or KITTI files.",
)
@click.option(
    "--rename",
    multiple=True,
    metavar="CLASS=NAME",
    help="Score a class of the labels as the model's NAME, or leave it out as DontCare. Repeatable.",
)
@choosing.filming
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Test every Nth frame only.")
@click.option(
    "--fail-under", type=float, metavar="SHARE", help="Exit with 3 if any condition retains less, from 0 to 1."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@choosing.on_footage
@click.option("--run", "run_ids", multiple=True, metavar="ID", help="The run of a method that has several. Repeatable.")
@choosing.narrow
@click.pass_obj
def stress(
    results: Path,
    footage: str,
    further: tuple[str, ...],
    translator: tuple[str, ...],
    model: str | None,
    strength: tuple[str, ...],
    visibilities: tuple[str, ...],
    labels: Path | None,
    rename: tuple[str, ...],
    fov: float | None,
    mask: Path | None,
    every: int,
    fail_under: float | None,
    as_json: bool,
    split: str | None,
    full_resolution: bool,
    run_ids: tuple[str, ...],
    **options: Any,
) -> None:
    """Measure what translated weather does to a perception model.

    MODEL runs on the clear frames of INPUT, and on each translator's version at each strength or visibility. With
    labels this gives accuracy; without, agreement with the clear frames. A detector's loss is split by class, size
    and distance. The unchanged frames are always run too, as the control.
    """
    from bench.commands import stress as command
    from bench.report.stress import text
    from bench.stress.plan import StressOptions

    if further and not translator:
        raise BenchError(f"'{further[0]}' follows INPUT, which is one path. Name translators after --translator.")
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise BenchError(f"--fail-under {fail_under:g} is not a share of the clear frames' result. Give 0 to 1.")
    chosen = StressOptions(
        translators=_items(translator + further),
        model=model,
        strengths=_numbers("--strength", strength, "0.5,1"),
        visibilities=_numbers("--visibility", visibilities, "50,100,200"),
        run_ids=run_ids,
        split=split,
        fov=fov,
        mask=mask,
        every=every,
        labels=labels,
        rename=dict(map(_renaming, _items(rename))),
        full_resolution=full_resolution,
    )
    session, selection = choosing.start(results, **options)
    record, folder = command.stress(session, selection, footage, chosen)
    click.echo(record.model_dump_json(indent=2) if as_json else text(record))
    if not command.conclude(record, folder, fail_under):
        raise click.exceptions.Exit(BELOW)


def _numbers(option: str, values: tuple[str, ...], example: str) -> list[float]:
    try:
        return [float(value) for value in _items(values)]
    except ValueError as error:
        raise BenchError(f"{option} takes numbers with commas between them, such as {example}: {error}.") from error


def _renaming(item: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in item.partition("="))
    if not old or not new:
        raise BenchError(f"--rename {item} is not CLASS=NAME. Write it as in --rename Van=car.")
    return old, new


def _items(values: tuple[str, ...]) -> list[str]:
    return [item.strip() for value in values for item in value.split(",") if item.strip()]
