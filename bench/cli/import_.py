from pathlib import Path

import click

from bench.cli.options import DATA


@click.command("import")
@click.argument("method")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--task", metavar="T", help="[default: the method's first that imports]")
@click.option("--source", metavar="X", help=f"The source domain: {DATA}.")
@click.option("--target", metavar="X", help=f"The target domain: {DATA}.")
@click.option("--test", metavar="X", help="Score on this dataset instead.")
@click.option("--device", metavar="D", help="cpu, cuda or cuda:N.  [default: cuda if present]")
@click.pass_obj
def import_(results: Path, method: str, files: tuple[str, ...], device: str | None, **chosen: str | None) -> None:
    """Turn METHOD's official checkpoints into a run, and score it.

    A file's official name, such as best_net_G_Depth_S.pth, tells its role. Give a renamed file as ROLE=FILE.
    """
    from bench.commands import import_weights
    from bench.pipeline import publishing
    from bench.pipeline.session import Session
    from bench.support.console import notice

    session = Session(results, device)
    entries = import_weights.run(session, method, files, **chosen)
    if entries[0].benchmark is None:
        notice("No test data is at hand, so it is not scored. To score it, repeat this with --test.")
    publishing.show(session, entries, whole=True)
    notice(f"Imported {entries[0].label} as the run {entries[0].stages[-1]} in {results}.")
