"""Which part each pixel sees, and how far away it is. Each part is traced inside its box on the screen only."""

from typing import NamedTuple

import numpy as np

from bench.data.demo.camera import ELEVATION, FAR, Camera
from bench.data.demo.noise import noise
from bench.data.demo.scene import Material, Parts

GROUND, SKY = -1, -2
NEAR = 0.5
FACE_CORNER = [0, 4, 0, 1, 0, 2]  # a corner that lies in each face


class Hits(NamedTuple):
    """H x W each."""

    depth: np.ndarray
    part: np.ndarray
    """An index into the parts, GROUND or SKY."""
    face: np.ndarray


def trace(parts: Parts, camera: Camera) -> Hits:
    x, y = camera.rays()
    ground = np.broadcast_to(-y / ELEVATION, (camera.height, camera.width))
    nearness = np.maximum(ground, 1 / FAR)  # 1 / depth, which on a plane is linear in the pixel's position
    part = np.where(ground > 1 / FAR, GROUND, SKY)
    face = np.zeros_like(part)

    corners = parts.corners - camera.position
    distances = (parts.normals * corners[:, FACE_CORNER]).sum(2)
    distances[np.abs(distances) < 1e-4] = 1e-4
    order = distances.argsort(1)  # the faces turned towards the camera come first
    planes = np.take_along_axis(parts.normals / distances[..., None], order[..., None], 1)[..., None, None]
    facing = (distances < 0).sum(1).tolist()
    closest = np.maximum(corners[..., 2].min(1), NEAR)
    windows = _windows(corners, camera)

    for index in closest.argsort(kind="stable").tolist():  # near parts first, so that hidden ones are skipped
        left, top, right, bottom = windows[index]
        window = np.s_[top:bottom, left:right]
        if left >= right or top >= bottom or nearness[window].min() * closest[index] > 1:
            continue
        columns, rows = x[:, left:right], y[top:bottom]
        if parts.rounded[index]:
            entry = _ellipsoid(parts, index, camera, columns, rows)
            hit = entry > nearness[window]
        else:
            plane, front = planes[index], facing[index]
            crossings = plane[:, 0] * columns + (plane[:, 1] * rows + plane[:, 2])
            entry = crossings[:front].min(0, initial=1 / NEAR)
            hit = entry > np.maximum(crossings[front:].max(0), nearness[window])
            for side in range(front):
                np.copyto(face[window], order[index, side], where=hit & (crossings[side] == entry))
        np.copyto(nearness[window], entry, where=hit)
        np.copyto(part[window], index, where=hit)
    return Hits(1 / nearness, part, face)


def _windows(corners: np.ndarray, camera: Camera) -> list[list[int]]:
    """Left, top, right and bottom of each part on the screen, the last two exclusive."""
    pixels = corners[..., :2] / np.maximum(corners[..., 2:], NEAR) * (1, -1) * camera.focal + camera.centre
    bounds = np.concatenate([np.ceil(pixels.min(1)), np.floor(pixels.max(1)) + 1], 1)
    bounds[corners[..., 2].max(1) < NEAR] = 0
    return bounds.clip(0, (camera.width, camera.height) * 2).astype(int).tolist()


def _ellipsoid(parts: Parts, index: int, camera: Camera, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """1 / depth where a ray enters, and at most 0 where it misses. Noise roughens foliage and frays its outline."""
    half = parts.half[index].tolist()
    to_sphere = parts.axes[index] / parts.half[index, :, None]
    centre_x, centre_y, centre_z = (to_sphere @ (parts.centre[index] - camera.position)).tolist()
    (xx, _, xz), (_, yy, _), (zx, _, zz) = to_sphere.tolist()
    ray_x, ray_y, ray_z = xx * x + xz, yy * y, zx * x + zz
    squared = (ray_x * ray_x + ray_z * ray_z) + ray_y * ray_y
    along = (centre_x * ray_x + centre_z * ray_z) + centre_y * ray_y
    middle = along / squared
    inside = along * middle - (centre_x**2 + centre_y**2 + centre_z**2 - 1)
    if parts.material[index] == Material.LEAVES:
        point = (x * middle + camera.x, y * middle, middle)
        pixel = float(parts.centre[index, 2]) / camera.focal[1]
        clump = 0.3 + 0.22 * min(half)
        inside -= 0.22 + 0.13 * noise(*point, clump, 0)
        if pixel < 0.25 * clump:
            inside -= 0.11 * noise(*point, 0.3 * clump, pixel)
    depth = middle - np.sqrt(np.maximum(inside, 0) / squared)
    return ((inside > 0) & (depth > NEAR)) / np.maximum(depth, NEAR)
