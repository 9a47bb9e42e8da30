"""KITTI stereo 2015 and KITTI semantics: the same 200 pictures, labelled by two downloads. Both are test sets."""

import re
from pathlib import Path

import numpy as np

from bench.data.calibration import read_matrix
from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_depth, read_photo
from bench.data.labels import class_set, read_cityscapes_ids
from bench.data.layouts import kitti_raw
from bench.data.layouts.base import Layout, Listing, subfolders
from bench.data.splits import listed
from bench.errors import BenchError
from bench.schema.data import KITTI_CAMERA

BASELINE_M = 0.54  # the constant of the published evaluations, 1.4 % above the calibrated baseline
FOCAL_BY_WIDTH = {1242: 721.5377, 1241: 718.856, 1238: 718.3351, 1226: 707.0912, 1224: 707.0493}
LABELLED = r"\d{6}_10"  # `_11` is the next picture in time, and has no labels
TITLES = {"disp_noc_0": "KITTI stereo 2015", "semantic": "KITTI semantics"}

# The raw drive of each run of pictures, first to last, by the development kit's mapping. The other 58 have none.
RAW_DRIVES = {
    "2011_09_26": {
        5: (2, 3), 9: (7, 12), 11: (13, 17), 13: (18, 21), 14: (22, 33), 15: (34, 42), 17: (43, 46), 18: (47, 53),
        19: (54, 56), 22: (57, 59), 27: (60, 61), 28: (62, 69), 29: (70, 71), 32: (72, 81), 36: (83, 84), 46: (85, 86),
        51: (88, 98), 56: (105, 111), 57: (112, 117), 59: (118, 127), 70: (128, 129), 84: (130, 132), 96: (141, 143),
        101: (144, 148), 104: (149, 150),
    },
    "2011_09_28": {2: (155, 155)},
    "2011_09_29": {4: (157, 164), 71: (168, 169)},
    "2011_10_03": {47: (199, 199)},
}  # fmt: skip
DRIVE_OF = {
    f"{picture:06d}_10": f"{date}_drive_{drive:04d}_sync"
    for date, drives in RAW_DRIVES.items()
    for drive, (first, last) in drives.items()
    for picture in range(first, last + 1)
}


def recognise(root: Path) -> bool:
    return bool(Listing(root).stems("training/image_2", LABELLED))


def open_2015(root: Path, name: str, part: str | None) -> Dataset:
    listing, classes = Listing(root), class_set("cityscapes")
    parts = subfolders(root / "training")

    def frame(key: str) -> Frame:
        def file(folder: str) -> Path:
            return listing.find(f"training/{folder}", f"{key}.png")

        fields = {"image": Field(read_photo, (file("image_2"),))}
        if "image_3" in parts:
            fields["right"] = Field(read_photo, (file("image_3"),))
        if "disp_noc_0" in parts:
            cameras = [root / f"training/calib_cam_to_cam/{key[:6]}.txt"] if "calib_cam_to_cam" in parts else []
            fields["depth"] = Field(_read_depth, (file("disp_noc_0"), *cameras))
            fields["stereo"] = Field(_read_stereo, (file("disp_noc_0"), *cameras))
        if "semantic" in parts:
            fields["label"] = Field(read_cityscapes_ids, (file("semantic"),), classes)
        return Frame(f"training/image_2/{file('image_2').name}", fields, taken_from=DRIVE_OF.get(key))

    def list_frames(split: Split) -> list[Frame]:
        # A picture that only its labels vouch for is listed too, so that it is missed aloud.
        present = sorted({key for part in ("image_2", *TITLES) for key in listing.stems(f"training/{part}", LABELLED)})
        # Beside raw drives, the root's lists are theirs.
        keys = None if kitti_raw.recognise(root) else listed(root, split, present, _identify)
        if keys is None:
            keys = present if split == "test" else []
        return [frame(key) for key in keys]

    title = " and ".join(title for part, title in TITLES.items() if part in parts) or "KITTI 2015"
    return Dataset(name, title, root, list_frames, classes=classes, camera=lambda: KITTI_CAMERA, weather="clear")


def _identify(name: str) -> str | None:
    match = re.fullmatch(rf"(?:training/image_2/)?({LABELLED})(?:\.\w+)?", name)
    return match[1] if match else None


def _read_depth(path: Path, cameras: Path | None = None) -> np.ndarray:
    disparity = read_depth(path, 256)
    product = _focal(path, disparity.shape[1], cameras) * BASELINE_M
    return np.divide(product, disparity, out=np.zeros_like(disparity), where=disparity > 0)


def _read_stereo(path: Path, cameras: Path | None = None) -> np.ndarray:
    width = read_depth(path).shape[1]
    return np.array(_focal(path, width, cameras) * BASELINE_M / width, dtype=np.float32)


def _focal(path: Path, width: int, cameras: Path | None) -> float:
    if cameras:
        return float(read_matrix(cameras, "P_rect_02", 3, 4)[0, 0])
    if width not in FOCAL_BY_WIDTH:
        raise BenchError(
            f"{path} is {width} pixels wide, which no KITTI camera is, so its focal length is unknown. "
            "Use the original files, or add training/calib_cam_to_cam/."
        )
    return FOCAL_BY_WIDTH[width]


LAYOUT = Layout(
    "KITTI stereo 2015 or semantics",
    "training/image_2/",
    "training|testing",
    recognise,
    open_2015,
    ("kitti-stereo", "kitti-semantics"),
)
