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
    from bench.report import tables
    from bench.report.contents import Contents

    session = Session(results)
    if not session.store.entries():
        raise BenchError(f"{results} has no finished runs to report. Run `bench compare`, or give --results DIR.")
    tables.explain_gaps(chapter.sheet for chapter in Contents(session.registry, results).chapters)
    click.echo(refresh(session, again=True))
