"""From each publisher's labels to indices into CLASSES."""

import re
from pathlib import Path

import numpy as np

from bench.data.dataset import CLASSES, IGNORE
from bench.data.images import read_label, read_photo
from bench.data.text import read_text
from bench.errors import BenchError, some

CITYSCAPES_IDS = {
    26: "car", 11: "building", 14: "guard_rail", 17: "pole", 18: "pole", 7: "road", 23: "sky", 22: "terrain",
    19: "traffic_light", 20: "traffic_sign", 27: "truck", 29: "van", 21: "vegetation",
}  # fmt: skip
LAST_CITYSCAPES_ID = 33
VKITTI_NAMES = {name.replace("_", ""): index for index, name in enumerate(CLASSES)}
VKITTI_NAMES["tree"] = VKITTI_NAMES["vegetation"]
VKITTI_2_COLOURS = {
    (210, 0, 200): "Terrain", (90, 200, 255): "Sky", (0, 199, 0): "Tree", (90, 240, 0): "Vegetation",
    (140, 140, 140): "Building", (100, 60, 100): "Road", (250, 100, 255): "GuardRail", (255, 255, 0): "TrafficSign",
    (200, 200, 0): "TrafficLight", (255, 130, 0): "Pole", (80, 80, 80): "Misc", (160, 60, 60): "Truck",
    (255, 127, 80): "Car", (0, 139, 139): "Van", (0, 0, 0): "Undefined",
}  # fmt: skip
COLOUR_LINE = re.compile(r"^[ \t]*(\w+)(?::\S+)?[ \t]+(\d{1,3})[ \t]+(\d{1,3})[ \t]+(\d{1,3})[ \t]*$", re.MULTILINE)


def read_classes(path: Path) -> np.ndarray:
    """A map that already holds indices into CLASSES."""
    label = read_label(path)
    if (wrong := label[(label >= len(CLASSES)) & (label != IGNORE)]).size:
        raise BenchError(
            f"{path} holds {some(np.unique(wrong).tolist())}, but classes are 0 to {len(CLASSES) - 1}, and {IGNORE} "
            "for a pixel to ignore. docs/datasets.md lists them."
        )
    return label


def read_cityscapes_ids(path: Path) -> np.ndarray:
    ids = read_label(path)
    if ids.max() > LAST_CITYSCAPES_ID:
        raise BenchError(
            f"{path} holds {ids.max()}, but Cityscapes label ids end at {LAST_CITYSCAPES_ID}. "
            "Use the publisher's label ids, not train ids."
        )
    lookup = np.full(LAST_CITYSCAPES_ID + 1, IGNORE, dtype=np.uint8)
    lookup[list(CITYSCAPES_IDS)] = [CLASSES.index(name) for name in CITYSCAPES_IDS.values()]
    return lookup[ids]


def read_vkitti_colours(path: Path, table: Path | None = None) -> np.ndarray:
    """Version 1 has a colour table for each world and variation; version 2 has fixed colours."""
    names = _read_colour_table(table) if table else VKITTI_2_COLOURS
    colours = sorted(names)
    codes, pixels = _packed(np.array(colours)), _packed(read_photo(path))
    nearest = np.searchsorted(codes, pixels).clip(max=len(codes) - 1)
    known = codes[nearest] == pixels
    if known.mean() < 0.5:
        raise BenchError(f"Most colours of {path} are not in {table or 'Virtual KITTI 2'}. Use the publisher's files.")
    classes = np.array([VKITTI_NAMES.get(names[colour].lower(), IGNORE) for colour in colours], dtype=np.uint8)
    return np.where(known, classes[nearest], np.uint8(IGNORE))


def _read_colour_table(path: Path) -> dict[tuple[int, int, int], str]:
    names = {(int(r), int(g), int(b)): name for name, r, g, b in COLOUR_LINE.findall(read_text(path))}
    if not names:
        raise BenchError(f"{path} has no lines like 'Car:7 200 210 220'. Use the table that came with the labels.")
    return names


def _packed(rgb: np.ndarray) -> np.ndarray:
    return rgb[..., 0].astype(np.int32) << 16 | rgb[..., 1].astype(np.int32) << 8 | rgb[..., 2]
