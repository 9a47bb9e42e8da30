"""The two domains. They differ in materials, light and the camera's flaws, and never in geometry."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import ImageColor

from bench.data.demo.scene import Material


def colours(codes: str) -> np.ndarray:
    """Hexadecimal colours separated by spaces, as N x 3 x 1 in [0, 1], to broadcast over pixels."""
    return np.array([ImageColor.getrgb(f"#{code}") for code in codes.split()], np.float32)[..., None] / 255


@dataclass(frozen=True)
class Look:
    palettes: Mapping[Material, np.ndarray]
    glass: np.ndarray
    grain: float
    """The strength of stains and fine texture."""
    sunlight: float
    ambient: np.ndarray
    sky: np.ndarray
    """At the horizon, at the top of the picture, and in clouds."""
    sky_gain: float
    exposure: tuple[float, float]
    cast: tuple[float, float, float] = (1, 1, 1)
    contrast: float = 0
    """How far the tone curve goes from a straight line to an S."""
    vignette: float = 0
    blur: float = 0
    sensor_noise: float = 0

    def colour(self, material: Material, tint: float) -> np.ndarray:
        palette = self.palettes[material]
        return palette[int(tint * len(palette)) % len(palette)]


def _palettes(paint: str, **materials: str) -> dict[Material, np.ndarray]:
    materials |= {"body": paint, "cabin": paint, "rail": materials["metal"]}
    return {Material[name.upper()]: colours(codes) for name, codes in materials.items()}


SYNTHETIC = Look(
    palettes=_palettes(
        paint="e8e8e8 b4b8be 24262a c42a26 2c4c9c 70747a 1c2c48 d8d8d0 2e6a48 3a3a3e d8b030",
        grass="6a9440 7a9c48 5c8a3c 8aa050",
        asphalt="74767a 808084 68696e 8c8c8e",
        paving="b0aeaa a4a4a8 bab4a8",
        facade="e4dcc8 d8d8dc c8a484 e8d49c b4bcc8 b87c64 eeeae2 a8a8a4",
        roof="a4503c 5c6068 8c4838",
        leaves="4c8434 3c7430 64943c 346838 588030",
        bark="6c543c 5c4c3c",
        metal="a8acb4 90969c c4c8cc",
        sign="d82828 2858c8 f0c820 d82828 2858c8",
        signal="2c2e30",
        cargo="ececec d8dce0 3c64b0 d8a830 c03830",
        tyre="202022",
    ),
    glass=colours("38485c")[0],
    grain=0.6,
    sunlight=0.5,
    ambient=colours("a0a3aa")[0],
    sky=colours("c0daf0 64a0e8 f6f6f8"),
    sky_gain=1,
    exposure=(0.9, 1.08),
)

CAMERA = Look(
    palettes=_palettes(
        paint="dcdcdc 9ca0a8 222226 8c2c2c 384468 5c6064 282c38 b8b8b4 30343a 8c9094",
        grass="9c8c5c 8c8450 a89468 7c784c",
        asphalt="948e88 a09890 8a8684 a8a098",
        paving="a08478 8c8480 ac9484",
        facade="c8b8a8 9c6450 80848c d8d0c8 a48c6c 785848 b0a4a0 8c7c74",
        roof="604038 44444c 744c3c",
        leaves="505434 646034 404c38 786038 58542c",
        bark="484038 6c645c",
        metal="7c7c7c 606468 a4a4a0",
        sign="b83838 3c5c9c d0b048 b83838 3c5c9c",
        signal="242424",
        cargo="d8d4cc a8acb0 485c80 a88c48 904038",
        tyre="1c1c1c",
    ),
    glass=colours("24282e")[0],
    grain=1.25,
    sunlight=0.74,
    ambient=colours("707888")[0],
    sky=colours("ffffff a8d0ec ffffff"),
    sky_gain=1.32,
    exposure=(0.88, 1.1),
    cast=(1.05, 0.98, 0.97),
    contrast=0.45,
    vignette=0.3,
    blur=0.6,
    sensor_noise=0.014,
)
