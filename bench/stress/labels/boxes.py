"""True boxes in one form, whichever format they came in, and the checks that hold them against their pictures."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bench.data.text import read_text
from bench.errors import BenchError, some
from bench.schema.data import class_key
from bench.support.console import notice

Size = tuple[int, int]
"""Width and height."""
SLACK = 1.5  # pixels by which a box may pass an edge, as rounding and counting from 1 make it
DONT_CARE = class_key("DontCare")
PAIRS = [
    ("pedestrian", "person"),
    ("motorbike", "motorcycle"),
    ("aeroplane", "airplane"),
    ("sofa", "couch"),
    ("tvmonitor", "tv"),
]
"""KITTI's and Pascal VOC's words for COCO's classes. A van is no car and a cyclist no person: that is for --rename."""
SYNONYMS = dict(PAIRS) | {second: first for first, second in PAIRS}
FORMS = {
    "COCO": "Write each `bbox` as left, top, width and height in pixels.",
    "Pascal VOC": "Write `xmin`, `ymin`, `xmax` and `ymax` in pixels.",
    "YOLO": "Write each line as a class number, then centre x, centre y, width and height as shares of the picture.",
    "KITTI": "Write each line as a class name and 14 numbers, the 4th to 7th being left, top, right and bottom.",
}


class Box(NamedTuple):
    category: str
    """Its id. In a format without ids, its name."""
    bbox: tuple[float, float, float, float]
    """Left, top, width and height, in pixels from 0."""
    crowd: bool = False
    """It need not be found, and a detection of its class inside it is not false."""

    @property
    def corners(self) -> tuple[float, float, float, float]:
        """Left, top, right and bottom."""
        left, top, width, height = self.bbox
        return left, top, left + width, top + height


@dataclass
class BoxLabels:
    """The true boxes of the tested frames."""

    path: Path
    format: str
    boxes: dict[str, list[Box]]
    """By the frame's name."""
    categories: dict[str, str]
    """Each id's name."""

    def dont_care(self, category: str) -> bool:
        """Whether this category marks regions that were left unlabelled, as KITTI's DontCare does."""
        return class_key(self.categories[category]) == DONT_CARE

    def counts(self, box: Box) -> bool:
        """Whether a model has to find this box."""
        return not box.crowd and not self.dont_care(box.category)


def id_text(value: int | str) -> str:
    """One spelling for an id, so that 1, 1.0 and "1" are the same."""
    text = str(value).strip()
    return str(int(text)) if text.isdecimal() else text


def composed(text: str) -> str:
    """One spelling for an accented letter, which macOS writes as two characters."""
    return unicodedata.normalize("NFC", text)


def rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each line that is no comment and not empty: its place, for a message, and its words."""
    for index, line in enumerate(read_text(path).splitlines(), start=1):
        if words := line.partition("#")[0].split():
            yield f"{path}, line {index}", words


def is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


def number(text: str, place: str, format: str) -> float:
    if not is_number(text):
        raise BenchError(f"{place}: '{text[:40]}' is not a number such as 0.5. {FORMS[format]}")
    return float(text)


def check_sizes(path: Path, stated: Mapping[str, tuple[float | None, float | None]], sizes: Mapping[str, Size]) -> None:
    """Refuse labels that were drawn on pictures of another size."""
    wrong = []
    for name, (own_width, own_height) in stated.items():
        width, height = sizes[name]
        own = (own_width or width, own_height or height)  # some tools write 0 for unknown
        if own != (width, height):
            wrong.append(f"{name} is {width} x {height}, not {own[0]:g} x {own[1]:g}")
    if wrong:
        raise BenchError(
            f"{path} gives {len(wrong):,} of {len(stated):,} pictures another size: {some(wrong, 3)}. Give the "
            "pictures that were labelled, or scale the boxes; if only the stated size is wrong, correct it. A picture "
            "is first turned as its EXIF tag says."
        )


def check_boxes(labels: BoxLabels, sizes: Mapping[str, Size]) -> None:
    """Refuse boxes that are in another form or lie off their pictures, and count those that are only odd."""
    path, form = labels.path, FORMS[labels.format]
    boxes = [(name, box) for name, own in labels.boxes.items() for box in own]
    if not any(labels.counts(box) for _, box in boxes):
        raise BenchError(f"{path} has no box on any tested frame that counts, so there is no mAP. Leave --labels out.")
    if all(max(box.bbox) <= 1 or max(box.corners) <= 1 for _, box in boxes):
        raise BenchError(f"No box in {path} has a value above 1, as if they were shares of the picture. {form}")

    def counted(found: list[tuple[str, Box]], fault: str) -> str:
        examples = [f"{[round(value, 1) for value in box.bbox]} on {name}" for name, box in found]
        return (
            f"In {path}, {len(found):,} of {len(boxes):,} boxes {fault} (left, top, width, height): "
            f"{some(examples, 2)}."
        )

    if found := [(name, box) for name, box in boxes if min(box.bbox[2:]) < 0]:
        raise BenchError(f"{counted(found, 'have a negative side')} {form}")
    if found := [(name, box) for name, box in boxes if _is_outside(box, sizes[name])]:
        raise BenchError(f"{counted(found, 'lie outside their picture')} {form}")
    copies = Counter((name, box.category, box.bbox) for name, box in boxes)
    doubts = {
        "reach beyond their picture": [(name, box) for name, box in boxes if _passes_edge(box, sizes[name])],
        "have no area": [(name, box) for name, box in boxes if min(box.bbox[2:]) == 0],
        "are equal to another": [(name, box) for name, box in boxes if copies[name, box.category, box.bbox] > 1],
    }
    for doubt, found in doubts.items():
        if found:
            notice(f"{counted(found, doubt)} They are scored as written, which may lower mAP.")


def _is_outside(box: Box, size: Size) -> bool:
    left, top, right, bottom = box.corners
    return left > size[0] or top > size[1] or right < 0 or bottom < 0


def _passes_edge(box: Box, size: Size) -> bool:
    left, top, right, bottom = box.corners
    return max(-left, -top, right - size[0], bottom - size[1]) > SLACK
