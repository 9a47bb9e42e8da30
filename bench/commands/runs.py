"""`bench runs`: the runs in a store with their stages, and the stages and scores behind a table's rows."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime

import click

from bench import registry
from bench.commands.stored_runs import StoredRun, stored_runs
from bench.report.snapshot import Snapshot
from bench.schedule import queue
from bench.store import Store
from bench.support.console import notice


@dataclass(frozen=True)
class StageState:
    """One stage, under the names of the JSON of `bench runs`."""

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
    runs: list[StoredRun]

    def line(self) -> str:
        progress = f"{self.step}/{self.steps}"
        remark = self.error or (f"Slurm job {self.job}" if self.job else "")
        return f"{self.id}  {self.stage:<16} {self.status:<8} {progress:>13}  seed {self.seed}  {remark}".rstrip()


def show_runs(store: Store, as_json: bool) -> None:
    """Print every run with its stages. The JSON is a list of the stages, each with the runs that have it."""
    store, jobs = Snapshot.of(store), queue.submitted(store)
    runs = stored_runs(store, jobs)
    states = _states(store, jobs, runs)
    if as_json:
        click.echo(json.dumps([asdict(state) for state in states], indent=2, default=datetime.isoformat))
        return
    if not states and not runs:
        notice(f"No runs in {store.root} yet. `bench compare` makes some.")
    for line in _lines(runs, states):
        click.echo(line)
    for key, job in jobs.items():
        if key.startswith("scores-"):
            notice(f"Slurm job {job} has yet to write the scores and tables. Its log: {queue.logs(store, key)}")


def _lines(runs: Sequence[StoredRun], states: Sequence[StageState]) -> Iterator[str]:
    """A line for each run, with its stages below it unless it is one finished stage. Then the stages of no run."""
    by_id = {state.id: state for state in states}
    for run in runs:
        yield f"{run.id}  {run.method:<16} {run.status:<8} {run.date.astimezone():%Y-%m-%d %H:%M}  {run.description}"
        if len(run.stages) > 1 or run.status != "done":
            yield from (f"  {by_id[stage].line()}" for stage in run.stages if stage in by_id)
    yield from (state.line() for state in states if not state.runs)


def _states(store: Store, jobs: dict[str, str], runs: Sequence[StoredRun]) -> list[StageState]:
    methods: Mapping[str, set[str]] = defaultdict(set)
    for entry in store.entries():
        for stage in entry.stages:
            methods[stage].add(f"{entry.label} ({entry.task}, {entry.preset})")
    users: Mapping[str, list[StoredRun]] = defaultdict(list)
    for run in runs:
        for stage in set(run.stages):
            users[stage].append(run)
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
                runs=users[folder.id],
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
