"""Cityscapes and Foggy Cityscapes. `val` is the test split, because the labels of `test` are withheld."""

import re
from pathlib import Path

import numpy as np

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_depth, read_photo
from bench.data.labels import class_set, read_cityscapes_ids
from bench.data.layouts.base import FOG, Layout, Listing, subfolders
from bench.data.splits import listed
from bench.data.text import read_positive
from bench.errors import BenchError

CLEAR, FOGGY = "leftImg8bit", "leftImg8bit_foggy"
SPLIT_FOLDERS = {"train": "train", "test": "val"}
LISTED = re.compile(r"(?:leftImg8bit\w*/)?(\w+/[^/]+/[^/]+_\d{6}_\d{6})(?:_leftImg8bit[\w.]*)?")


def recognise(root: Path) -> bool:
    return any(subfolders(root / top, "train|val") for top in (CLEAR, FOGGY))


def open_cityscapes(root: Path, name: str, part: str | None) -> Dataset:
    listing, classes = Listing(root), class_set("cityscapes")
    folders = subfolders(root)
    top = FOGGY if part in FOG or (part != "clear" and CLEAR not in folders) else CLEAR
    pictures = [
        f"{folder}/{city}/{picture}"
        for folder in SPLIT_FOLDERS.values()
        for city in subfolders(root / top / folder)
        for picture in listing.stems(f"{top}/{folder}/{city}", rf".+_{top}" + (r"_beta_0\.\d+" if top == FOGGY else ""))
    ]
    if not pictures:
        raise BenchError(f"Cityscapes in {root} has no pictures in {top}/train/<city>/ or val/. Unpack {top} there.")
    title, ending = "Cityscapes", f"_{CLEAR}"
    if top == FOGGY:
        beta = max({picture.rpartition("_")[2] for picture in pictures}, key=float)
        title, ending = f"Foggy Cityscapes (beta {beta})", f"_{FOGGY}_beta_{beta}"
    present = list(dict.fromkeys(picture.rpartition(f"_{CLEAR}")[0] for picture in pictures))

    def frame(key: str) -> Frame:
        folder, city, shot = key.split("/")

        def file(package: str, ending: str) -> Path:
            return listing.find(f"{package}/{folder}/{city}", f"{shot}{ending}.png")

        image = file(top, ending)
        camera = root / f"camera/{key}_camera.json"
        fields = {"image": Field(read_photo, (image,))}
        if "gtFine" in folders:
            fields["label"] = Field(read_cityscapes_ids, (file("gtFine", "_gtFine_labelIds"),), classes)
        if "disparity" in folders:
            fields["depth"] = Field(_read_depth, (file("disparity", "_disparity"), camera))
        if "rightImg8bit" in folders and top == CLEAR:
            fields["right"] = Field(read_photo, (file("rightImg8bit", "_rightImg8bit"),))
            fields["stereo"] = Field(_read_stereo, (camera, image))
        return Frame(f"{top}/{folder}/{city}/{image.name}", fields, group=city, scene=f"cityscapes:{shot}")

    def list_frames(split: Split) -> list[Frame]:
        keys = listed(root, split, present, _identify)
        if keys is None:
            keys = [key for key in present if key.startswith(f"{SPLIT_FOLDERS[split]}/")]
        return [frame(key) for key in keys]

    weather = "fog" if top == FOGGY else "clear"
    return Dataset(name, title, root, list_frames, classes=classes, parts=("clear", *FOG), weather=weather)


def _identify(name: str) -> str | None:
    match = LISTED.fullmatch(name)
    return match[1] if match else None


def _focal_by_baseline(camera: Path) -> float:
    return read_positive(camera, "intrinsic", "fx") * read_positive(camera, "extrinsic", "baseline")


def _read_depth(path: Path, camera: Path) -> np.ndarray:
    disparity = (read_depth(path, 1) - 1) / 256
    return np.divide(_focal_by_baseline(camera), disparity, out=np.zeros_like(disparity), where=disparity > 0)


def _read_stereo(camera: Path, image: Path) -> np.ndarray:
    return np.array(_focal_by_baseline(camera) / read_photo(image).shape[1], dtype=np.float32)


LAYOUT = Layout(
    "Cityscapes",
    "leftImg8bit/ or leftImg8bit_foggy/",
    r"(left|right)Img8bit\w*|gtFine|gtCoarse|disparity",
    recognise,
    open_cityscapes,
    ("cityscapes",),
)
