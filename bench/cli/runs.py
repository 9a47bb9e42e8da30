from pathlib import Path

import click


@click.group(invoke_without_command=True)
@click.option("--table", metavar="NAME", help="Show the stages and the score behind each of this table's rows.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def runs(ctx: click.Context, table: str | None, as_json: bool) -> None:
    """Show the runs in the store, finished or not, or remove, pack or unpack one."""
    if ctx.invoked_subcommand:
        if table or as_json:
            raise click.UsageError(f"--table and --json are not options of `bench runs {ctx.invoked_subcommand}`.")
        return
    from bench.commands import runs as command
    from bench.store import Store

    store = Store(ctx.obj.absolute())
    if table is None:
        command.show_runs(store, as_json)
    else:
        command.trace_table(store, table, as_json)


@runs.command()
@click.argument("run", metavar="ID")
@click.option("--yes", is_flag=True, help="Remove without asking.")
@click.pass_obj
def remove(results: Path, run: str, yes: bool) -> None:
    """Take a run out of the store and the tables. It lists what goes and asks, and spares stages that others use."""
    from bench.commands import remove as command
    from bench.pipeline.session import Session

    if not command.remove(Session(results.absolute()), run, yes):
        raise click.exceptions.Exit(1)


@runs.command()
@click.argument("run", metavar="ID")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.pass_obj
def pack(results: Path, run: str, file: Path, overwrite: bool) -> None:
    """Write a finished run, with its scores and the stages that it needs, as one zip file."""
    from bench.commands import pack as command
    from bench.store import Store

    command.pack(Store(results.absolute()), run, file.expanduser(), overwrite)


@runs.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.pass_obj
def unpack(results: Path, file: Path) -> None:
    """Check a packed run and add it to the store. It prints the run's id."""
    from bench.commands import unpack as command
    from bench.store import Store

    click.echo(command.unpack(Store(results.absolute()), file.expanduser()))
