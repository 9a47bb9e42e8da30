"""Folders of pictures and nothing else: a plain one, or CycleGAN's trainA and trainB."""

from pathlib import Path

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import find_names, read_photo
from bench.data.layouts.base import Layout, subfolders
from bench.data.splits import held_out, listed, stem, take

PLAIN_TITLE = "image folder"


def open_plain(root: Path, name: str, names: list[str]) -> Dataset:
    """`names` are its pictures. Subfolders called train and test (or val) are its split."""
    tops = {picture.partition("/")[0] for picture in names}
    test = next((folder for folder in ("test", "val") if folder in tops), None)
    return _dataset(root, name, PLAIN_TITLE, names, ("train", test) if "train" in tops and test else None)


def recognise_domains(root: Path) -> bool:
    return len(subfolders(root, "train[AB]")) == 2


def open_domains(root: Path, name: str, role: str | None) -> Dataset:
    side, other = "BA" if role in ("foggy", "kitti") else "AB"
    train, test = ([f"{top}/{found}" for found in find_names(root / top)] for top in (f"train{side}", f"test{side}"))
    parts = (f"train{side}", f"test{side}") if test else None
    return _dataset(root, name, f"trainA/trainB ({side})", train + test, parts, (f"train{other}/", f"test{other}/"))


def _dataset(
    root: Path, name: str, title: str, names: list[str], parts: tuple[str, str] | None, foreign: tuple[str, ...] = ()
) -> Dataset:
    """`parts` are the subfolders for training and testing. Listed paths that start as in `foreign` are not ours."""

    def list_frames(split: Split) -> list[Frame]:
        known, by_stem = set(names), {stem(picture): picture for picture in names}
        chosen = listed(
            root, split, names, lambda line: line if line in known else by_stem.get(stem(line), line), known
        )
        if chosen is None and parts:
            chosen = [picture for picture in names if picture.startswith(f"{parts[split == 'test']}/")]
        elif chosen is None:
            chosen = take(names, split, held_out(names))
        return [
            Frame(picture, {"image": Field(read_photo, (root / picture,))})
            for picture in chosen
            if not picture.startswith(foreign)
        ]

    return Dataset(name, title, root, list_frames)


DOMAINS = Layout("trainA/trainB", "trainA/ and trainB/", "(train|test)[AB]", recognise_domains, open_domains)
