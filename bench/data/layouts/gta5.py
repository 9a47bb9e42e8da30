"""GTA5 (Richter et al., 2016). It is a source only, so every frame is for training."""

import re
from contextlib import suppress
from pathlib import Path

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import entries, opened, read_label, read_photo
from bench.data.labels import LAST_CITYSCAPES_ID, class_set, read_cityscapes_ids
from bench.data.layouts.base import Layout, Listing, subfolders
from bench.data.splits import SPLITS, list_file, listed
from bench.data.text import read_text
from bench.errors import BenchError

NUMBER = r"\d{5}"  # so not the `00001_labelTrainIds.png` that converters leave beside a label
SIZE = (1914, 1052)
ROAD_AND_SIDEWALK = [128, 64, 128, 244, 35, 232]  # entries 7 and 8 of the labels' palette
LAST_TRAIN_ID = 18


def recognise(root: Path) -> bool:
    """Own data has the same folder names, so the labels themselves tell."""
    if not subfolders(root, "images") or (root / "classes.txt").exists():
        return False
    labels = sorted(entry.path for entry in entries(root / "labels") if re.fullmatch(rf"{NUMBER}\.png", entry.name))
    return any(_is_label(Path(label)) for label in labels[:3])


def _is_label(path: Path) -> bool:
    """Whether it has the publisher's palette, or if that was stripped, the publisher's size and ids."""
    with suppress(BenchError), opened(path, ("PNG",)) as image:
        if image.mode == "P":
            return (image.getpalette() or [])[21:27] == ROAD_AND_SIDEWALK
        return image.size == SIZE and LAST_TRAIN_ID < int(read_label(path).max()) <= LAST_CITYSCAPES_ID
    return False


def open_gta5(root: Path, name: str, part: str | None) -> Dataset:
    listing, classes = Listing(root), class_set("cityscapes")
    present = listing.stems("images", NUMBER)

    def frame(key: str) -> Frame:
        image, label = (listing.find(folder, f"{key}.png") for folder in ("images", "labels"))
        fields = {"image": Field(read_photo, (image,)), "label": Field(read_cityscapes_ids, (label,), classes)}
        return Frame(f"images/{image.name}", fields)

    def list_frames(split: Split) -> list[Frame]:
        keys = listed(root, split, present, _identify) if _lists_frames(root) else None
        if keys is None:
            keys = present if split == "train" else []
        return [frame(key) for key in keys]

    return Dataset(
        name, LAYOUT.title, root, list_frames, classes=classes, stretch_maps=True, picture_folders=("images",)
    )


def _lists_frames(root: Path) -> bool:
    """Whether a list names any frame. Some copies come with two empty ones."""
    files = [list_file(root, split) for split in SPLITS]
    return any(read_text(file).strip() for file in files if file)


def _identify(name: str) -> str | None:
    match = re.fullmatch(rf"(?:images/)?({NUMBER})(?:\.\w+)?", name)
    return match[1] if match else None


LAYOUT = Layout(
    "GTA5", "images/ and labels/, with the publisher's palette", "images|labels", recognise, open_gta5, ("gta5",)
)
