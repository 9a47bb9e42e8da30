"""Reading a COCO annotation file, and holding it against itself and against the pictures."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, FiniteFloat, ValidationError

from bench.data.text import read_json
from bench.errors import BenchError, some
from bench.schema.data import class_key
from bench.support.console import notice

Size = tuple[int, int]
"""Width and height."""
SLACK = 1.5  # pixels by which a box may pass an edge, as rounding and counting from 1 make it
FORM = "Write each `bbox` as left, top, width and height in pixels."


def id_text(value: int | str) -> str:
    """One spelling for an id, so that 1, 1.0 and "1" are the same."""
    text = str(value).strip()
    return str(int(text)) if text.isdecimal() else text


def composed(text: str) -> str:
    """One spelling for an accented letter, which macOS writes as two characters."""
    return unicodedata.normalize("NFC", text)


Id = Annotated[int | str, AfterValidator(id_text)]


class CocoImage(BaseModel):
    id: Id
    file_name: str
    width: FiniteFloat | None = None
    height: FiniteFloat | None = None


class CocoBox(BaseModel):
    image_id: Id
    category_id: Id
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    area: float | None = None
    iscrowd: bool | None = None


class CocoCategory(BaseModel):
    id: Id
    name: Annotated[str, AfterValidator(composed)]


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[CocoBox]
    categories: list[CocoCategory]


@dataclass
class BoxLabels:
    """The true boxes of the tested frames."""

    path: Path
    boxes: dict[str, list[CocoBox]]
    """By the frame's name."""
    categories: dict[int | str, str]
    """Each id's name."""


def read_coco(path: Path, sizes: Mapping[str, Size]) -> BoxLabels:
    """The boxes of the frames that have these names and sizes.

    What would make the score wrong is refused. What COCO's rules can score, but may be a mistake, gets a notice.
    """
    coco = _parse(path)
    _check_ids(path, coco)
    images = _images_of(path, coco.images, sizes)
    _check_references(path, coco)
    _check_sizes(path, images, sizes)
    by_image = defaultdict(list)
    for box in coco.annotations:
        by_image[box.image_id].append(box)
    boxes = {name: by_image[image.id] for name, image in images.items()}
    _check_boxes(path, [(name, box) for name, own in boxes.items() for box in own], sizes)

    if (listed := len({image.id for image in coco.images})) > len(images):
        notice(f"{path} lists {listed:,} pictures, and {len(images):,} of them are tested.")
    for ids in _repeated((class_key(one.name), one.id) for one in coco.categories).values():
        names = [f"'{one.name}' ({one.id})" for one in coco.categories if one.id in ids]
        notice(f"{path} lists one class under several ids, which are scored as one: {some(names)}.")
    return BoxLabels(path, boxes, {category.id: category.name for category in coco.categories})


def _parse(path: Path) -> Coco:
    if not isinstance(content := read_json(path), dict):
        raise BenchError(f"{path} is not a COCO annotation file, which has `images`, `annotations` and `categories`.")
    try:
        return Coco.model_validate(content)
    except ValidationError as error:
        faults = {".".join(map(str, fault["loc"][:3])): fault["msg"] for fault in error.errors()}
        listed = some([f"{place}: {fault}" for place, fault in faults.items()], 3)
        raise BenchError(f"{path} is not a COCO annotation file. Mend {listed}.") from error


def _repeated(pairs: Iterable[tuple[int | str, int | str]]) -> dict[int | str, list[int | str]]:
    """The keys that come with more than one value, and their values."""
    values = defaultdict(list)
    for key, value in dict.fromkeys(pairs):
        values[key].append(value)
    return {key: own for key, own in values.items() if len(own) > 1}


def _parts(name: str) -> tuple[str, ...]:
    """A path's steps, however Windows or macOS spells it."""
    return PurePosixPath(composed(name).replace("\\", "/")).parts


def _check_ids(path: Path, coco: Coco) -> None:
    """Refuse an id that stands for two things, and a picture that has two."""
    files = [(image.id, "/".join(_parts(image.file_name))) for image in coco.images]
    clashes = {
        "one id to several pictures": _repeated(files),
        "several ids to one picture": _repeated((file, image) for image, file in files),
        "one id to several categories": _repeated((one.id, class_key(one.name)) for one in coco.categories),
    }
    for fault, repeated in clashes.items():
        if repeated:
            examples = [f"{key} ({some(values, 3)})" for key, values in repeated.items()]
            raise BenchError(f"{path} gives {fault}: {some(examples, 3)}. List each once, with an id of its own.")


def _check_references(path: Path, coco: Coco) -> None:
    """Refuse boxes whose picture or category is not listed."""
    references = [
        ("image_id", "images", [box.image_id for box in coco.annotations], {one.id for one in coco.images}),
        (
            "category_id",
            "categories",
            [box.category_id for box in coco.annotations],
            {one.id for one in coco.categories},
        ),
    ]
    for key, section, used, known in references:
        if strays := [value for value in used if value not in known]:
            raise BenchError(
                f"In {path}, {len(strays):,} of {len(used):,} boxes have an unlisted `{key}`: "
                f"{some(list(dict.fromkeys(strays)))}. List it under `{section}`, or remove those boxes."
            )


def _images_of(path: Path, images: Sequence[CocoImage], names: Iterable[str]) -> dict[str, CocoImage]:
    """Each frame's entry: the one whose path is the frame's or an ending of it, or else ends in the frame's."""
    by_path = {_parts(image.file_name): image for image in images}
    by_ending = defaultdict(list)
    for parts, image in by_path.items():
        for ending in _endings(parts):
            by_ending[ending].append(image)
    candidates = {}
    for name in names:
        shorter = [by_path[ending] for ending in _endings(_parts(name)) if ending in by_path]
        candidates[name] = shorter[:1] or by_ending[_parts(name)]
    uses = Counter(image.id for own in candidates.values() for image in own)
    if missing := [name for name, own in candidates.items() if len(own) != 1 or uses[own[0].id] > 1]:
        raise BenchError(
            f"{path} has no entry of its own for {some(missing, 3)}. List each under `images`, by its path. "
            f"It lists {some([repr(image.file_name) for image in images], 3) or 'none'}."
        )
    return {name: own[0] for name, own in candidates.items()}


def _endings(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [parts[start:] for start in range(len(parts))]


def _check_sizes(path: Path, images: Mapping[str, CocoImage], sizes: Mapping[str, Size]) -> None:
    wrong = []
    for name, image in images.items():
        width, height = sizes[name]
        stated = (image.width or width, image.height or height)  # some tools write 0 for unknown
        if stated != (width, height):
            wrong.append(f"{name} is {width} x {height}, not {stated[0]:g} x {stated[1]:g}")
    if wrong:
        raise BenchError(
            f"{path} gives {len(wrong):,} of {len(images):,} pictures another size: {some(wrong, 3)}. Give the "
            "pictures that were labelled, or scale the boxes. A picture is first turned as its EXIF tag says."
        )


def _check_boxes(path: Path, boxes: Sequence[tuple[str, CocoBox]], sizes: Mapping[str, Size]) -> None:
    """Refuse boxes that are in another form or lie off their pictures, and count those that are only odd."""
    if not boxes:
        raise BenchError(f"{path} has no box on any tested frame, so there is no mAP. Leave --labels out.")
    if all(max(box.bbox) <= 1 for _, box in boxes):
        raise BenchError(f"No box in {path} has a value above 1, as if they were shares of the picture. {FORM}")
    if _are_corners(boxes, sizes):
        raise BenchError(f"The boxes in {path} fit their pictures and areas only as left, top, right, bottom. {FORM}")

    def counted(found: list[tuple[str, CocoBox]], fault: str) -> str:
        examples = [f"{list(box.bbox)} on {name}" for name, box in found]
        return f"In {path}, {len(found):,} of {len(boxes):,} boxes {fault}: {some(examples, 2)}."

    if found := [(name, box) for name, box in boxes if min(box.bbox[2:]) < 0]:
        raise BenchError(f"{counted(found, 'have a negative side')} {FORM}")
    if found := [(name, box) for name, box in boxes if _is_outside(box, sizes[name])]:
        raise BenchError(f"{counted(found, 'lie outside their picture')} {FORM}")
    copies = Counter((name, box.category_id, box.bbox) for name, box in boxes)
    doubts = {
        "reach beyond their picture": [(name, box) for name, box in boxes if _passes_edge(box, sizes[name])],
        "have no area": [(name, box) for name, box in boxes if min(box.bbox[2:]) == 0],
        "are equal to another": [(name, box) for name, box in boxes if copies[name, box.category_id, box.bbox] > 1],
    }
    for doubt, found in doubts.items():
        if found:
            notice(f"{counted(found, doubt)} They are scored as written, which may lower mAP.")


def _is_outside(box: CocoBox, size: Size) -> bool:
    left, top, width, height = box.bbox
    return left > size[0] or top > size[1] or left + width < 0 or top + height < 0


def _passes_edge(box: CocoBox, size: Size) -> bool:
    left, top, width, height = box.bbox
    return max(-left, -top, left + width - size[0], top + height - size[1]) > SLACK


def _are_corners(boxes: Sequence[tuple[str, CocoBox]], sizes: Mapping[str, Size]) -> bool:
    """Whether every box makes sense as two corners, and one of them makes sense only so."""
    only_so = False
    for name, box in boxes:
        left, top, right, bottom = box.bbox
        if not (left < right <= sizes[name][0] + SLACK and top < bottom <= sizes[name][1] + SLACK):
            return False
        area = (right - left) * (bottom - top)
        has_their_area = area != right * bottom and math.isclose(box.area or 0, area)
        only_so |= has_their_area or max(left + right - sizes[name][0], top + bottom - sizes[name][1]) > SLACK
    return only_so
