"""From a scene to a picture with its exact depth and labels. Each pixel is shaded once, after tracing."""

from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image

from bench.data.demo.camera import ELEVATION, Camera
from bench.data.demo.looks import Look
from bench.data.demo.noise import noise
from bench.data.demo.raster import GROUND, SKY, Hits, trace
from bench.data.demo.scene import Material, Parts, Scene
from bench.data.demo.shadows import Shadows
from bench.data.demo.surfaces import BACK, BOTTOM, PATTERNS, Patch, mix, paint_ground
from bench.schema.data import KITTI_CLASSES

# By label: the strength of patches, of clumps and of grain.
ROUGHNESS = np.full((3, 256), 0.02, np.float32)
ROUGHNESS[:, KITTI_CLASSES.index("vegetation")] = 0.1, 0.2, 0.26
ROUGHNESS[:, KITTI_CLASSES.index("terrain")] = 0.11, 0.1, 0.14
ROUGHNESS[:, KITTI_CLASSES.index("building")] = 0.045, 0.025, 0.03
ROUGHNESS[:, [KITTI_CLASSES.index("road"), -1]] = [[0.045], [0.03], [0.04]]


class View(NamedTuple):
    image: np.ndarray
    """uint8, H x W x 3."""
    depth: np.ndarray
    """float32 metres from the camera plane; FAR in the sky."""
    label: np.ndarray


def render(scene: Scene, look: Look, *cameras: Camera) -> list[View]:
    shadows = Shadows(scene)
    return [_view(scene, look, camera, shadows) for camera in cameras]


def _view(scene: Scene, look: Look, camera: Camera, shadows: Shadows) -> View:
    random = Random(scene.seed)
    hits = trace(scene.parts, camera)
    depth, part = hits.depth.ravel(), hits.part.ravel()
    ray = np.stack(np.broadcast_arrays(*camera.rays(), np.float32(1))).reshape(3, -1)
    point = ray * depth + camera.position[:, None]
    ground, sky, solid = (np.flatnonzero(mask) for mask in (part == GROUND, part == SKY, part >= 0))

    colour, label = np.zeros_like(point), np.full(depth.shape, KITTI_CLASSES.index("sky"), np.uint8)
    tints = [random.random() for _ in range(3)]
    ground_colour, label[ground] = paint_ground(scene.road, look, camera, point.take(ground, 1), tints)
    solid_colour, normal = _paint_parts(scene.parts, look, camera, hits, solid, point.take(solid, 1), tints[0])
    _put(colour, ground, ground_colour)
    _put(colour, solid, solid_colour)
    label[solid] = scene.parts.label.take(part.take(solid))

    footprint = depth / min(camera.focal)
    footprint[ground] *= np.sqrt(depth.take(ground) / ELEVATION)  # between a pixel's width and its length on the road
    x, y, z = point + np.array([[random.uniform(0, 100)] for _ in range(3)], np.float32)
    patches, clumps, grain = (noise(x, y, z, blob, footprint) for blob in (2.3, 0.6, 0.17))
    texture = sum(
        strength.take(label) * layer for strength, layer in zip(ROUGHNESS, (patches, clumps, grain), strict=True)
    )
    colour *= np.maximum(1 + look.grain * texture, 0.2)

    facing, open_sky = np.full_like(depth, scene.sun[1]), np.ones_like(depth)
    facing[solid], open_sky[solid] = np.maximum(scene.sun @ normal, 0), 0.92 + 0.2 * normal[1]
    sunlit = shadows.sunlit(point, part, 0.8 * clumps + 0.4 * patches + 0.3 * grain).astype(np.float32)
    sunlit = _soften(sunlit.reshape(hits.depth.shape)).ravel()
    colour *= look.ambient * open_sky + look.sunlight * np.sqrt(facing) * sunlit
    colour = mix(colour, look.sky[0], depth / (depth + 1100))  # distant things pale
    _put(colour, sky, _sky(look, camera, sky, scene.seed))

    image = colour.reshape(3, *hits.depth.shape)
    image = mix(image, _soften(image), np.maximum(0.75 * _outlines(hits.part), look.blur))
    return View(_develop(image, look, camera, random), hits.depth, label.reshape(hits.depth.shape))


def _put(colour: np.ndarray, pixels: np.ndarray, values: np.ndarray) -> None:
    """Channel by channel, which is several times faster than indexing the second axis."""
    for channel, value in zip(colour, values, strict=True):
        channel[pixels] = value


def _paint_parts(
    parts: Parts, look: Look, camera: Camera, hits: Hits, pixels: np.ndarray, point: np.ndarray, grass_tint: float
) -> tuple[np.ndarray, np.ndarray]:
    """The colours and the normals (3 x N) of the pixels that see a part."""
    part, face = hits.part.take(pixels), hits.face.take(pixels)
    tints = np.where(parts.material == Material.GRASS, grass_tint, parts.tint)
    colour = np.hstack(list(map(look.colour, parts.material.tolist(), tints.tolist()))).take(part, 1)
    offset, half = point - parts.centre.T.take(part, 1), parts.half.T.take(part, 1)
    cos, sin = parts.axes[:, 2, 2].take(part), parts.axes[:, 2, 0].take(part)
    x, y, z = offset[0] * cos - offset[2] * sin, offset[1], offset[0] * sin + offset[2] * cos

    rounded = parts.rounded.take(part)
    outward_x, outward_y, outward_z = x / half[0] ** 2, y / half[1] ** 2, z / half[2] ** 2
    outward = np.stack([outward_x * cos + outward_z * sin, outward_y, outward_z * cos - outward_x * sin])
    outward /= np.sqrt((outward * outward).sum(0)) + 1e-9
    normal = np.where(rounded, outward, parts.normals.reshape(-1, 3).T.take(6 * part + face, 1))

    face = np.where(rounded, BACK * (half[2] < half[0]), face)  # a flat ellipsoid is painted on its broad side
    material = np.where(face < BOTTOM, parts.material.take(part), -1)
    for kind, pattern in PATTERNS.items():
        chosen = np.flatnonzero(material == kind)
        if not chosen.size:
            continue
        index, end = part.take(chosen), face.take(chosen) >= BACK
        v, (half_x, half_y, half_z) = y.take(chosen), half.take(chosen, 1)
        side, back, front = parts.inset.T.take(index, 1) * (v + half_y) / (2 * half_y)
        ray = point.take(chosen, 1) - camera.position[:, None]
        slant = np.abs((normal.take(chosen, 1) * ray).sum(0)) / ray[2]
        patch = Patch(
            u=np.where(end, x.take(chosen), z.take(chosen) + (front - back) / 2),
            v=v,
            half_u=np.where(end, half_x - side, half_z - (front + back) / 2),
            half_v=half_y,
            step_u=ray[2] / camera.focal[0] / np.maximum(slant, 0.02),
            step_v=ray[2] / camera.focal[1],
            face=face.take(chosen),
            tint=parts.tint.take(index),
            rounded=rounded.take(chosen),
        )
        _put(colour, chosen, pattern(colour.take(chosen, 1), patch, look))
    return colour, normal


def _sky(look: Look, camera: Camera, pixels: np.ndarray, seed: int) -> np.ndarray:
    """The sky is too far away for parallax, so its clouds are drawn on the picture itself."""
    generator, size = np.random.default_rng(seed), (camera.width, camera.height)
    density = np.full(len(pixels), generator.uniform(-1.6, 0.6), np.float32)
    for cells, weight in ((7, 1), (18, 0.5), (48, 0.22)):
        layer = Image.fromarray(generator.standard_normal((cells, cells), np.float32))
        density += weight * np.asarray(layer.resize(size, Image.Resampling.BICUBIC)).take(pixels)
    horizon, zenith, cloud = look.sky
    rise = np.clip(4.5 * camera.rays()[1].take(pixels // camera.width), 0, 1)
    return look.sky_gain * mix(mix(horizon, zenith, rise), cloud, np.clip(0.7 * density, 0, 1))


def _soften(image: np.ndarray) -> np.ndarray:
    """A 3 x 3 binomial blur of the last two axes."""
    padded = np.pad(image, [(0, 0)] * (image.ndim - 2) + [(1, 1)] * 2, mode="edge")
    rows = padded[..., :-1, :] + padded[..., 1:, :]
    rows = rows[..., :-1, :] + rows[..., 1:, :]
    columns = rows[..., :-1] + rows[..., 1:]
    return (columns[..., :-1] + columns[..., 1:]) / 16


def _outlines(part: np.ndarray) -> np.ndarray:
    """1 where a pixel borders on another part. Blurring just these smooths edges and keeps textures sharp."""
    padded = np.pad(part, 1, mode="edge")
    return ((padded[:-2, 1:-1] != padded[2:, 1:-1]) | (padded[1:-1, :-2] != padded[1:-1, 2:])).astype(np.float32)


def _develop(image: np.ndarray, look: Look, camera: Camera, random: Random) -> np.ndarray:
    """What the lens and the sensor make of the light. Only the noise differs between the views of a scene."""
    x, y = camera.rays()
    gain = random.uniform(*look.exposure) * np.array(look.cast, np.float32)[:, None, None]
    image = np.clip(image * (gain * (1 - look.vignette * (x * x + y * y))), 0, 1)
    image = mix(image, image * image * (3 - 2 * image), look.contrast)
    if look.sensor_noise:
        generator = np.random.default_rng([random.getrandbits(63), camera.x > 0])
        image += (generator.random(image.shape, np.float32) - 0.5) * (look.sensor_noise * 12**0.5)
    return to_bytes(image)


def to_bytes(image: np.ndarray) -> np.ndarray:
    """From 3 x H x W in [0, 1] to uint8, H x W x 3."""
    return np.stack(list((image * 255 + 0.5).clip(0, 255).astype(np.uint8)), -1)
