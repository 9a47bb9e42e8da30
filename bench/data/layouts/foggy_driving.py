"""Foggy Driving (Sakaridis et al., 2018): a test set of 33 finely and 68 coarsely labelled pictures."""

import re
from pathlib import Path

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_photo
from bench.data.labels import class_set
from bench.data.layouts.base import Layout, Listing, subfolders
from bench.data.layouts.cityscapes import label_field
from bench.data.splits import listed, read_list

LABELS = {"test": "gtFine", "test_extra": "gtCoarse"}
RECORDS = "pedestrian|public|web"
DENSE_LIST = "lists_file_names/leftImg8bit_testdense_filenames.txt"
LISTED = re.compile(r"(?:leftImg8bit/)?(test(?:_extra)?/[^/]+/[^/]+)_leftImg8bit(?:\.\w+)?")


def recognise(root: Path) -> bool:
    return any(subfolders(root / "leftImg8bit" / folder, RECORDS) for folder in LABELS)


def open_driving(root: Path, name: str, part: str | None) -> Dataset:
    listing, classes = Listing(root), class_set("cityscapes")
    has_labels = bool(subfolders(root, "|".join(LABELS.values())))
    parts = ("dense",) if (root / DENSE_LIST).is_file() else ()
    present = [
        f"{folder}/{record}/{picture.removesuffix('_leftImg8bit')}"
        for folder in LABELS
        for record in subfolders(root / "leftImg8bit" / folder, RECORDS)
        for picture in listing.stems(f"leftImg8bit/{folder}/{record}", ".+_leftImg8bit")
    ]

    def frame(key: str) -> Frame:
        folder, record, shot = key.split("/")
        image = listing.find(f"leftImg8bit/{folder}/{record}", f"{shot}_leftImg8bit.png")
        fields = {"image": Field(read_photo, (image,))}
        if has_labels:
            package = LABELS[folder]
            fields["label"] = label_field(listing, f"{package}/{folder}/{record}", f"{shot}_{package}", classes)
        return Frame(f"leftImg8bit/{folder}/{record}/{image.name}", fields)

    def list_frames(split: Split) -> list[Frame]:
        keys = listed(root, split, present, _identify)
        if keys is None:
            keys = present if split == "test" else []
        if part in parts and split == "test":
            keys = read_list(root / DENSE_LIST, _identify)
        return [frame(key) for key in keys]

    title = f"{LAYOUT.title} ({part})" if part in parts else LAYOUT.title
    return Dataset(
        name,
        title,
        root,
        list_frames,
        classes=classes,
        parts=parts,
        weather="fog",
        picture_folders=tuple(f"leftImg8bit/{folder}" for folder in LABELS),
    )


def _identify(name: str) -> str | None:
    match = LISTED.fullmatch(name)
    return match[1] if match else None


LAYOUT = Layout(
    "Foggy Driving",
    "leftImg8bit/test/ and leftImg8bit/test_extra/",
    "leftImg8bit|gtFine|gtCoarse",
    recognise,
    open_driving,
    ("foggy-driving",),
)
