"""What a scene is made of: a flat road and a list of simple solids. Colours belong to the look."""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

Distance = TypeVar("Distance", float, np.ndarray)

CORNERS = np.array([(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], np.float32)


class Material(IntEnum):
    GRASS = 0
    ASPHALT = auto()
    PAVING = auto()
    FACADE = auto()
    ROOF = auto()
    LEAVES = auto()
    BARK = auto()
    METAL = auto()
    RAIL = auto()
    SIGN = auto()
    SIGNAL = auto()
    BODY = auto()
    CABIN = auto()
    CARGO = auto()
    TYRE = auto()


class Part(NamedTuple):
    """A box whose top may be smaller than its base, or the ellipsoid inside a box."""

    label: int
    material: Material
    tint: float
    """In [0, 1). It picks the colour from the look's palette, and the variant of the pattern."""
    centre: tuple[float, float, float]
    half: tuple[float, float, float]
    yaw: float
    inset: tuple[float, float, float]
    """How far the top is drawn in at the sides, the back and the front."""
    rounded: bool


class Parts:
    """A list of parts as one array for each field."""

    def __init__(self, parts: list[Part]) -> None:
        label, material, tint, centre, half, yaw, inset, rounded = zip(*parts, strict=True)
        self.label, self.material, self.rounded = np.array(label, np.uint8), np.array(material), np.array(rounded)
        self.tint, self.centre, self.half, self.inset = (np.array(v, np.float32) for v in (tint, centre, half, inset))
        cos, sin, zero = np.cos(yaw), np.sin(yaw), np.zeros(len(parts))
        axes = np.array([[cos, zero, -sin], [zero, zero + 1, zero], [sin, zero, cos]], np.float32)
        self.axes = axes.transpose(2, 0, 1)  # part, own axis, space

    @cached_property
    def corners(self) -> np.ndarray:
        """N x 8 x 3."""
        own = CORNERS * self.half[:, None]
        top = CORNERS[:, 1] > 0
        own[..., 0] -= top * CORNERS[:, 0] * self.inset[:, :1]
        own[..., 2] -= top * CORNERS[:, 2] * np.where(CORNERS[:, 2] < 0, self.inset[:, 1:2], self.inset[:, 2:])
        return own @ self.axes + self.centre[:, None]

    @cached_property
    def normals(self) -> np.ndarray:
        """N x 6 x 3, for the faces left, right, back, front, bottom and top."""
        own = np.tile(
            np.array([(-1, 0, 0), (1, 0, 0), (0, 0, -1), (0, 0, 1), (0, -1, 0), (0, 1, 0)], np.float32),
            (len(self.half), 1, 1),
        )
        own[:, :4, 1] = self.inset[:, [0, 0, 1, 2]] / (2 * self.half[:, 1:2])
        return own / np.linalg.norm(own, axis=2, keepdims=True) @ self.axes


@dataclass(frozen=True)
class Road:
    """Lateral positions are measured from the middle of the lanes."""

    lanes: int
    lane_width: float
    edges: tuple[float, float]
    """Where the asphalt ends on the left and on the right, as positive distances."""
    pavements: tuple[float, float]
    """Their widths, on the left and on the right."""
    offset: float
    heading: float
    curvature: float
    junction: float
    """The distance to the middle of a crossing street; far behind the camera where there is none."""
    marked: bool
    zebra: bool

    def middle(self, z: Distance) -> Distance:
        return self.offset + z * (self.heading + z * self.curvature / 2)


JUNCTION_HALF_WIDTH = 5.0


@dataclass(frozen=True)
class Scene:
    road: Road
    parts: Parts
    sun: np.ndarray
    """The unit vector towards the sun."""
    seed: int
    """For the texture's origin, the clouds, the exposure and the noise."""
