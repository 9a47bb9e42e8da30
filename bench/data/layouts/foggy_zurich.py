"""Foggy Zurich (Sakaridis et al., 2018): unlabelled frames for training, and the 40 labelled ones of `testv2`.

Only the lists `light` and `medium` are trained on, since the publisher took what resembles a test frame out of them.
"""

import re
from pathlib import Path

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_photo
from bench.data.labels import class_set, read_cityscapes_ids, read_classes
from bench.data.layouts.base import Layout, Listing, subfolders
from bench.data.splits import list_file, read_list, stem

DENSITIES = ("light", "medium")
FOLDERS = "lists_file_names|gt_labelIds|gt_labelTrainIds"


def recognise(root: Path) -> bool:
    return bool(subfolders(root, FOLDERS) and subfolders(root / "RGB"))


def open_zurich(root: Path, name: str, part: str | None) -> Dataset:
    listing, classes = Listing(root), class_set("cityscapes")
    labels, reader = "gt_labelIds", read_cityscapes_ids
    if not (root / labels).is_dir():
        labels, reader = "gt_labelTrainIds", read_classes
    lists = {"train": [part] if part in DENSITIES else DENSITIES, "test": ["testv2"], "val": []}

    def frame(key: str, split: Split) -> Frame:
        recording, shot = key.split("/")
        image, label = (listing.find(f"{top}/{recording}", f"{shot}.png") for top in ("RGB", labels))
        fields = {"image": Field(read_photo, (image,))}
        if split != "train" and (root / labels).is_dir():
            fields["label"] = Field(reader, (label,), classes)
        return Frame(f"RGB/{recording}/{image.name}", fields, group=recording)

    def list_frames(split: Split) -> list[Frame]:
        own = list_file(root, split)
        files = [own] if own else [root / f"lists_file_names/RGB_{one}_filenames.txt" for one in lists[split]]
        keys = dict.fromkeys(key for file in files for key in read_list(file, _identify))
        return [frame(key, split) for key in keys]

    title = f"{LAYOUT.title} ({part})" if part in DENSITIES else LAYOUT.title
    return Dataset(name, title, root, list_frames, classes=classes, parts=DENSITIES, weather="fog")


def _identify(name: str) -> str | None:
    match = re.fullmatch(r"(?:RGB/)?([^/]+/[^/]+)", stem(name))
    return match[1] if match else None


LAYOUT = Layout(
    "Foggy Zurich",
    "RGB/<recording>/ and lists_file_names/",
    f"RGB|gt_color|{FOLDERS}",
    recognise,
    open_zurich,
    ("foggy-zurich",),
)
