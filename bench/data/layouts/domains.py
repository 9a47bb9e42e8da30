"""CycleGAN's two domains: `trainA/` and `trainB/`, however they are spelt or nested."""

import re
from pathlib import Path

from bench.data.dataset import Dataset, Frame, Split
from bench.data.images import find_names
from bench.data.layouts.base import Layout, subfolders
from bench.data.layouts.folders import choose, photo_frames
from bench.data.split_names import SplitName, split_named, tested_on
from bench.data.splits import unlisted

SIDES = ("A", "B")
SPELLINGS = (r"(?P<split>.+?)[-_ /]?(?P<side>[AB])", r"(?P<side>[AB])[-_ /]?(?P<split>.+)")


def _folders(root: Path) -> dict[tuple[str, SplitName], str]:
    """The folder of each side and split, such as `trainA`, `Test_B`, `train/A` or `B/val`."""
    folders = subfolders(root)
    for top in subfolders(root):
        inner = subfolders(root / top) if top.upper() in SIDES or split_named(top) else []
        if top.upper() in SIDES or {name.upper() for name in inner} <= set(SIDES):  # not the classes a, b and c
            folders += [f"{top}/{name}" for name in inner]
    matches = (re.fullmatch(spelling, folder, re.IGNORECASE) for folder in folders for spelling in SPELLINGS)
    return {
        (match["side"].upper(), split): match[0]
        for match in matches
        if match and (split := split_named(match["split"]))
    }


def recognise(root: Path) -> bool:
    return {(side, "train") for side in SIDES} <= _folders(root).keys()


def open_domains(root: Path, name: str, part: str | None) -> Dataset:
    side, folders = part if part in SIDES else SIDES[0], _folders(root)
    own = {split: folder for (one, split), folder in folders.items() if one == side}
    others = tuple(f"{folder}/" for folder in folders.values() if folder not in own.values())
    found = {split: [f"{folder}/{name}" for name in find_names(root / folder)] for split, folder in own.items()}
    held_out = tested_on([split for split, pictures in found.items() if pictures])
    train, test = found["train"], found[held_out] if held_out else []

    def by_folder(split: Split) -> list[str]:
        if split == "val":
            return found.get("val", []) if held_out == "test" else []
        if test:
            return test if split == "test" else train
        # Chosen by the names inside the folder, so that both domains hold out the same ones.
        inside = {path.removeprefix(f"{own['train']}/"): root / path for path in train}
        return [f"{own['train']}/{path}" for path in unlisted(inside, split)]

    def list_frames(split: Split) -> list[Frame]:
        chosen = choose(root, split, train + test, lambda: by_folder(split))
        return photo_frames(root, [path for path in chosen if not path.startswith(others)])

    title = f"{LAYOUT.title} ({side})"
    return Dataset(name, title, root, list_frames, parts=SIDES, picture_folders=tuple(own.values()))


LAYOUT = Layout(
    "trainA/trainB",
    "trainA/ and trainB/, or train/A/ and train/B/",
    "(train|test)[AB]",
    recognise,
    open_domains,
    sides={"source": "A", "target": "B"},
)
