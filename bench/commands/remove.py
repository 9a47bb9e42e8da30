"""`bench runs remove`: taking one run out of the store and the tables."""

import re
from dataclasses import dataclass

from bench.commands import clean
from bench.commands.clean import Item
from bench.commands.stored_runs import records, unknown_run
from bench.errors import BenchError
from bench.pipeline import publishing
from bench.pipeline.session import Session
from bench.planning import picker
from bench.planning.lineage import behind
from bench.schedule import queue
from bench.schema.records import Entry
from bench.store import ID, StageFolder, Store
from bench.support.console import notice


@dataclass(frozen=True)
class Removal:
    """What goes with a run, and which of its stages stay."""

    entries: list[Entry]
    items: list[Item]
    """In an order that may be cut short: entries before what they name, and the stage that gives the id last."""
    spared: list[StageFolder]


def remove(session: Session, run: str, yes: bool) -> bool:
    """List what goes with a run, ask, and remove it. Return whether it was removed."""
    removal = survey(session.store, run)
    notice(
        f"The run:{picker.listed(removal.entries)}" if removal.entries else f"The stage {run}, which no entry names."
    )
    sizes = clean.show(removal.items)
    for folder in removal.spared:
        notice(f"{folder.path.name} stays, as other runs use it.")
    if not clean.confirmed(yes):
        return False
    if survey(session.store, run).items != removal.items:
        raise BenchError("The store changed in the meantime, so nothing was removed. Repeat the command.")
    for item in removal.items:
        if not item.remove():
            raise BenchError(f"{item.path} is in use or may not be deleted. Repeat the command to remove the rest.")
    _republish(session)
    notice(f"Removed the run {run}, which freed {sum(sizes.values()):,.1f} MB.")
    return True


def survey(store: Store, run: str) -> Removal:
    """What would go. A run that is training, or that only others' stages make up, is refused."""
    everything = records(store)
    own = [entry for entry in everything if entry.stages[-1] == run]
    if not re.fullmatch(ID, run) or not (own or store.find(run)):
        raise unknown_run(store, run)
    stages = {run, *(stage for entry in own for stage in entry.stages)}
    _require_idle(store, run, stages)

    reached = behind(store, stages)
    named = {stage for entry in everything if entry.stages[-1] != run for stage in entry.stages}
    needed = behind(store, named | {folder.id for folder in store.stages()} - reached)
    if not own and run in named:
        raise unknown_run(store, run)
    going = sorted(reached - needed, key=lambda stage: (stage == run, stage))

    items = [Item("entry", path) for path in store.entry_files(run)]
    scores = (store.root / "scores" / stage for stage in dict.fromkeys([run, *going]))
    items += [Item("scores", path) for path in scores if path.exists()]
    items += [Item("stage", folder.path, folder.lock) for stage in going for folder in store.copies(stage)]
    if not items:
        raise BenchError(f"The stage {run} is all that is left of its run, and other runs use it. Remove those.")
    return Removal(own, items, [folder for stage in sorted(stages & needed) for folder in store.copies(stage)])


def _require_idle(store: Store, run: str, stages: set[str]) -> None:
    jobs = queue.submitted(store)
    for stage in sorted(stages):
        if stage in jobs:
            raise BenchError(f"The run {run} is in Slurm's queue. Run `scancel {jobs[stage]}` first.")
        if any(folder.status() == "running" for folder in store.copies(stage)):
            raise BenchError(f"The run {run} is training now, at its stage {stage}. Stop it first.")


def _republish(session: Session) -> None:
    """Write again what the store had made from its records."""
    root = session.store.root
    if (root / "tables").is_dir():
        publishing.write_tables(session)
    if (root / "report").is_dir():
        publishing.refresh(session)
