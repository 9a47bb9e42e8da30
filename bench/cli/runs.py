from pathlib import Path

import click


@click.command()
@click.option("--table", metavar="NAME", help="Show the stages and the score behind each of this table's rows.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def runs(results: Path, table: str | None, as_json: bool) -> None:
    """Show the stages in the store: queued, running, stopped, failed (and why) or done."""
    from bench.commands import runs as command
    from bench.store import Store

    store = Store(results.absolute())
    if table is None:
        command.show_stages(store, as_json)
    else:
        command.trace_table(store, table, as_json)
