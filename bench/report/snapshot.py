"""A store that reads its records once, although every table asks for them."""

from dataclasses import dataclass, field
from functools import cached_property

from bench.schema.records import Entry, Score
from bench.store import StageFolder, Store


@dataclass(frozen=True)
class Snapshot(Store):
    _scores: dict[int, list[Score]] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store) -> "Snapshot":
        return store if isinstance(store, Snapshot) else cls(store.root)

    @cached_property
    def _all_entries(self) -> list[Entry]:
        return super().all_entries()

    @cached_property
    def _entries(self) -> list[Entry]:
        return super().entries()

    @cached_property
    def _stages(self) -> list[StageFolder]:
        return super().stages()

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        return super()._listing()

    def all_entries(self) -> list[Entry]:
        return self._all_entries

    def entries(self) -> list[Entry]:
        return self._entries

    def stages(self) -> list[StageFolder]:
        return self._stages

    def _listing(self) -> dict[str, list[str]]:
        return self._names

    def scores(self, entry: Entry) -> list[Score]:
        if id(entry) not in self._scores:
            self._scores[id(entry)] = super().scores(entry)
        return self._scores[id(entry)]
