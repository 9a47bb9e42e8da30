from pathlib import Path

import click


@click.command()
@click.pass_obj
def report(results: Path) -> None:
    """Write the figures and a self-contained HTML report, and print the report's path.

    Sample pictures that are missing are made from the weights. Nothing is trained or scored.
    """
    from bench.errors import BenchError
    from bench.pipeline.publishing import refresh
    from bench.pipeline.session import Session

    session = Session(results)
    if not session.store.entries():
        raise BenchError(f"{results} has no finished runs to report. Run `bench compare`, or give --results DIR.")
    click.echo(refresh(session, again=True))
