"""Scenes written as the publishers of Virtual KITTI, KITTI and Cityscapes lay out their files."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from bench.data.dataset import IGNORE, Split
from bench.data.demo.camera import BASELINE, Camera
from bench.data.demo.looks import CAMERA, SYNTHETIC
from bench.data.demo.render import View, render, to_bytes
from bench.data.demo.streets import sample_scene
from bench.data.fog import add_fog
from bench.schema.data import KITTI_CLASSES
from bench.support.console import track

GROUPS = 8  # worlds, drives or cities in each split
DATE = "2011_09_26"
VELODYNE_ROTATION = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
VELODYNE_SHIFT = np.array([0, -0.08, -0.27])
VELODYNE_RANGE = 120
VISIBILITY = (60, 66)
AIRLIGHT = (0.79, 0.81)
FOG_BETA = 0.05  # in the files' names: the attenuation per metre, to two decimals

# By class: Virtual KITTI's name and colour, and Cityscapes' label id.
ENCODINGS = {
    "car": ("Car:0", (255, 127, 80), 26),
    "building": ("Building", (140, 140, 140), 11),
    "guard_rail": ("GuardRail", (255, 100, 255), 14),
    "pole": ("Pole", (255, 130, 0), 17),
    "road": ("Road", (100, 60, 100), 7),
    "sky": ("Sky", (90, 200, 255), 23),
    "terrain": ("Terrain", (210, 0, 200), 22),
    "traffic_light": ("TrafficLight", (200, 200, 0), 19),
    "traffic_sign": ("TrafficSign", (255, 255, 0), 20),
    "truck": ("Truck", (160, 60, 60), 27),
    "van": ("Van:1", (0, 139, 139), 29),
    "vegetation": ("Vegetation", (90, 240, 0), 21),
    "pavement": ("Misc", (80, 80, 80), 8),
}
_BY_LABEL = [
    ENCODINGS[KITTI_CLASSES[label] if label < len(KITTI_CLASSES) else "pavement"] for label in range(IGNORE + 1)
]
SCENE_COLOURS = np.array([colour for _, colour, _ in _BY_LABEL], np.uint8)
LABEL_IDS = np.array([label_id for _, _, label_id in _BY_LABEL], np.uint8)


class Shot(NamedTuple):
    """One scene of a dataset."""

    layout: str
    split: Split
    number: int
    size: tuple[int, int]

    @property
    def name(self) -> str:
        return f"{self.layout}/{self.split}/{self.number}"

    @property
    def camera(self) -> Camera:
        return Camera(*self.size)

    @property
    def group(self) -> int:
        """Numbered from 9000, apart from every real world and drive."""
        return (9000 if self.split == "train" else 9100) + self.number % GROUPS

    def views(self, stereo: bool = False) -> list[View]:
        cameras = [self.camera, Camera(*self.size, BASELINE)] if stereo else [self.camera]
        return render(sample_scene(self.name), SYNTHETIC if self.layout == "vkitti" else CAMERA, *cameras)


def write(layout: str, root: Path, size: tuple[int, int], train: int, test: int) -> None:
    counts: dict[Split, int] = {"train": train, "test": test}
    shots = [Shot(layout, split, index, size) for split, count in counts.items() for index in range(count)]
    lists: dict[Split, list[str]] = defaultdict(list)
    for shot in track(shots, f"Generating demo scenes ({layout})", len(shots)):
        if line := WRITERS[layout](root, shot):
            lists[shot.split].append(line)
    for split in counts if lists else ():
        _save(root / f"{split}.txt", "".join(f"{line}\n" for line in sorted(lists[split])))


def _save(path: Path, content: np.ndarray | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content, encoding="utf-8", newline="")
    elif path.suffix == ".bin":
        content.astype("<f4").tofile(path)
    else:
        Image.fromarray(content).save(path, compress_level=1, compress_type=zlib.Z_RLE)


def _sixteen_bits(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 65535).astype(np.uint16)


def _calibration(**entries: np.ndarray) -> str:
    return "".join(f"{key}: {' '.join(f'{value:.9e}' for value in array.flat)}\n" for key, array in entries.items())


def _camera_calibration(camera: Camera) -> str:
    (focal_x, focal_y), (centre_x, centre_y) = camera.focal, camera.centre
    left, right = (
        np.array([[focal_x, 0, centre_x, -focal_x * x], [0, focal_y, centre_y, 0], [0, 0, 1, 0]]) for x in (0, BASELINE)
    )
    size = np.array([camera.width, camera.height])
    return _calibration(R_rect_00=np.eye(3), S_rect_02=size, P_rect_02=left, S_rect_03=size, P_rect_03=right)


def _scan(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """LiDAR points that KITTI's projection puts on the very pixels they came from."""
    step = max(camera.height // 96, 1)  # about as many points at every size
    rows, columns = (step * indices for indices in np.nonzero(depth[::step, ::step] < VELODYNE_RANGE))
    # That projection subtracts one from the rounded position.
    rays = (np.column_stack([columns, rows]) + 1.0 - camera.centre) / camera.focal
    points = np.column_stack([rays, np.ones(len(rays))]) * depth[rows, columns, None]
    return np.column_stack([(points - VELODYNE_SHIFT) @ VELODYNE_ROTATION, np.zeros(len(points))])


def _vkitti(root: Path, shot: Shot) -> str:
    [view] = shot.views()
    image, depth, label = (
        f"vkitti_1.3.1_{kind}/{shot.group}/clone/{shot.number // GROUPS:05}.png"
        for kind in ("rgb", "depthgt", "scenegt")
    )
    _save(root / image, view.image)
    _save(root / depth, _sixteen_bits(100 * view.depth))
    _save(root / label, SCENE_COLOURS.take(view.label, 0))
    if shot.number < GROUPS:
        table = "".join(f"{name} {red} {green} {blue}\n" for name, (red, green, blue), _ in ENCODINGS.values())
        _save(
            root / f"vkitti_1.3.1_scenegt/{shot.group}_clone_scenegt_rgb_encoding.txt", f"Category(:id) r g b\n{table}"
        )
    return f"{image} {depth}"


def _kitti(root: Path, shot: Shot) -> str:
    drive, frame = f"{DATE}/{DATE}_drive_{shot.group}_sync", f"data/{shot.number // GROUPS:010}"
    left, right = f"{drive}/image_02/{frame}.png", f"{drive}/image_03/{frame}.png"
    scan = f"{drive}/velodyne_points/{frame}.bin"
    views = shot.views(stereo=shot.split == "train")
    for name, view in zip((left, right), views, strict=False):
        _save(root / name, view.image)
    if shot.split == "test":
        _save(root / scan, _scan(views[0].depth, shot.camera))
    if shot.number == 0:
        _save(root / DATE / "calib_cam_to_cam.txt", _camera_calibration(shot.camera))
        _save(root / DATE / "calib_velo_to_cam.txt", _calibration(R=VELODYNE_ROTATION, T=VELODYNE_SHIFT))
    return f"{left} {right} {DATE} {scan}"


def _kitti_stereo(root: Path, shot: Shot) -> None:
    left, right = shot.views(stereo=True)
    folder, name = root / "training", f"{shot.number:06}_10.png"
    # The benchmark turns disparity into depth with a baseline of 0.54 m, not the calibrated one.
    disparity = 256 * shot.camera.focal[0] * 0.54 / left.depth
    _save(folder / "image_2" / name, left.image)
    _save(folder / "image_3" / name, right.image)
    _save(folder / "disp_noc_0" / name, _sixteen_bits(disparity * ((left.depth < 80) & (disparity < 65535))))
    _save(folder / "calib_cam_to_cam" / f"{shot.number:06}.txt", _camera_calibration(shot.camera))


def _kitti_semantics(root: Path, shot: Shot) -> None:
    [view] = shot.views()
    _save(root / f"training/image_2/{shot.number:06}_10.png", view.image)
    _save(root / f"training/semantic/{shot.number:06}_10.png", LABEL_IDS.take(view.label))


def _cityscapes(root: Path, shot: Shot) -> None:
    [view], camera, random = shot.views(), shot.camera, Random(f"fog/{shot.name}")
    clear = view.image.transpose(2, 0, 1) / np.float32(255)
    foggy = add_fog(
        clear, view.depth, camera.focal, random.uniform(*VISIBILITY), random.uniform(*AIRLIGHT), camera.centre
    )
    intrinsic = dict(zip(("fx", "fy", "u0", "v0"), camera.focal + camera.centre, strict=True))
    city = f"town{shot.group}"
    stem = f"{'train' if shot.split == 'train' else 'val'}/{city}/{city}_{shot.number // GROUPS:06}_000019"
    _save(root / f"leftImg8bit/{stem}_leftImg8bit.png", view.image)
    _save(root / f"leftImg8bit_foggy/{stem}_leftImg8bit_foggy_beta_{FOG_BETA}.png", to_bytes(foggy))
    _save(root / f"gtFine/{stem}_gtFine_labelIds.png", LABEL_IDS.take(view.label))
    _save(root / f"disparity/{stem}_disparity.png", _sixteen_bits(256 * camera.focal[0] * BASELINE / view.depth + 1))
    _save(
        root / f"camera/{stem}_camera.json", json.dumps({"extrinsic": {"baseline": BASELINE}, "intrinsic": intrinsic})
    )


# A writer returns the frame's line in its split's list, if the layout has such lists.
WRITERS: dict[str, Callable[[Path, Shot], str | None]] = {
    "vkitti": _vkitti,
    "kitti": _kitti,
    "kitti-stereo": _kitti_stereo,
    "kitti-semantics": _kitti_semantics,
    "cityscapes": _cityscapes,
}
