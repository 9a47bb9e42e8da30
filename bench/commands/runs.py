"""`bench runs`: the stages in a store, and the stages and scores behind a table's rows."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass

import click

from bench import registry
from bench.schedule import queue
from bench.store import Store
from bench.support.console import notice


@dataclass(frozen=True)
class StageState:
    """One line of `bench runs`, under the names of its JSON."""

    id: str
    stage: str
    status: str
    step: int
    steps: int
    seed: int
    weights: str | None
    methods: list[str]
    error: str | None
    job: str | None

    def line(self) -> str:
        progress = f"{self.step}/{self.steps}"
        remark = self.error or (f"Slurm job {self.job}" if self.job else ", ".join(self.methods))
        return f"{self.id}  {self.stage:<16} {self.status:<8} {progress:>13}  seed {self.seed}  {remark}"


def show_stages(store: Store, as_json: bool) -> None:
    """Print the state of every stage."""
    jobs = queue.submitted(store)
    states = _states(store, jobs)
    if as_json:
        click.echo(json.dumps([asdict(state) for state in states], indent=2))
        return
    if not states:
        notice(f"No runs in {store.root} yet. `bench compare` makes some.")
    for state in states:
        click.echo(state.line())
    for key, job in jobs.items():
        if key.startswith("scores-"):
            notice(f"Slurm job {job} has yet to write the scores and tables. Its log: {queue.logs(store, key)}")


def _states(store: Store, jobs: dict[str, str]) -> list[StageState]:
    methods: Mapping[str, set[str]] = defaultdict(set)
    for entry in store.entries():
        for stage in entry.stages:
            methods[stage].add(f"{entry.label} ({entry.task}, {entry.preset})")
    states = []
    for folder in store.stages():
        config = folder.config()
        status, why = queue.state(store, folder, jobs)
        states.append(
            StageState(
                id=folder.id,
                stage=config.name,
                status=status,
                step=folder.step(),
                steps=config.steps,
                seed=config.seed,
                weights=str(folder.weights) if status == "done" else None,
                methods=sorted(methods[folder.id]),
                error=why,
                job=jobs.get(folder.id),
            )
        )
    return states


def trace_table(store: Store, table: str, as_json: bool) -> None:
    """Print the stages and the score behind each seed of each measured row."""
    from bench.report import tables

    found, lines = [], []
    for block in tables.build(registry.load(), store, table).blocks:
        if block.origin != "measured":
            continue
        lines.append(block.heading)
        for row in block.rows:
            lines.append(f"  {', '.join(filter(None, [row.label, row.settings]))}")
            about = {"block": block.heading, "method": row.method, "ablation": row.ablation, "settings": row.settings}
            for sample in row.samples:
                entry, score = sample.entry, sample.score
                folder = str(store.score_folder(score.stage, score.id)) if score else None
                found.append({**about, "seed": entry.seed, "stages": entry.stages, "score": folder})
                scored = f"  score {score.id}" if score else ""
                lines.append(f"    seed {entry.seed}  stages {' '.join(entry.stages)}{scored}")
    if not found:
        notice(f"Nothing is measured for '{table}' in {store.root} yet. `bench compare --table {table}` fills it.")
    click.echo(json.dumps(found, indent=2) if as_json else "\n".join(lines))
