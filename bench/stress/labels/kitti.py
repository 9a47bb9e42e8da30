"""Reading the label files of KITTI's object benchmark: one text file a picture, and one line an object."""

from collections.abc import Mapping
from pathlib import Path

from bench.errors import BenchError
from bench.stress.labels.boxes import FORMS, Box, BoxLabels, composed, is_number, number, rows

FORMAT = "KITTI"
NUMBERS = 14  # after the name; a file of results adds a score


def is_kitti(words: list[str]) -> bool:
    """Whether a line is KITTI's, and not YOLO's, which starts with a number."""
    return not is_number(words[0]) and sum(map(is_number, words)) > 6


def read_kitti(folder: Path, files: Mapping[str, Path]) -> BoxLabels:
    boxes = {name: [_box(words, place) for place, words in rows(file)] for name, file in files.items()}
    return BoxLabels(folder, FORMAT, boxes, {box.category: box.category for own in boxes.values() for box in own})


def _box(words: list[str], place: str) -> Box:
    start = next((index for index, word in enumerate(words) if is_number(word)), len(words))  # a name may have spaces
    values = [number(word, place, FORMAT) for word in words[start:]]
    if not start or len(values) not in (NUMBERS, NUMBERS + 1):
        raise BenchError(f"{place} starts with '{words[0][:40]}' and has {len(values)} numbers. {FORMS[FORMAT]}")
    left, top, right, bottom = values[3:7]
    return Box(composed(" ".join(words[:start])), (left, top, right - left, bottom - top))
