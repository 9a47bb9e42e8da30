"""Users' own data: `images/`, and folders that mirror it. A frame's key is its path below them, without a type."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from bench.data.class_names import read_class_names
from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import SUFFIXES, find_names, read_depth, read_photo
from bench.data.labels import as_options, read_classes
from bench.data.layouts.base import FOG, Layout, subfolders
from bench.data.splits import list_file, listed, stem, unlisted
from bench.data.text import read_json, read_number, read_positive
from bench.errors import BenchError
from bench.schema.data import KITTI_CLASSES, Camera

MIRRORS = ("depth", "labels", "right", "foggy")


def recognise(root: Path) -> bool:
    """`Images/` by itself is a plain folder's subfolder."""
    found = folders(root)
    return found.get("images") == "images" or ("images" in found and len(found) > 1)


def folders(root: Path) -> dict[str, str]:
    """How the root spells each of the layout's folders that it has."""
    return {name.lower(): name for name in sorted(subfolders(root, f"(?i){LAYOUT.folders}"))}


def open_own(root: Path, name: str, part: str | None) -> Dataset:
    spelt, names, declared = folders(root), root / "classes.txt", _declared(root)
    classes = read_class_names(names) if names.is_file() else KITTI_CLASSES
    scale = read_positive(root / "camera.json", "depth_scale") if "depth_scale" in declared else None
    top = "foggy" if part in FOG and "foggy" in spelt else "images"

    @cache
    def index(folder: str) -> dict[str, str]:
        return _index(root, folder)

    def file(folder: str, key: str) -> Path:
        return root / spelt[folder] / index(folder).get(key, f"{key}.png")

    def frame(key: str) -> Frame:
        image = file(top, key)
        fields = {"image": Field(read_photo, (image,))}
        if "depth" in spelt:
            fields["depth"] = _depth_field(file("depth", key), scale)
        if "labels" in spelt:
            fields["label"] = Field(read_classes, (file("labels", key),), as_options(classes))
        if "right" in spelt and top == "images":
            fields["right"] = Field(read_photo, (file("right", key),))
            fields["stereo"] = Field(_read_stereo, (root / "camera.json", image))
        scene = f"{root}:{key}" if "foggy" in spelt else None
        return Frame(f"{spelt[top]}/{index(top).get(key, f'{key}.png')}", fields, key.rpartition("/")[0] or None, scene)

    def list_frames(split: Split) -> list[Frame]:
        both = index("images") | index("foggy")
        known = {f"{prefix}{picture}" for picture in index("images").values() for prefix in ("", f"{spelt['images']}/")}
        keys = listed(root, split, list(both), lambda line: stem(re.sub("(?i)^images/", "", line)), known)
        if keys is None:
            # Chosen over both domains, so that twins stay in one split.
            keys = unlisted({key: file("images" if key in index("images") else "foggy", key) for key in both}, split)
        # Not every picture need have a twin; but a listed one is kept, to be missed aloud, if `images/` lacks it.
        twins = both if top == "foggy" or not list_file(root, split) else ()
        return [frame(key) for key in keys if key in index(top) or key not in twins]

    def camera() -> Camera:
        height, width, _ = read_photo(file(top, next(iter(index(top))))).shape
        focal = read_positive(root / "camera.json", "focal_px")
        horizon = read_number(root / "camera.json", "horizon_px", default=height / 2)
        return Camera(focal / width, focal / height, horizon / height)

    if not index(top):
        raise BenchError(f"{root / spelt[top]} holds no pictures ({', '.join(SUFFIXES)}).")
    title, weather = (f"{LAYOUT.title} (foggy)", "fog") if top == "foggy" else (LAYOUT.title, None)
    parts = ("clear", *FOG) if "foggy" in spelt else ()
    return Dataset(
        name,
        title,
        root,
        list_frames,
        classes=classes,
        classes_assumed=not names.is_file(),
        camera=camera if declared & {"focal_px", "horizon_px"} else None,
        depth_unit_assumed=scale is None,
        picture_folders=(spelt[top],),
        parts=parts,
        weather=weather,
    )


def orphans(root: Path) -> list[str]:
    """Files in the mirrors that have no picture in `images/`."""
    pictures = _index(root, "images")
    return [
        f"{spelling}/{name}"
        for folder, spelling in folders(root).items()
        for key, name in _index(root, folder).items()
        if key not in pictures
    ]


def outside(root: Path) -> list[str]:
    """Pictures in none of the layout's folders."""
    known = tuple(f"{spelling}/" for spelling in folders(root).values())
    return [name for name in find_names(root) if not name.startswith(known)]


def _declared(root: Path) -> set[str]:
    """The keys of camera.json."""
    content = read_json(root / "camera.json") if (root / "camera.json").is_file() else None
    return set(content) if isinstance(content, dict) else set()


def _index(root: Path, folder: str) -> dict[str, str]:
    names: dict[str, str] = {}
    path = root / folders(root).get(folder, folder)
    for name in find_names(path, (*SUFFIXES, ".npy") if folder == "depth" else SUFFIXES):
        if (first := names.setdefault(stem(name), name)) != name:
            raise BenchError(
                f"{path} holds both {first} and {name}, but files are matched without their type. Rename or remove one."
            )
    return names


def _depth_field(path: Path, scale: float | None) -> Field:
    """Declaring the scale that the file type has anyway changes no id."""
    if scale is None or scale == (1 if path.suffix.lower() == ".npy" else 1 / 256):
        return Field(read_depth, (path,), (256,))
    return Field(_read_scaled, (path,), ("metres", float(scale)))


def _read_scaled(path: Path, unit: str, scale: float) -> np.ndarray:
    return read_depth(path, 1) * np.float32(scale)


def _read_stereo(camera: Path, image: Path) -> np.ndarray:
    product = read_positive(camera, "focal_px") * read_positive(camera, "baseline_m")
    return np.array(product / read_photo(image).shape[1], dtype=np.float32)


LAYOUT = Layout(
    "own data",
    "images/, with any of depth/, labels/, right/ and foggy/",
    "|".join(("images", *MIRRORS)),
    recognise,
    open_own,
)
