from pathlib import Path

import click


@click.command()
@click.argument("name", required=False)
@click.option("--all", "everything", is_flag=True, help="Print every table, and write its CSV and LaTeX files.")
@click.option("--cap", type=float, metavar="M", help="The depth cap in metres.  [default: the benchmark's first]")
@click.option("--protocol", metavar="P", help="The scoring protocol.  [default: the benchmark's first]")
@click.option("--rows", metavar="A,B", help="Only these rows, in this order.")
@click.option("--columns", metavar="X,Y", help="Only these metrics, in this order.")
@click.option("--rename", metavar="METHOD=LABEL", multiple=True, help="Print a row under this label. Repeatable.")
@click.option(
    "--format", "form", type=click.Choice(["text", "csv", "latex", "markdown"]), default="text", show_default=True
)
@click.pass_obj
def table(
    results: Path,
    name: str | None,
    everything: bool,
    cap: float | None,
    protocol: str | None,
    rows: str | None,
    columns: str | None,
    rename: tuple[str, ...],
    form: str,
) -> None:
    """Print a table of measured scores, with the papers' figures apart.

    NAME is a table that `bench list` shows, such as kitti-depth or translation.
    """
    from bench.errors import BenchError
    from bench.registry import load
    from bench.report import latex, markdown, spreadsheet, tables, text
    from bench.report.choice import Choice, split_names, split_renamings
    from bench.report.snapshot import Snapshot
    from bench.store import Store
    from bench.support.console import notice

    registry, store = load(), Store(results)
    snapshot = Snapshot.of(store)
    if everything == (name is not None):
        raise BenchError(f"Give either one table's name or --all. The tables are: {', '.join(registry.tables)}.")
    choice = Choice(split_names(rows), split_names(columns), split_renamings(rename))
    if everything and choice != Choice():
        raise BenchError("--rows, --columns and --rename are for one table. Give its name in place of --all.")
    views = (
        [(tables.with_rows(registry, snapshot, name), cap, protocol)]
        if name is not None
        else tables.views(registry, cap, protocol)
    )

    for view in views:
        for unscored in tables.on_demand(registry, snapshot, *view):
            from bench.pipeline.evaluation import score_on_demand

            score_on_demand(store, *unscored)
            snapshot = Snapshot.of(store)
    sheets = [tables.as_chosen(registry, snapshot, *view, choice) for view in views]
    tables.explain_gaps(sheets)

    if everything:
        written = [path for sheet in sheets for path in tables.save(store, sheet)]
        notice(f"Wrote {len(written)} files to {written[0].parent}.")
    if form == "csv":
        click.echo(spreadsheet.render(*sheets), nl=False)
    else:
        module = {"text": text, "latex": latex, "markdown": markdown}[form]
        click.echo("\n".join(module.render(sheet) for sheet in sheets), nl=False)
