"""Which frames are for training and which for testing: by the root's lists, or by a rule."""

import hashlib
import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection, Container, Sequence
from pathlib import Path

from bench.data.dataset import Split
from bench.data.images import SUFFIXES
from bench.data.text import read_text
from bench.errors import BenchError

SPLITS: tuple[Split, ...] = ("train", "test")

Identify = Callable[[str], str | None]
"""From a listed path to the layout's key for that frame, or to None if the layout can have no such picture."""

FIRST_PICTURE = re.compile(rf".*?(?:{'|'.join(map(re.escape, SUFFIXES))})(?=\s|$)", re.IGNORECASE)
DRIVE_AND_NUMBER = re.compile(r"(\S+_sync)/?\s+(\d{1,10})\s+([lr])")
OUTSIDE = re.compile(r"/|[A-Za-z]:/|\.\.(/|$)")


def stem(name: str) -> str:
    """A path without its file type, and with accents spelt one way: what stays equal across copies and mirrors."""
    base, dot, suffix = name.rpartition(".")
    return unicodedata.normalize("NFC", base if (dot + suffix).lower() in (*SUFFIXES, ".npy") else name)


def read_list(path: Path, identify: Identify, known: Container[str] = ()) -> list[str]:
    """The key of each line's first picture, in order. A line that is in `known` is one name, whatever it holds."""
    lines: dict[str, int] = {}
    for number, text in enumerate(read_text(path).split("\n"), start=1):
        line = text.strip().replace("\\", "/")
        if not line:
            continue
        try:
            name = line if line in known else _first_picture(line)
            key = identify(name)
            if key is None:
                raise ValueError(f"'{name}' is not the path of a picture in this layout. See docs/datasets.md.")
            if key in lines:
                raise ValueError(f"'{name}' is already on line {lines[key]}. List each frame once.")
        except ValueError as error:
            raise BenchError(f"{path}, line {number}: {error}") from error
        lines[key] = number
    return list(lines)


def _first_picture(line: str) -> str:
    if picture := FIRST_PICTURE.match(line):
        line = picture[0]
    elif frame := DRIVE_AND_NUMBER.fullmatch(line):
        if frame[3] == "r":
            raise ValueError("'r' names the right camera, but frames are seen from the left. Keep the lines with 'l'.")
        line = f"{frame[1]}/image_02/data/{int(frame[2]):010d}.png"
    if "\0" in line:
        raise ValueError("this is not UTF-8 text. Save the file as UTF-8.")
    name = posixpath.normpath(line)
    if OUTSIDE.match(name):
        raise ValueError(f"'{line}' is not a path below the dataset's root. Write it relative to the list's folder.")
    return name


def listed(
    root: Path, split: Split, present: Sequence[str], identify: Identify, known: Container[str] = ()
) -> list[str] | None:
    """The split's keys by its list; else all that the other list leaves over; None where the root has no list."""
    other: Split = "test" if split == "train" else "train"
    if own := list_file(root, split):
        return read_list(own, identify, known)
    if others := list_file(root, other):
        taken = set(read_list(others, identify, known))
        return [key for key in present if key not in taken]
    return None


def list_file(root: Path, split: Split) -> Path | None:
    path = root / f"{split}.txt"
    return path if path.is_file() else None


def unlisted(names: Sequence[str], split: Split) -> list[str]:
    """Without lists: the subfolders called train and test (or val) if there are such, else all but a held-out tenth."""
    tops = {name.partition("/")[0] for name in names if "/" in name}
    test = next((folder for folder in ("test", "val") if folder in tops), None)
    if test and "train" in tops:
        return [name for name in names if name.startswith(f"{test if split == 'test' else 'train'}/")]
    return take(names, split, held_out(names))


def take(keys: Sequence[str], split: Split, test: Container[str]) -> list[str]:
    return [key for key in keys if (key in test) == (split == "test")]


def held_out(names: Collection[str]) -> set[str]:
    """About a tenth, each name deciding for itself, so that adding files moves no training picture into the test set.

    Where that would leave a split empty, the name nearest to it crosses over.
    """
    ranks = {name: hashlib.sha256(stem(name).encode(errors="surrogateescape")).digest() for name in names}
    order = sorted(set(ranks.values()))
    if len(order) < 2:
        return set()
    count = sum(int.from_bytes(rank) < 2**256 // 10 for rank in order)
    chosen = set(order[: min(max(count, 1), len(order) - 1)])
    return {name for name, rank in ranks.items() if rank in chosen}
