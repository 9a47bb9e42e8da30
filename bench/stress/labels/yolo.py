"""Reading YOLO files: one text file a picture, and a list of the classes' names near them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML, YAMLError

from bench.data.class_names import read_class_names
from bench.data.images import entries
from bench.data.text import read_text
from bench.errors import BenchError, some
from bench.stress.labels.boxes import FORMS, Box, BoxLabels, Size, composed, id_text, number, rows
from bench.support.console import notice

FORMAT = "YOLO"
ABOVE = 2  # folders above the label files' own, as from labels/val/ or valid/labels/ to data.yaml
LARGEST_SHARE = 1.5  # a box may pass its picture's edge, but larger values are pixels


class Names(NamedTuple):
    file: Path
    by_id: dict[str, str]
    poses: bool = False
    """Key points follow each box."""


def read_yolo(folder: Path, files: Mapping[str, Path], sizes: Mapping[str, Size]) -> BoxLabels:
    """The boxes in each frame's file. As in YOLO's training, a frame without a file has no objects."""
    names = _names(dict.fromkeys(file.absolute().parent for file in files.values()))
    boxes: dict[str, list[Box]] = {name: [] for name in sizes}
    for name, file in files.items():
        boxes[name] = [_box(words, place, sizes[name], names) for place, words in rows(file)]
    notice(f"The names of the classes are those in {names.file}.")
    if missing := [name for name in sizes if name not in files]:
        notice(
            f"{len(missing):,} of {len(sizes):,} frames have no file in {folder}, so they are taken to show no "
            f"object: {some(missing, 3)}."
        )
    return BoxLabels(folder, FORMAT, boxes, names.by_id)


def _box(words: list[str], place: str, size: Size, names: Names) -> Box:
    category, *values = (number(word, place, FORMAT) for word in words)
    if (key := f"{category:g}") not in names.by_id:
        raise BenchError(f"{place} has the class {key}, and {names.file} names only {some(list(names.by_id))}. Add it.")
    is_box = len(values) in (4, 5) or (names.poses and len(values) > 4)  # a fifth is a score or a track
    if not is_box and (len(values) < 6 or len(values) % 2):
        raise BenchError(f"{place} has {len(words)} numbers. {FORMS[FORMAT]}")
    if (largest := max(values[:4] if is_box else values)) > LARGEST_SHARE:
        raise BenchError(f"{place} has the value {largest:g}, as if it were in pixels. {FORMS[FORMAT]}")
    if is_box:
        x, y, width, height = values[:4]
        left, top = x - width / 2, y - height / 2
    else:  # a polygon, or the corners of a turned box
        left, top = min(values[::2]), min(values[1::2])
        width, height = max(values[::2]) - left, max(values[1::2]) - top
    return Box(key, (left * size[0], top * size[1], width * size[0], height * size[1]))


def _names(folders: Iterable[Path]) -> Names:
    """The list of names that is nearest to these folders of label files."""
    first, *others = (names for folder in folders for names in _nearest(folder))
    if other := next((names for names in others if names.by_id != first.by_id), None):
        raise BenchError(f"{first.file} and {other.file} name the classes differently. Keep the labels' own list.")
    return first


def _nearest(folder: Path) -> list[Names]:
    for place in [folder, *folder.parents][: ABOVE + 1]:
        files = sorted(Path(entry.path) for entry in entries(place) if entry.is_file())
        if found := [names for file in files if (names := _names_in(file))]:
            return found
    raise BenchError(
        f"The YOLO files in {folder} number their classes, and nothing names them. Put a classes.txt (one name a "
        "line) or a data.yaml (with `names`) in that folder or one of the two above it."
    )


def _names_in(file: Path) -> Names | None:
    suffix = file.suffix.lower()
    if file.name.lower() == "classes.txt" or suffix in (".names", ".labels"):
        return Names(file, {str(index): composed(name) for index, name in enumerate(read_class_names(file))})
    if suffix not in (".yaml", ".yml") or not re.search(r"\bnames\W? *:", text := read_text(file)):
        return None
    try:
        content = YAML(typ="base").load(text)  # every value is text, so that a class may be called `no` or `50`
    except YAMLError as error:
        raise BenchError(f"{file} is not valid YAML: {error}") from error
    if not isinstance(content, dict) or (names := content.get("names")) is None:
        return None
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(numbered, dict) or not all(isinstance(name, str) and name for name in numbered.values()):
        raise BenchError(f"In {file}, `names` is not a name for each class. Write it as `names: [car, person]`.")
    return Names(file, {id_text(key): composed(name) for key, name in numbered.items()}, "kpt_shape" in content)
