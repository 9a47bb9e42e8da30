"""Reading Pascal VOC files: one XML file a picture."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from bench.errors import BenchError
from bench.stress.labels.boxes import Box, BoxLabels, Size, check_sizes, composed, number

FORMAT = "Pascal VOC"
SIDES, CORNERS = ("width", "height"), ("xmin", "ymin", "xmax", "ymax")
DIFFICULT = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def read_voc(folder: Path, files: Mapping[str, Path], sizes: Mapping[str, Size]) -> BoxLabels:
    """The boxes in each frame's file. A file's `filename` is not read, since it is stale once a picture is renamed."""
    boxes, stated = {}, {}
    for name, file in files.items():
        root = _parse(file)
        objects = enumerate(root.findall("object"), start=1)
        boxes[name] = [_box(one, f"{file}, object {index}") for index, one in objects]
        width, height = (number(_text(root, f"size/{side}") or "0", f"{file}, {side}", FORMAT) for side in SIDES)
        stated[name] = width, height
    check_sizes(folder, stated, sizes)
    return BoxLabels(folder, FORMAT, boxes, {box.category: box.category for own in boxes.values() for box in own})


def _parse(file: Path) -> Element:
    """The file's tree. Entities are refused, so that a file can neither name others nor grow as it is read."""

    def refuse(name: str, *_: object) -> None:
        raise BenchError(f"{file} declares the entity '{name}', which no Pascal VOC file needs. Remove its DOCTYPE.")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse
    try:
        parser.Parse(file.read_bytes().lstrip() or b"<annotation/>", True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise BenchError(f"{file} is not valid XML ({error}). Mend it, and save it as UTF-8.") from error
    root = builder.close()
    if root.tag != "annotation":
        raise BenchError(f"{file} holds <{root.tag}>, not Pascal VOC's <annotation>. Export the labels as Pascal VOC.")
    return root


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _box(element: Element, place: str) -> Box:
    if absent := [tag for tag in ("name", *(f"bndbox/{corner}" for corner in CORNERS)) if not _text(element, tag)]:
        raise BenchError(f"{place} has no `{absent[0]}`. Give each object a name and a box.")
    if (difficult := _text(element, "difficult")).lower() not in DIFFICULT:
        raise BenchError(f"{place} has '{difficult}' for `difficult`. Give 0 or 1.")
    left, top, right, bottom = (number(_text(element, f"bndbox/{corner}"), place, FORMAT) for corner in CORNERS)
    # Pixels count from 1, and the box includes its last.
    bbox = left - 1, top - 1, right - left + 1, bottom - top + 1
    return Box(composed(_text(element, "name")), bbox, DIFFICULT[difficult.lower()])
