"""A store that reads its records once, although every table asks for them."""

from dataclasses import dataclass, field
from functools import cached_property

from bench.report.grouping import grouped
from bench.schema.records import Entry, Score
from bench.store import StageFolder, Store


@dataclass(frozen=True)
class Snapshot(Store):
    _scores: dict[int, list[Score]] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store) -> "Snapshot":
        return store if isinstance(store, Snapshot) else cls(store.root)

    @cached_property
    def _entries(self) -> list[Entry]:
        return super().entries()

    @cached_property
    def _folders(self) -> dict[str, StageFolder]:
        """By id. Of two that merged stores hold, a finished one counts, and else the first."""
        namesakes = grouped(self.stages(), lambda folder: folder.id)
        return {same[0].id: max(same, key=lambda folder: folder.done) for same in namesakes}

    def entries(self) -> list[Entry]:
        return self._entries

    def find(self, stage_id: str) -> StageFolder | None:
        return self._folders.get(stage_id)

    def scores(self, entry: Entry) -> list[Score]:
        if id(entry) not in self._scores:
            self._scores[id(entry)] = super().scores(entry)
        return self._scores[id(entry)]
