"""KITTI's calibration files, and the projection of its LiDAR scans into depth maps."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from bench.data.images import MAX_PIXELS
from bench.data.text import read_text
from bench.errors import BenchError


def read_matrix(path: Path, key: str, *shape: int) -> np.ndarray:
    """One `key: values` line as a float64 array."""
    lines = _parse(read_text(path)).get(key, set())
    if len(lines) != 1:
        fault = "differing lines" if lines else "no line"
        raise BenchError(f"{path} has {fault} for '{key}:'. Use the calibration file that came with the images.")
    (words,) = lines
    try:
        return np.asarray_chkfinite([float(word) for word in words]).reshape(shape)
    except ValueError as error:
        raise BenchError(
            f"{path}: '{key}:' needs {np.prod(shape)} finite numbers between spaces, but has '{' '.join(words)}'."
        ) from error


@lru_cache(maxsize=256)
def _parse(text: str) -> dict[str, set[tuple[str, ...]]]:
    """Cached on the text, so that an edited file is never answered from memory."""
    lines: dict[str, set[tuple[str, ...]]] = {}
    for line in text.splitlines():
        key, _, values = line.partition(":")
        lines.setdefault(key.strip(), set()).add(tuple(values.split()))
    return lines


def image_size(cameras: Path) -> tuple[int, int]:
    """The left colour image's height and width."""
    width, height = read_matrix(cameras, "S_rect_02", 2)
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise BenchError(f"{cameras}: 'S_rect_02:' should be the images' width and height, not {width:g} {height:g}.")
    return int(height), int(width)


def read_stereo(cameras: Path) -> np.ndarray:
    """Focal length x baseline / image width, in metres."""
    return np.array(_stereo(cameras, read_text(cameras)), dtype=np.float32)


@lru_cache(maxsize=256)
def _stereo(cameras: Path, text: str) -> float:
    """Thousands of frames share one file. `text` is only the cache's key."""
    left, right = (read_matrix(cameras, key, 3, 4) for key in ("P_rect_02", "P_rect_03"))
    if min(left[0, 0], right[0, 0]) <= 0 or (baseline := left[0, 3] / left[0, 0] - right[0, 3] / right[0, 0]) <= 0:
        raise BenchError(f"{cameras}: 'P_rect_02:' and 'P_rect_03:' do not describe a left and a right camera.")
    return float(left[0, 0] * baseline / image_size(cameras)[1])


def read_lidar_depth(scan: Path, cameras: Path, velodyne: Path, axis: str) -> np.ndarray:
    """The nearest point in each pixel of the left colour image, measured along the `camera` or `velodyne` axis."""
    points = _read_scan(scan)
    points = points[points[:, 0] >= 0].astype(np.float64)
    projection = read_matrix(cameras, "P_rect_02", 3, 4)
    rectified = projection[:, :3] @ read_matrix(cameras, "R_rect_00", 3, 3)
    rotation, translation = read_matrix(velodyne, "R", 3, 3), read_matrix(velodyne, "T", 3)
    a, b, c = rectified @ rotation @ points.T + (rectified @ translation + projection[:, 3])[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        # The published evaluations subtract one, after the MATLAB development kit.
        column, row = np.rint(a / c) - 1, np.rint(b / c) - 1
    height, width = image_size(cameras)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    distance = c if axis == "camera" else points[:, 0]
    depth = np.full(height * width, np.inf, dtype=np.float32)
    np.minimum.at(depth, (row[inside] * width + column[inside]).astype(np.intp), distance[inside].astype(np.float32))
    depth[np.isinf(depth) | (depth < 0)] = 0
    return depth.reshape(height, width)


def _read_scan(path: Path) -> np.ndarray:
    """N x 3: forward, left and up, in metres."""
    data = path.read_bytes()
    if not data or len(data) % 16:
        raise BenchError(f"{path} is not a whole LiDAR scan: it has {len(data)} bytes, and a point has 16. Replace it.")
    return np.frombuffer(data, dtype="<f4").reshape(-1, 4)[:, :3]
