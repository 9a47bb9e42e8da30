"""From each publisher's labels to indices into a list of classes, which are matched by name."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bench import registry
from bench.data.dataset import IGNORE, Field
from bench.data.images import read_label, read_photo
from bench.data.text import read_text
from bench.errors import BenchError, some
from bench.schema.data import KITTI_CLASSES, Classes, positions

CITYSCAPES_IDS = {
    7: "road", 8: "sidewalk", 11: "building", 12: "wall", 13: "fence", 14: "guard_rail", 17: "pole",
    19: "traffic_light", 20: "traffic_sign", 21: "vegetation", 22: "terrain", 23: "sky", 24: "person", 25: "rider",
    26: "car", 27: "truck", 28: "bus", 31: "train", 32: "motorcycle", 33: "bicycle",
}  # fmt: skip
IN_KITTI_CLASSES = {18: "pole", 29: "van"}  # a group of poles and a caravan, which Cityscapes does not score
LAST_CITYSCAPES_ID = 34  # the licence plate, which only GTA5 draws
VKITTI_NAMES = {name.replace("_", ""): index for index, name in enumerate(KITTI_CLASSES)}
VKITTI_NAMES["tree"] = VKITTI_NAMES["vegetation"]
VKITTI_2_COLOURS = {
    (210, 0, 200): "Terrain", (90, 200, 255): "Sky", (0, 199, 0): "Tree", (90, 240, 0): "Vegetation",
    (140, 140, 140): "Building", (100, 60, 100): "Road", (250, 100, 255): "GuardRail", (255, 255, 0): "TrafficSign",
    (200, 200, 0): "TrafficLight", (255, 130, 0): "Pole", (80, 80, 80): "Misc", (160, 60, 60): "Truck",
    (255, 127, 80): "Car", (0, 139, 139): "Van", (0, 0, 0): "Undefined",
}  # fmt: skip
COLOUR_LINE = re.compile(r"^[ \t]*(\w+)(?::\S+)?[ \t]+(\d{1,3})[ \t]+(\d{1,3})[ \t]+(\d{1,3})[ \t]*$", re.MULTILINE)


def class_set(name: str) -> Classes:
    return registry.load().class_set(name)


def as_options(classes: Classes) -> Classes:
    """The classes as a label field's options, which leave KITTI's implied."""
    return () if classes == KITTI_CLASSES else classes


def lookup_table(names: Mapping[int, str], classes: Sequence[str]) -> np.ndarray:
    """For each byte, the index of the class that it names, or IGNORE."""
    table = np.full(256, IGNORE, np.uint8)
    table[list(names)] = [IGNORE if place is None else place for place in positions(list(names.values()), classes)]
    return table


def in_classes(label: Field, own: Classes, wanted: Classes) -> Field:
    """A label field of the classes `own`, read as `wanted`. What those lack is ignored."""
    if own == wanted:
        return label
    if label.reader is read_cityscapes_ids:  # the ids tell more apart than any class set
        return Field(read_cityscapes_ids, label.files, as_options(wanted))
    table = lookup_table(dict(enumerate(own)), wanted)
    return Field(partial(_looked_up, label, table), label.files, (*label.options, "as", *wanted))


def _looked_up(label: Field, table: np.ndarray, *_: object) -> np.ndarray:
    return table[label.read()]


def read_classes(path: Path, *classes: str) -> np.ndarray:
    """A map that already holds indices into the classes."""
    label, count = read_label(path), len(classes or KITTI_CLASSES)
    if (wrong := label[(label >= count) & (label != IGNORE)]).size:
        raise BenchError(
            f"{path} holds {some(np.unique(wrong).tolist())}, but classes are 0 to {count - 1}, and {IGNORE} for a "
            "pixel to ignore. Name your classes in classes.txt beside images/, one a line."
        )
    return label


def read_cityscapes_ids(path: Path, *classes: str) -> np.ndarray:
    ids = read_label(path)
    if ids.max() > LAST_CITYSCAPES_ID:
        raise BenchError(
            f"{path} holds {ids.max()}, but Cityscapes label ids end at {LAST_CITYSCAPES_ID}. "
            "Use the publisher's label ids, not train ids."
        )
    names = CITYSCAPES_IDS if classes else CITYSCAPES_IDS | IN_KITTI_CLASSES
    return lookup_table(names, classes or KITTI_CLASSES)[ids]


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
