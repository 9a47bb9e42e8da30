from pathlib import Path

import click


@click.group()
def plugin() -> None:
    """Start a plugin, or check a method."""


@plugin.command()
@click.argument("name")
def new(name: str) -> None:
    """Write the folder NAME: an installable package with a working method and its test."""
    from bench.conformance.scaffold import create

    registry = create(name, Path())
    click.echo(
        f"Wrote {name}/. The method is in {registry.with_name('method.py')}. Next:\n"
        f"  pip install -e ./{name}\n  bench plugin check {name}\n  bench compare {name} source-only\n"
        f"To try it without installing:\n  bench --registry {registry} train {name}"
    )


@plugin.command()
@click.argument("method")
@click.option("--task", metavar="T", help="Check only this task.  [default: all of the method's]")
@click.option("--ablation", metavar="A", help="One of the method's ablations.")
@click.option("--set", "assignments", multiple=True, metavar="KEY=VALUE", help="Change a setting, or STAGE.KEY.")
@click.pass_obj
def check(results: Path, method: str, task: str | None, ablation: str | None, assignments: tuple[str, ...]) -> None:
    """Try each stage of METHOD on noise, for what training and scoring rely on. Nothing is stored."""
    from textwrap import indent

    from bench.conformance.stages import subjects
    from bench.conformance.suite import outcomes
    from bench.errors import BenchError
    from bench.pipeline.session import Session
    from bench.planning.plan import Request
    from bench.planning.selection import task_of
    from bench.registry.settings import split_assignments

    session = Session(results)
    name = session.registry.method_name(method)
    tasks = task_of(session.registry, [name], task).values() if task else session.registry.methods[name].tasks
    preset = session.registry.defaults.demo_preset
    request = Request(name, preset, (ablation or "").lower(), settings=split_assignments(assignments))
    distinct = {(one.config.id, one.last): one for each in tasks for one in subjects(session, each, request)}
    faults = []
    for subject in distinct.values():
        click.echo(f"{subject.config.name} ({subject.config.objective})")
        for title, fault in outcomes(subject):
            click.echo(f"  FAIL  {title}\n{indent(fault, ' ' * 8)}" if fault else f"  ok    {title}")
            faults.append(fault)
    if failed := sum(map(bool, faults)):
        raise BenchError(f"{name} fails {failed} of {len(faults)} checks.")
    click.echo(f"{name} passes all {len(faults)} checks.")
