import json
from pathlib import Path

import click


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def runs(results: Path, as_json: bool) -> None:
    """Show the stages in the store: done, running, stopped or failed."""
    from bench.console import notice
    from bench.store import Store

    store = Store(results.absolute())
    users: dict[str, set[str]] = {}
    for entry in store.entries():
        for stage in entry.stages:
            users.setdefault(stage, set()).add(f"{entry.label} ({entry.task}, {entry.preset})")
    found = []
    for folder in store.stages():
        config, status = folder.config(), folder.status()
        found.append(
            {
                "id": folder.id,
                "stage": config.name,
                "status": status,
                "step": folder.step(),
                "steps": config.steps,
                "seed": config.seed,
                "weights": str(folder.weights) if status == "done" else None,
                "methods": sorted(users.get(folder.id, ())),
                "error": folder.error(),
            }
        )
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    if not found:
        notice(f"No runs in {store.root} yet. `bench compare` makes some.")
    for run in found:
        progress = f"{run['step']}/{run['steps']}"
        remark = run["error"] or ", ".join(sorted(users.get(str(run["id"]), ())))
        click.echo(f"{run['id']}  {run['stage']:<16} {run['status']:<8} {progress:>13}  seed {run['seed']}  {remark}")
