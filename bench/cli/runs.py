import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from bench.store import Store


@click.command()
@click.option("--table", metavar="NAME", help="Show the stages and the score behind each of this table's rows.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_obj
def runs(results: Path, table: str | None, as_json: bool) -> None:
    """Show the stages in the store: queued, running, stopped, failed (and why) or done."""
    from bench.schedule import queue
    from bench.store import Store
    from bench.support.console import notice

    store = Store(results.absolute())
    if table is not None:
        _trace(store, table, as_json)
        return
    users: dict[str, set[str]] = {}
    for entry in store.entries():
        for stage in entry.stages:
            users.setdefault(stage, set()).add(f"{entry.label} ({entry.task}, {entry.preset})")
    found, jobs = [], queue.submitted(store)
    for folder in store.stages():
        config, (status, why) = folder.config(), queue.state(store, folder, jobs)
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
                "error": why,
                "job": jobs.get(folder.id),
            }
        )
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    if not found:
        notice(f"No runs in {store.root} yet. `bench compare` makes some.")
    for run in found:
        progress = f"{run['step']}/{run['steps']}"
        remark = run["error"] or (run["job"] and f"Slurm job {run['job']}")
        remark = remark or ", ".join(sorted(users.get(str(run["id"]), ())))
        click.echo(f"{run['id']}  {run['stage']:<16} {run['status']:<8} {progress:>13}  seed {run['seed']}  {remark}")
    for key in (key for key in jobs if key.startswith("scores-")):
        notice(f"Slurm job {jobs[key]} has yet to write the scores and tables. Its log: {queue.logs(store, key)}")


def _trace(store: "Store", table: str, as_json: bool) -> None:
    from bench.registry import load
    from bench.report import tables
    from bench.support.console import notice

    found, lines = [], []
    for block in (block for block in tables.build(load(), store, table).blocks if block.origin == "measured"):
        lines.append(block.heading)
        for row in block.rows:
            lines.append(f"  {', '.join(filter(None, [row.label, row.settings]))}")
            about = {"block": block.heading, "method": row.method, "ablation": row.ablation, "settings": row.settings}
            for entry, score in ((sample.entry, sample.score) for sample in row.samples):
                folder = str(store.score_folder(score.stage, score.id)) if score else None
                found.append({**about, "seed": entry.seed, "stages": entry.stages, "score": folder})
                lines.append(
                    f"    seed {entry.seed}  stages {' '.join(entry.stages)}" + (f"  score {score.id}" if score else "")
                )
    if not found:
        notice(f"Nothing is measured for '{table}' in {store.root} yet. `bench compare --table {table}` fills it.")
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(lines))
