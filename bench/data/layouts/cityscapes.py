"""Cityscapes and Foggy Cityscapes. `val` is the test split, because the labels of `test` are withheld."""

import math
import re
from pathlib import Path

import numpy as np

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_depth, read_photo
from bench.data.labels import class_set, read_cityscapes_ids, read_classes
from bench.data.layouts.base import FOG, Layout, Listing, subfolders
from bench.data.splits import listed
from bench.data.text import read_number, read_positive, read_text
from bench.errors import BenchError
from bench.schema.data import Camera, Classes

CLEAR, FOGGY = "leftImg8bit", "leftImg8bit_foggy"
FOGGY_DBF = f"{FOGGY}DBF"  # the later rendering, whose files are named as the first one's
SIZE = (1024, 2048)
CAMERA = Camera(1.105, 2.212, 0.417)  # that of Aachen, for a root without camera/
SPLIT_FOLDERS = {"train": "train", "test": "val"}
LISTED = re.compile(r"(?:leftImg8bit\w*/)?(\w+/[^/]+/[^/]+_\d{6}_\d{6})(?:_leftImg8bit[\w.]*)?")


def recognise(root: Path) -> bool:
    return any(subfolders(root / top, "train|val") for top in (CLEAR, FOGGY, FOGGY_DBF))


def open_cityscapes(root: Path, name: str, part: str | None) -> Dataset:
    listing, classes = Listing(root), class_set("cityscapes")
    folders = subfolders(root)
    foggy = part in FOG or part == "fog-dbf" or (part != "clear" and CLEAR not in folders)
    dbf = part == "fog-dbf" or (FOGGY_DBF in folders and FOGGY not in folders)
    top = (FOGGY_DBF if dbf else FOGGY) if foggy else CLEAR
    pictures = [
        f"{folder}/{city}/{picture}"
        for folder in SPLIT_FOLDERS.values()
        for city in subfolders(root / top / folder)
        for picture in listing.stems(f"{top}/{folder}/{city}", rf".+_{FOGGY}_beta_0\.\d+" if foggy else f".+_{CLEAR}")
    ]
    if not pictures:
        raise BenchError(f"Cityscapes in {root} has no pictures in {top}/train/<city>/ or val/. Unpack {top} there.")
    title, ending = "Cityscapes", f"_{CLEAR}"
    if foggy:
        beta = max({picture.rpartition("_")[2] for picture in pictures}, key=float)
        title, ending = f"Foggy Cityscapes{' DBF' if dbf else ''} (beta {beta})", f"_{FOGGY}_beta_{beta}"
    present = list(dict.fromkeys(picture.rpartition(f"_{CLEAR}")[0] for picture in pictures))

    def frame(key: str) -> Frame:
        folder, city, shot = key.split("/")

        def file(package: str, ending: str) -> Path:
            return listing.find(f"{package}/{folder}/{city}", f"{shot}{ending}.png")

        image = file(top, ending)
        camera = root / f"camera/{key}_camera.json"
        fields = {"image": Field(read_photo, (image,))}
        if "gtFine" in folders:
            fields["label"] = label_field(listing, f"gtFine/{folder}/{city}", f"{shot}_gtFine", classes)
        if "disparity" in folders:
            fields["depth"] = Field(_read_depth, (file("disparity", "_disparity"), camera))
        if "rightImg8bit" in folders and not foggy:
            fields["right"] = Field(read_photo, (file("rightImg8bit", "_rightImg8bit"),))
            fields["stereo"] = Field(_read_stereo, (camera, image))
        return Frame(f"{top}/{folder}/{city}/{image.name}", fields, group=city, scene=f"cityscapes:{shot}")

    def list_frames(split: Split) -> list[Frame]:
        keys = None if _converted(root) else listed(root, split, present, _identify)
        if keys is None:
            keys = [key for key in present if key.startswith(f"{SPLIT_FOLDERS[split]}/")] if split != "val" else []
        return [frame(key) for key in keys]

    def camera() -> Camera:
        """The median over the cities, between which the rig was calibrated anew."""
        cities = {key.rpartition("/")[0]: key for key in present}
        files = {key: root / f"camera/{key}_camera.json" for key in cities.values()}
        cameras = [
            _read_camera(file, frame(key).fields["image"].files[0]) for key, file in files.items() if file.is_file()
        ]
        return Camera(*np.median(cameras, axis=0).round(4).tolist()) if cameras else CAMERA

    packages = {"clear": {CLEAR}, **{one: {FOGGY, FOGGY_DBF} for one in FOG}, "fog-dbf": {FOGGY_DBF}}
    parts = tuple(one for one, names in packages.items() if names.intersection(folders))
    weather = "fog" if foggy else "clear"
    return Dataset(
        name,
        title,
        root,
        list_frames,
        classes=classes,
        camera=camera,
        parts=parts,
        weather=weather,
        picture_folders=tuple(f"{top}/{folder}" for folder in SPLIT_FOLDERS.values()),
    )


def label_field(listing: Listing, folder: str, prefix: str, classes: Classes) -> Field:
    """A label in Cityscapes' manner: its ids, or its train ids in a copy that has kept only those."""
    ids, train_ids = f"{prefix}_labelIds.png", f"{prefix}_labelTrainIds.png"
    if listing.has(folder, train_ids) and not listing.has(folder, ids):
        return Field(read_classes, (listing.find(folder, train_ids),), classes)
    return Field(read_cityscapes_ids, (listing.find(folder, ids),), classes)


def _converted(root: Path) -> bool:
    """Whether the root's lists are those of MMSegmentation's converter, which only repeat the published folders."""
    path = root / "val.txt"
    return path.is_file() and bool(re.match(r"[^/\s]+/[^/\s]+_\d{6}_\d{6}\s", read_text(path)))


def _identify(name: str) -> str | None:
    match = LISTED.fullmatch(name)
    return match[1] if match else None


def _focal_by_baseline(camera: Path) -> float:
    return read_positive(camera, "intrinsic", "fx") * read_positive(camera, "extrinsic", "baseline")


def _read_depth(path: Path, camera: Path) -> np.ndarray:
    disparity = (read_depth(path, 1) - 1) / 256
    return np.divide(_focal_by_baseline(camera), disparity, out=np.zeros_like(disparity), where=disparity > 0)


def _read_stereo(camera: Path, image: Path) -> np.ndarray:
    return np.array(_focal_by_baseline(camera) / _calibrated_size(camera, image)[1], dtype=np.float32)


def _read_camera(camera: Path, image: Path) -> Camera:
    """The pitch is downwards, so it lifts the horizon above the principal point."""
    height, width = _calibrated_size(camera, image)
    focal_x, focal_y, centre_y = (read_positive(camera, "intrinsic", key) for key in ("fx", "fy", "v0"))
    horizon = centre_y - focal_y * math.tan(read_number(camera, "extrinsic", "pitch", default=0))
    return Camera(focal_x / width, focal_y / height, horizon / height)


def _calibrated_size(camera: Path, image: Path) -> tuple[int, int]:
    """The picture's size, or the publisher's if the principal point shows that only the picture was scaled down."""
    height, width, _ = read_photo(image).shape
    return SIZE if read_number(camera, "intrinsic", "u0", default=0) > 0.6 * width else (height, width)


LAYOUT = Layout(
    "Cityscapes",
    "leftImg8bit/, leftImg8bit_foggy/ or leftImg8bit_foggyDBF/",
    r"(left|right)Img8bit\w*|gtFine|gtCoarse|disparity",
    recognise,
    open_cityscapes,
    ("cityscapes",),
)
