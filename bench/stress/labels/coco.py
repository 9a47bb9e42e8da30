"""Reading a COCO annotation file, and holding it against itself and against the pictures."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, BaseModel, FiniteFloat, ValidationError

from bench.data.text import read_json
from bench.errors import BenchError, some
from bench.schema.data import class_key
from bench.stress.labels.boxes import FORMS, SLACK, Box, BoxLabels, Size, check_sizes, composed, id_text
from bench.support.console import notice

FORMAT = "COCO"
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


def read_coco(path: Path, sizes: Mapping[str, Size]) -> BoxLabels:
    """The boxes of the frames that have these names and sizes."""
    coco = _parse(path)
    _check_ids(path, coco)
    images = _images_of(path, coco.images, sizes)
    _check_references(path, coco)
    check_sizes(path, {name: (image.width, image.height) for name, image in images.items()}, sizes)
    by_image = defaultdict(list)
    for box in coco.annotations:
        by_image[box.image_id].append(box)
    boxes = {name: by_image[image.id] for name, image in images.items()}
    if _are_corners([(name, box) for name, own in boxes.items() for box in own], sizes):
        raise BenchError(
            f"The boxes in {path} fit their pictures and areas only as left, top, right, bottom. {FORMS[FORMAT]}"
        )

    if (listed := len({image.id for image in coco.images})) > len(images):
        notice(f"{path} lists {listed:,} pictures, and {len(images):,} of them are tested.")
    for ids in _repeated((class_key(one.name), one.id) for one in coco.categories).values():
        names = [f"'{one.name}' ({one.id})" for one in coco.categories if one.id in ids]
        notice(f"{path} lists one class under several ids, which are scored as one: {some(names)}.")
    true = {
        name: [Box(str(one.category_id), one.bbox, bool(one.iscrowd)) for one in own] for name, own in boxes.items()
    }
    return BoxLabels(path, FORMAT, true, {str(category.id): category.name for category in coco.categories})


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
