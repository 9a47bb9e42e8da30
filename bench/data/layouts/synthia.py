"""SYNTHIA-RAND-CITYSCAPES (Ros et al., 2016). It is a source only, so every frame is for training."""

import re
from pathlib import Path

import numpy as np

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import opened, read_photo
from bench.data.labels import class_set, lookup_table
from bench.data.layouts.base import Layout, Listing
from bench.data.splits import listed
from bench.errors import BenchError

NUMBER = r"\d{7}"
IDS = {
    1: "sky", 2: "building", 3: "road", 4: "sidewalk", 5: "fence", 6: "vegetation", 7: "pole", 8: "car",
    9: "traffic_sign", 10: "person", 11: "bicycle", 12: "motorcycle", 15: "traffic_light", 16: "terrain", 17: "rider",
    18: "truck", 19: "bus", 20: "train", 21: "wall",
}  # fmt: skip
LAST_ID = 22


def recognise(root: Path) -> bool:
    return (root / "RGB").is_dir() and (root / "GT/LABELS").is_dir()


def open_synthia(root: Path, name: str, part: str | None) -> Dataset:
    listing, classes = Listing(root), class_set("synthia")
    present = listing.stems("RGB", NUMBER)

    def frame(key: str) -> Frame:
        image, label = (listing.find(folder, f"{key}.png") for folder in ("RGB", "GT/LABELS"))
        fields = {"image": Field(read_photo, (image,)), "label": Field(_read_label, (label,), classes)}
        return Frame(f"RGB/{image.name}", fields)

    def list_frames(split: Split) -> list[Frame]:
        keys = listed(root, split, present, _identify)
        if keys is None:
            keys = present if split == "train" else []
        return [frame(key) for key in keys]

    return Dataset(name, LAYOUT.title, root, list_frames, classes=classes, picture_folders=("RGB",))


def _identify(name: str) -> str | None:
    match = re.fullmatch(rf"(?:RGB/)?({NUMBER})(?:\.\w+)?", name)
    return match[1] if match else None


def _read_label(path: Path, *classes: str) -> np.ndarray:
    """The class is in the red channel of 16 bits, of which Pillow would keep only the empty high byte."""
    import cv2

    with opened(path, ("PNG",)) as image:
        image.verify()  # OpenCV gives no cause for a broken file
    stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if stored is None or stored.dtype != np.uint16 or stored[..., 2].max() > LAST_ID:
        raise BenchError(
            f"{path} is not a SYNTHIA label, which has 16 bits a channel and ids up to {LAST_ID} in the red one. "
            "Use the publisher's files."
        )
    return lookup_table(IDS, classes)[stored[..., 2].astype(np.uint8)]


LAYOUT = Layout("SYNTHIA", "RGB/ and GT/LABELS/", "RGB|GT|Depth", recognise, open_synthia, ("synthia",))
