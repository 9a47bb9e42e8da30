"""Which stored run is meant. A run is known by the id of its last stage, which several entries can share."""

import shlex
from collections.abc import Callable, Collection, Sequence

from bench.errors import BenchError
from bench.schema.records import Entry
from bench.store import Store


def finished(store: Store, tasks: Collection[str]) -> list[Entry]:
    """The entries for these tasks whose last stage is trained, oldest first."""
    entries = [entry for entry in store.entries() if entry.task in tasks]
    return [entry for entry in entries if (folder := store.find(entry.stages[-1])) and folder.done]


def pick(
    entries: Sequence[Entry], tasks: Sequence[str], option: str, preferred: Callable[[Entry], bool] = lambda _: True
) -> Entry:
    """The newest entry of the one run among these. `option` is how the user would name one of several.

    An earlier task goes first, then a method in full before its ablations, then what is `preferred`.
    """

    def rank(entry: Entry) -> tuple[int, bool, bool]:
        return tasks.index(entry.task), bool(entry.ablation), not preferred(entry)

    best = min(map(rank, entries))
    found = [entry for entry in entries if rank(entry) == best]
    if (count := len({entry.stages[-1] for entry in found})) > 1:
        raise BenchError(f"{count} finished runs of {found[0].method} match. Choose one with {option}:{listed(found)}")
    return found[-1]


def describe(entry: Entry) -> str:
    """What tells a run from others, on one line."""
    data = " -> ".join(data.name for data in entry.data.values())
    changed = [f"{key}={shlex.quote(str(value))}" for key, value in entry.settings.items()]
    return ", ".join([entry.label, entry.task, data, f"preset {entry.preset}", f"seed {entry.seed}", *changed])


def listed(entries: Sequence[Entry]) -> str:
    """An indented line for each run and its data."""
    return "".join(dict.fromkeys(f"\n  {entry.stages[-1]}  {describe(entry)}" for entry in entries))
