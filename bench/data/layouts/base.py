"""What the layouts share."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.data.dataset import Dataset
from bench.data.images import SUFFIXES, entries, natural
from bench.data.splits import stem
from bench.schema.methods import Domain

FOG = ("fog", "foggy")  # two names of one part


@dataclass(frozen=True)
class Layout:
    title: str
    shape: str
    """What its root holds, for messages."""
    folders: str
    """A pattern for the names of its own folders in the root."""
    recognise: Callable[[Path], bool]
    open: Callable[[Path, str, str | None], Dataset]
    """From the root, the dataset's name and the part that is wanted. It ignores a part that it does not have."""
    names: tuple[str, ...] = ()
    """The published datasets that have this layout. It is preferred for them where one root holds several."""
    sides: Mapping[Domain, str] = field(default_factory=dict)
    """The part for each side, if that is what tells its parts apart."""


def opened(layout: Layout, root: Path, name: str, part: str | None, side: Domain | None) -> Dataset:
    if side and part not in layout.sides.values():
        part = layout.sides.get(side, part)
    return replace(layout.open(root, name, part), published_as=layout.names)


def subfolders(folder: Path, pattern: str = ".*") -> list[str]:
    names = [entry.name for entry in entries(folder) if re.fullmatch(pattern, entry.name) and entry.is_dir()]
    return sorted(names, key=natural)


class Listing:
    """Finds files whatever their type, with one listing a folder and no call a file."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._folders: dict[str, tuple[Path, set[str], dict[str, str]]] = {}

    def stems(self, folder: str, pattern: str) -> list[str]:
        """Sorted as text, which is their order where numbers have a fixed width."""
        return sorted(filter(re.compile(pattern).fullmatch, self._list(folder)[2]))

    def find(self, folder: str, name: str) -> Path:
        """That file, or else one that differs only in type. The path is given even where there is neither."""
        path, names, by_stem = self._list(folder)
        return path / (name if name in names or not names else by_stem.get(stem(name), name))

    def has(self, folder: str, name: str) -> bool:
        return stem(name) in self._list(folder)[2]

    def _list(self, folder: str) -> tuple[Path, set[str], dict[str, str]]:
        if folder not in self._folders:
            path = self.root / folder
            names = {entry.name for entry in entries(path) if entry.name.lower().endswith((*SUFFIXES, ".npy"))}
            self._folders[folder] = path, names, {stem(name): name for name in sorted(names)}
        return self._folders[folder]
