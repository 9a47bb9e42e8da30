"""The runs in a store, finished or not. A run is known by the id of its last stage."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from bench.errors import BenchError
from bench.planning import picker
from bench.schedule import queue
from bench.schema.methods import Settings
from bench.schema.records import Entry
from bench.store import Store

PRECEDENCE = ("running", "queued", "failed", "stopped", "done")
"""A run has the first of these that any of its stages has."""


@dataclass(frozen=True)
class StoredRun:
    """One run as `bench runs` shows it."""

    id: str
    method: str
    ablation: str
    task: str
    preset: str
    seed: int
    settings: Settings
    """Those that differ from the preset."""
    data: dict[str, str]
    status: str
    date: datetime
    """When it finished, or else when its command was last given."""
    stages: tuple[str, ...]
    description: str


def records(store: Store) -> list[Entry]:
    """The entries of all runs, with those that have not been scored yet or whose plugin has been edited since."""
    return [*store.all_entries(), *store.started()]


def stored_runs(store: Store, jobs: dict[str, str]) -> list[StoredRun]:
    """Oldest first. `jobs` is what Slurm holds."""
    statuses = {folder.id: queue.state(store, folder, jobs)[0] for folder in store.stages()}
    distinct = {(entry.stages, picker.describe(entry)): entry for entry in records(store)}
    return sorted((_run(store, entry, statuses) for entry in distinct.values()), key=lambda run: run.date)


def _run(store: Store, entry: Entry, statuses: Mapping[str, str]) -> StoredRun:
    last = store.find(entry.stages[-1])
    finished = last.run().created if last and last.done else None
    status = min((statuses.get(stage, "stopped") for stage in entry.stages), key=PRECEDENCE.index)
    edited = "" if store.code.current(entry.code) else ", an earlier version of its code"
    return StoredRun(
        id=entry.stages[-1],
        method=entry.method,
        ablation=entry.ablation,
        task=entry.task,
        preset=entry.preset,
        seed=entry.seed,
        settings=entry.settings,
        data={str(domain): data.name for domain, data in entry.data.items()},
        status="done" if finished else status,
        date=finished or entry.created,
        stages=entry.stages,
        description=picker.describe(entry) + edited,
    )


def unknown_run(store: Store, run: str) -> BenchError:
    """The error for an id that no run has."""
    if users := [entry for entry in records(store) if run in entry.stages]:
        return BenchError(f"{run} is a stage and not a run. Name a run that has it:{picker.listed(users)}")
    return BenchError(f"{store.root} has no run '{run}'. `bench runs` shows the ids.")
