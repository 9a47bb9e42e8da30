"""Virtual KITTI 1.3.1 and 2. A frame's key is `<world>/<variation>/<number>`, with the world in four digits."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.images import read_depth, read_photo
from bench.data.labels import read_vkitti_colours
from bench.data.layouts.base import Layout, Listing, subfolders
from bench.data.splits import SPLITS, list_file, listed, take
from bench.errors import BenchError
from bench.schema.data import KITTI_CAMERA

CENTIMETRES = 100
STEREO_2 = 725.0087 * 0.532725 / 1242
ALIGNED = ("clone", "fog", "morning", "overcast", "rain", "sunset")  # the other variations turn the camera
VARIATIONS = {"clear": "clone", "foggy": "fog"} | {name: name for name in ALIGNED}
WORLDS_BY_SIZE = ("0002", "0006", "0018", "0001", "0020")
LISTED = re.compile(
    r"(?:(?:vkitti_[\d.]+_)?rgb/)?(?:Scene)?(\d+)/([^/]+)/(?:frames/rgb/Camera_0/rgb_)?(\d{5})(?:\.\w+)?"
)

Describe = Callable[[str, str, str], tuple[str, dict[str, Field]]]
"""From world, variation and number to the frame's name and fields."""


def _folders_1(root: Path) -> tuple[str, str, str]:
    """Colour, depth and labels: under the publisher's names, or those of GASDA and DACL."""
    if (root / "vkitti_1.3.1_rgb").is_dir():
        return "vkitti_1.3.1_rgb", "vkitti_1.3.1_depthgt", "vkitti_1.3.1_scenegt"
    return "rgb", "depth", "semantic_label" if (root / "semantic_label").is_dir() else "label"


def _sequences(folder: Path, worlds: str) -> list[tuple[str, str]]:
    return [(world, variation) for world in subfolders(folder, worlds) for variation in subfolders(folder / world)]


def recognise_1(root: Path) -> bool:
    return bool(_sequences(root / _folders_1(root)[0], r"\d{4}"))


def open_1(root: Path, name: str, part: str | None) -> Dataset:
    listing = Listing(root)
    colour, depth, labels = _folders_1(root)
    tables = root / labels

    def describe(world: str, variation: str, number: str) -> tuple[str, dict[str, Field]]:
        image, depth_map, label = (
            listing.find(f"{top}/{world}/{variation}", f"{number}.png") for top in (colour, depth, labels)
        )
        return f"{colour}/{world}/{variation}/{image.name}", {
            "image": Field(read_photo, (image,)),
            "depth": Field(read_depth, (depth_map,), (CENTIMETRES,)),
            "label": Field(read_vkitti_colours, (label, tables / f"{world}_{variation}_scenegt_rgb_encoding.txt")),
        }

    present = [
        f"{world}/{variation}/{number}"
        for world, variation in _sequences(root / colour, r"\d{4}")
        for number in listing.stems(f"{colour}/{world}/{variation}", r"\d{5}")
    ]
    return _dataset(root, name, part, VERSION_1.title, present, describe, (colour,))


def _archive_2(root: Path, kind: str) -> str:
    """The archives are unpacked either over one another or each into a folder of its name."""
    return f"vkitti_2.0.3_{kind}/" if (root / f"vkitti_2.0.3_{kind}").is_dir() else ""


def recognise_2(root: Path) -> bool:
    top = root / _archive_2(root, "rgb")
    return any((top / scene / variation / "frames/rgb").is_dir() for scene, variation in _sequences(top, r"Scene\d\d"))


def open_2(root: Path, name: str, part: str | None) -> Dataset:
    listing = Listing(root)
    archives = {kind: _archive_2(root, kind) for kind in ("rgb", "depth", "classSegmentation")}
    stereo = Field(_constant, (), (STEREO_2,))

    def folder(kind: str, world: str, variation: str, camera: int = 0) -> str:
        return f"{archives[kind]}Scene{world[2:]}/{variation}/frames/{kind}/Camera_{camera}"

    def describe(world: str, variation: str, number: str) -> tuple[str, dict[str, Field]]:
        left, right = (listing.find(folder("rgb", world, variation, camera), f"rgb_{number}.jpg") for camera in (0, 1))
        depth = listing.find(folder("depth", world, variation), f"depth_{number}.png")
        label = listing.find(folder("classSegmentation", world, variation), f"classgt_{number}.png")
        return f"{folder('rgb', world, variation)}/{left.name}", {
            "image": Field(read_photo, (left,)),
            "right": Field(read_photo, (right,)),
            "stereo": stereo,
            "depth": Field(read_depth, (depth,), (CENTIMETRES,)),
            "label": Field(read_vkitti_colours, (label,)),
        }

    present = [
        f"00{scene[-2:]}/{variation}/{picture.removeprefix('rgb_')}"
        for scene, variation in _sequences(root / archives["rgb"], r"Scene\d\d")
        for picture in listing.stems(folder("rgb", f"00{scene[-2:]}", variation), r"rgb_\d{5}")
    ]
    scenes = [archives["rgb"].rstrip("/")] if archives["rgb"] else subfolders(root, r"Scene\d\d")
    return _dataset(root, name, part, VERSION_2.title, present, describe, tuple(scenes))


def _constant(value: float) -> np.ndarray:
    return np.array(value, dtype=np.float32)


def _identify(name: str) -> str | None:
    match = LISTED.fullmatch(name)
    return f"{int(match[1]):04d}/{match[2]}/{match[3]}" if match else None


def _dataset(
    root: Path,
    name: str,
    part: str | None,
    title: str,
    present: list[str],
    describe: Describe,
    folders: tuple[str, ...],
) -> Dataset:
    only = VARIATIONS.get(part or "")
    variations = {key.split("/")[1] for key in present}
    if only and only not in variations:
        found = ", ".join(sorted(variations)) or "none"
        raise BenchError(f"{title} in {root} has no '{only}' variation to serve as '{part}' (found: {found}). Add it.")

    def keys(split: Split) -> list[str]:
        chosen = listed(root, split, present, _identify)
        return take(present, split, _held_out(present)) if chosen is None else chosen

    def keys_of_variation(split: Split, variation: str) -> list[str]:
        """Twins stay in one split, although the published lists part them."""
        train, test = ({_as(variation, key): None for key in keys(one) if _aligned(key)} for one in SPLITS)
        val = {_as(variation, key): None for key in keys("val") if _aligned(key)} if split == "val" else {}
        chosen = [*take(list(train | test), split, test), *val]
        if any(list_file(root, one) for one in SPLITS):
            return chosen
        on_disk = set(present)
        return [key for key in chosen if key in on_disk]

    def frame(key: str) -> Frame:
        world, variation, number = key.split("/")
        scene = f"{root}:{world}/{number}" if variation in ALIGNED else None
        return Frame(*describe(world, variation, number), group=world, scene=scene)

    def list_frames(split: Split) -> list[Frame]:
        return [frame(key) for key in (keys_of_variation(split, only) if only else keys(split))]

    return Dataset(
        name,
        f"{title} ({only})" if only else title,
        root,
        list_frames,
        picture_folders=folders,
        camera=lambda: KITTI_CAMERA,
        parts=tuple(one for one, variation in VARIATIONS.items() if variation in variations),
        weather="clear" if only == "clone" else only,
    )


def _aligned(key: str) -> bool:
    return key.split("/")[1] in ALIGNED


def _as(variation: str, key: str) -> str:
    world, _, number = key.split("/")
    return f"{world}/{variation}/{number}"


def _held_out(keys: Sequence[str]) -> set[str]:
    """The smallest world, since neighbouring frames are near copies. A lone world gives up its last tenth."""
    worlds = {key[:4] for key in keys}
    if len(worlds) > 1:
        world = next(world for world in (*WORLDS_BY_SIZE, min(worlds)) if world in worlds)
        return {key for key in keys if key[:4] == world}
    numbers = sorted({key[-5:] for key in keys})
    last = set(numbers[max(len(numbers) * 9 // 10, 1) :])
    return {key for key in keys if key[-5:] in last}


VERSION_1 = Layout(
    "Virtual KITTI 1.3.1",
    "vkitti_1.3.1_rgb/<world>/ or rgb/<world>/",
    r"vkitti_1\.3\.1_\w+|rgb|depth|label|semantic_label",
    recognise_1,
    open_1,
    ("vkitti",),
)
VERSION_2 = Layout(
    "Virtual KITTI 2",
    "Scene<number>/<variation>/frames/rgb/",
    r"vkitti_2\.0\.3_\w+|Scene\d\d",
    recognise_2,
    open_2,
    ("vkitti",),
)
