"""`bench data add` and `bench data check`."""

from pathlib import Path

import click


@click.group()
def data() -> None:
    """Register datasets and check them."""


@data.command()
@click.argument("name")
@click.argument("path", type=click.Path(path_type=Path))
@click.pass_obj
def add(results: Path, name: str, path: Path) -> None:
    """Register the dataset in the folder PATH as NAME.

    --source, --target and --test then take NAME, or NAME:PART for one of the parts that are printed. The names that
    tasks and benchmarks look for, such as kitti, are used without being given. Nothing is copied.
    """
    from bench import registry
    from bench.data.catalog import Catalog
    from bench.data.survey import count, surveys
    from bench.support.console import notice

    catalog = Catalog(results)
    before = catalog.paths().get(name)
    catalog.add(name, path)
    for survey in surveys(catalog, name):
        count(survey)
        click.echo(survey)
    replaced = f" in place of {before}" if before not in (None, catalog.paths()[name]) else ""
    notice(f"Registered '{name}'{replaced}. `bench data check {name}` reads every file.")
    meant = name.lower().replace("_", "-")
    if meant != name and meant in registry.load().dataset_names():
        notice(f"Tasks and benchmarks look for '{meant}', so they use '{name}' only where it is given.")


@data.command()
@click.argument("name", required=False)
@click.pass_obj
def check(results: Path, name: str | None) -> None:
    """Look for missing and broken files, and for overlap between train and test.

    NAME is a registered name or a folder; without it, every registered dataset is checked. Faults give a non-zero
    exit status, and notes do not.
    """
    from bench.data.catalog import DEMO, Catalog
    from bench.data.survey import count, examine, surveys
    from bench.errors import BenchError

    catalog = Catalog(results)
    specs = list(catalog.paths()) if name is None else [name]
    if not specs or name == DEMO:
        click.echo("Nothing to check: demo data is generated. Register a dataset with `bench data add NAME PATH`.")
        return
    faulty = []
    for spec in specs:
        try:
            for survey in surveys(catalog, spec):
                count(survey)
                examine(survey)
                click.echo(survey)
                faulty += [spec] if survey.faults else []
        except BenchError as error:
            if name is not None:
                raise
            click.echo(f"{spec}:\n  FAULT: {error}")
            faulty.append(spec)
    if faulty:
        raise BenchError(f"Found faults in {', '.join(dict.fromkeys(faulty))}. Mend the lines marked FAULT.")
    click.echo("No faults.")
