"""Which frames are for training and which for testing: by the root's lists, or by a rule."""

import hashlib
import posixpath
import re
import unicodedata
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from pathlib import Path

from bench.data.clips import find_clips
from bench.data.dataset import Split
from bench.data.images import SUFFIXES, entries
from bench.data.split_names import SplitName, split_named, tested_on
from bench.errors import BenchError

SPLITS: tuple[Split, ...] = ("train", "test")
GAP_FRAMES = 50  # two seconds, where the frame rate is not known

Identify = Callable[[str], str | None]
"""From a listed path to the layout's key for that frame, or to None if the layout can have no such picture."""

NOT_UTF_8 = re.compile("[\0\udc80-\udcff]")
FIRST_PICTURE = re.compile(rf".*?(?:{'|'.join(map(re.escape, SUFFIXES))})(?=[\s,;\"]|$)", re.IGNORECASE)
DRIVE_AND_NUMBER = re.compile(r"(\S+_sync)/?\s+(\d{1,10})\s+([lr])")
OUTSIDE = re.compile(r"/|[A-Za-z]:/|\.\.(/|$)")


def stem(name: str) -> str:
    """A path without its file type, and with accents spelt one way: what stays equal across copies and mirrors."""
    base, dot, suffix = name.rpartition(".")
    return unicodedata.normalize("NFC", base if (dot + suffix).lower() in (*SUFFIXES, ".npy") else name)


def read_list(path: Path, identify: Identify, known: Container[str] = ()) -> list[str]:
    """The key of each line's first picture, in order. A line that is in `known` is one name, whatever it holds."""
    lines: dict[str, int] = {}
    if not path.is_file():
        raise BenchError(f"{path} does not exist.")
    # Bytes that are not UTF-8 are kept, since a file's name may have them.
    for number, text in enumerate(path.read_text("utf-8-sig", "surrogateescape").split("\n"), start=1):
        line = text.strip().replace("\\", "/")
        if not line.strip(",;") or (line.startswith("#") and not FIRST_PICTURE.match(line)):
            continue
        try:
            name = next((whole for whole in (text, line) if whole in known), None) or _first_picture(line)
            if name not in known and NOT_UTF_8.search(name):
                raise ValueError("this is not UTF-8 text. Save the file as UTF-8.")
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
    line = line.removeprefix('"')
    if picture := FIRST_PICTURE.match(line):
        line = picture[0]
    elif frame := DRIVE_AND_NUMBER.fullmatch(line):
        if frame[3] == "r":
            raise ValueError("'r' names the right camera, but frames are seen from the left. Keep the lines with 'l'.")
        line = f"{frame[1]}/image_02/data/{int(frame[2]):010d}.png"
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
    if split == "val":
        return [] if any(list_file(root, one) for one in SPLITS) else None
    if others := list_file(root, other):
        taken = set(read_list(others, identify, known))
        return [key for key in present if key not in taken]
    return None


def list_file(root: Path, split: Split) -> Path | None:
    """The root's list for a split. `val.txt` is the test list only if it is alone, as `train.txt` leaves the rest.

    That rest holds the frames of `val.txt`, so it is the list for validation only beside `test.txt`.
    """
    names = sorted(entry.name for entry in entries(root) if entry.name.lower().endswith(".txt") and entry.is_file())
    lists = {split_named(name[: -len(".txt")]): root / name for name in names}
    lists |= {plain: root / f"{plain}.txt" for plain in SPLITS if f"{plain}.txt" in names}
    if split == "test" and "train" not in lists:
        return lists.get("test") or lists.get("val")
    return lists.get(split) if split != "val" or "test" in lists else None


def unlisted(pictures: Mapping[str, Path], split: Split) -> list[str]:
    """The split of pictures without lists: by folder, or else by a rule that keeps a video's frames together."""
    if (chosen := by_folder(list(pictures), split)) is not None:
        return chosen
    if split == "val":
        return []
    clips = find_clips({stem(name): path for name, path in pictures.items()})
    filmed = {key for keys in clips.values() for key in keys}
    stills = [name for name in pictures if stem(name) not in filmed]
    keys = [stem(name) for name in take(stills, split, held_out(stills))]
    if len(clips) == 1:
        [frames] = clips.values()
        keys += [frames[index] for index in by_time(len(frames), GAP_FRAMES, split)]
    else:
        keys += [key for clip in take(list(clips), split, held_out(clips)) for key in clips[clip]]
    wanted = set(keys)
    return [name for name in pictures if stem(name) in wanted]


def by_folder(names: Sequence[str], split: Split) -> list[str] | None:
    """The files in folders that are named after the split, at any depth. None if there is no such pair of splits.

    Where only the test split has a folder, the files outside it are for training.
    """
    paths = {name: name.rpartition("/")[0] for name in names}
    named = {folder: [split_named(step) for step in folder.split("/")] for folder in set(paths.values())}
    splits: dict[str, SplitName | None] = {folder: steps[0] for folder, steps in named.items()}
    if "train" not in splits.values() or not tested_on(splits.values()):
        splits = {folder: next(filter(None, steps), None) for folder, steps in named.items()}
    test, train = tested_on(splits.values()), "train" if "train" in splits.values() else None
    if not test or train not in splits.values():
        return None
    if split == test == "val":
        return []
    wanted = {"train": train, "test": test, "val": "val"}[split]
    return [name for name, folder in paths.items() if splits[folder] == wanted]


def by_time(frames: int, gap: int, split: Split) -> range:
    """A lone clip's last tenth is for testing. The gap before it is for neither, though never more than a quarter."""
    if split == "val":
        return range(0)
    start = frames - max(frames // 10, 1)
    return range(start, frames) if split == "test" else range(start - max(min(gap, frames // 4), 1))


def take(keys: Sequence[str], split: Split, test: Container[str]) -> list[str]:
    return [key for key in keys if split == ("test" if key in test else "train")]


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
