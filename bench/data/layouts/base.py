"""What the layouts share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.data.dataset import Dataset
from bench.data.images import SUFFIXES, entries, natural
from bench.data.splits import stem


@dataclass(frozen=True)
class Layout:
    title: str
    shape: str
    """What its root holds, for messages."""
    folders: str
    """A pattern for the names of its own folders in the root."""
    recognise: Callable[[Path], bool]
    open: Callable[[Path, str, str | None], Dataset]
    """From the root, the dataset's name and the role."""
    roles: tuple[str, ...] = ()
    """It is preferred for these where one root holds several layouts."""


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

    def _list(self, folder: str) -> tuple[Path, set[str], dict[str, str]]:
        if folder not in self._folders:
            path = self.root / folder
            names = {entry.name for entry in entries(path) if entry.name.lower().endswith((*SUFFIXES, ".npy"))}
            self._folders[folder] = path, names, {stem(name): name for name in sorted(names)}
        return self._folders[folder]
