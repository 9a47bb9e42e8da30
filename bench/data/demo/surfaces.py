"""The patterns painted on the ground and on parts. Colours are 3 x N, for the N pixels that see a surface."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bench.data.dataset import IGNORE
from bench.data.demo.camera import ELEVATION, Camera
from bench.data.demo.looks import Look, colours
from bench.data.demo.noise import band, stripes
from bench.data.demo.scene import JUNCTION_HALF_WIDTH, Material, Road
from bench.schema.data import KITTI_CLASSES

WHITE, BLACK, RED, AMBER, GREEN, STEEL = colours("f0f0ec 161618 e02018 ffb020 30f090 a0a2a6")
LEFT, RIGHT, BACK, FRONT, BOTTOM, TOP = range(6)


def mix(under: np.ndarray, over: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    return under + (over - under) * share


def paint_ground(
    road: Road, look: Look, camera: Camera, point: np.ndarray, tints: list[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The colour and the label of points on the ground."""
    x, _, z = point
    across = x - road.middle(z)
    step_z = z * z / (ELEVATION * camera.focal[1])
    step_x = z / camera.focal[0] + 0.6 * np.abs(x - camera.x - road.heading * z) * step_z / z
    (left, right), (left_pavement, right_pavement) = road.edges, road.pavements
    from_junction = z - road.junction

    def within(left: float, right: float, crossing: float) -> np.ndarray:
        street = band(across - (right - left) / 2, (left + right) / 2, step_x)
        return np.maximum(street, band(from_junction, JUNCTION_HALF_WIDTH + crossing, step_z))

    asphalt = within(left, right, 0)
    paved = within(left + left_pavement, right + right_pavement, right_pavement)
    grass, paving, tarmac = map(look.colour, (Material.GRASS, Material.PAVING, Material.ASPHALT), tints)
    colour = grass
    if right_pavement:
        colour = mix(grass, paving * (1 - 0.3 * stripes(z / 0.9, 0.07, step_z / 0.9)), paved)
        colour = mix(colour, 0.8 * WHITE, within(left + 0.25, right + 0.25, 0.25))
        colour = mix(colour, 0.5 * paving, within(left + 0.1, right + 0.1, 0.1))
    lane = across / road.lane_width + road.lanes / 2
    tracks = 1 + 0.04 * look.grain * np.cos(4 * np.pi * lane) * np.maximum(1 - step_x, 0)
    colour = mix(colour, tarmac * tracks, asphalt)

    if road.marked:
        lines = stripes(lane, 0.14 / road.lane_width, step_x / road.lane_width)
        half = road.lanes * road.lane_width / 2
        dashes = np.where(np.abs(across) > half - 1, 1, stripes(z / 8 + tints[0], 0.42, step_z / 8))
        marks = lines * dashes * (np.abs(across) < half + 1) * (np.abs(from_junction) > JUNCTION_HALF_WIDTH + 4)
        if road.junction > 0:
            crossing = band(from_junction + JUNCTION_HALF_WIDTH + 2.2, 1.5 if road.zebra else 0.25, step_z)
            marks += crossing * asphalt * (stripes(across, 0.5, step_x) if road.zebra else across > 0)
        colour = mix(colour, WHITE, 0.9 * marks)
    label = np.where(
        asphalt > 0.5, KITTI_CLASSES.index("road"), np.where(paved > 0.5, IGNORE, KITTI_CLASSES.index("terrain"))
    )
    return colour, label


class Patch(NamedTuple):
    """Points on the upright faces of parts, in metres from the middle of the face."""

    u: np.ndarray
    v: np.ndarray
    half_u: np.ndarray
    """Half the face's width at the point's height."""
    half_v: np.ndarray
    step_u: np.ndarray
    step_v: np.ndarray
    face: np.ndarray
    tint: np.ndarray
    rounded: np.ndarray

    def box(self, u: np.ndarray, half_u: np.ndarray | float, v: np.ndarray, half_v: np.ndarray | float) -> np.ndarray:
        return band(u, half_u, self.step_u) * band(v, half_v, self.step_v)

    def disc(self, u: np.ndarray, v: np.ndarray, radius: np.ndarray | float) -> np.ndarray:
        return band(np.sqrt(u * u + v * v), radius, self.step_v)


def _facade(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    variant = patch.tint * 37 % 1
    bay, height = 2.2 + 1.4 * variant, patch.v + patch.half_v
    column, storey = patch.u / bay, (height - 1.8) / 3
    inner = np.abs(np.rint(column)) * bay < patch.half_u - 0.9
    width = 0.36 + 0.25 * (patch.tint * 91 % 1)

    def openings(margin: float) -> np.ndarray:
        rows = stripes(storey, 0.46 + margin, patch.step_v / 3)
        return inner * stripes(column, width + margin, patch.step_u / bay) * rows

    colour = colour * (1 - 0.3 * band(height, 0.6, patch.step_v) - 0.15 * stripes(height / 3, 0.05, patch.step_v / 3))
    reflection = 1.2 + 0.6 * np.sin(np.rint(column) * 12.9 + np.rint(storey) * 4.7 + 40 * variant)
    return mix(mix(colour, 0.9 * WHITE, openings(0.07) * variant), look.glass * reflection, openings(0))


def _body(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    u, v, end = np.abs(patch.u), patch.v, patch.face >= BACK
    colour = colour * (0.9 + 0.22 * v / patch.half_v)
    arches = patch.disc(u - 0.62 * patch.half_u, v + 0.8 * patch.half_v, 1.05 * patch.half_v)
    bumper = band(v + patch.half_v, 0.13, patch.step_v)
    grille = patch.box(u, 0.4, v - 0.1, 0.09) * (patch.face == FRONT)
    colour = mix(colour, BLACK, np.where(end, 0.8 * np.maximum(bumper, grille), arches))
    lamps = patch.box(u - patch.half_u + 0.2, 0.17, v - 0.45 * patch.half_v, 0.08)
    colour = mix(colour, mix(WHITE, RED, patch.face == BACK), lamps * end)
    return mix(colour, WHITE, patch.box(u, 0.26, v + 0.08, 0.06) * end)


def _cabin(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    panes = patch.box(patch.u, np.maximum(patch.half_u - 0.1, 0), patch.v, np.minimum(patch.half_v - 0.05, 0.32))
    pillar = band(patch.u, 0.06, patch.step_u) * (patch.face < BACK)
    return mix(colour, look.glass * (1 + 0.7 * patch.v), panes * (1 - pillar))


def _cargo(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    logo = patch.box(patch.u, 0.6 * patch.half_u, patch.v - 0.2, 0.25) * stripes(patch.u * 2, 0.7, patch.step_u * 2)
    seams = stripes(patch.u / 1.2, 0.05, patch.step_u / 1.2)
    return mix(colour * (1 - 0.4 * seams), 1 - colour[::-1], 0.7 * logo)


def _tyre(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    return mix(colour, STEEL, patch.disc(patch.u, patch.v, 0.55 * patch.half_v) * patch.rounded)


def _sign(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    field = patch.box(patch.u, np.maximum(patch.half_u - 0.14, 0), patch.v, patch.half_v - 0.12)
    field = np.where(patch.rounded, patch.disc(patch.u, patch.v, 0.68 * patch.half_v), field)
    red = colour[0] > 2 * colour[1]
    symbol = patch.box(patch.u, 0.4 * patch.half_u, patch.v + 0.05, 0.09)
    return mix(mix(colour, WHITE, field * red), mix(WHITE, BLACK, colour[0] > colour[2]), symbol)


def _signal(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    for index, lamp in enumerate((GREEN, AMBER, RED)):
        brightness = np.where((3 * patch.tint).astype(int) == index, 1.8, 0.25)
        lens = patch.disc(patch.u, patch.v - 0.35 * (index - 1), 0.14) * (patch.face == BACK)
        colour = mix(colour, lamp * brightness, lens)
    return colour


def _rail(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    return colour * (1.15 - 0.5 * band(patch.v, 0.05, patch.step_v))


def _roof(colour: np.ndarray, patch: Patch, look: Look) -> np.ndarray:
    return colour * (1 - 0.3 * stripes(patch.v * 3, 0.3, patch.step_v * 3))


PATTERNS: dict[Material, Callable[[np.ndarray, Patch, Look], np.ndarray]] = {
    Material.FACADE: _facade,
    Material.ROOF: _roof,
    Material.RAIL: _rail,
    Material.SIGN: _sign,
    Material.SIGNAL: _signal,
    Material.BODY: _body,
    Material.CABIN: _cabin,
    Material.CARGO: _cargo,
    Material.TYRE: _tyre,
}
