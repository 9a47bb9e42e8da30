"""The fog of two augmentation libraries, as controls. Neither knows depth.

`PlasmaFog` is `fog` of imagecorruptions 1.1.2 (Michaelis et al., 2019), and `PatchFog` is `RandomFog(p=1)` of
albumentations 2.0.8 (Buslaev et al., 2020). Both work on 8 bits and round where their library does.

One departure: the libraries draw from a running generator. Here a picture's draws follow from its pixels and the run's
seed, so that its fog depends neither on its batch nor on the command.
"""

import zlib

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from bench.api import Objective, Setup, View
from bench.errors import BenchError

SEVERITIES = {1: (1.5, 2.0), 2: (2.0, 2.0), 3: (2.5, 1.7), 4: (2.5, 1.5), 5: (3.0, 1.4)}  # the fog's weight and decay
LONGEST_SIDE = 16384  # the plasma is a square, and takes a gigabyte at this side

STRENGTHS = (0.3, 1.0)
OPACITY = 0.08  # of one disc, at strength 1
BOXES, SHRINK = 10, 0.9


class Augmentation(Objective):
    """A random function of one 8-bit photo."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.seed = torch.initial_seed()  # the run's

    def augment(self, photo: np.ndarray, random: Generator) -> np.ndarray:
        """From uint8 H x W x 3 to the same."""
        raise NotImplementedError

    def predict(self, view: View) -> Tensor:
        if torch.compiler.is_exporting():
            raise BenchError(
                "This control cannot be exported, since it draws random fog for each picture. "
                "Use `bench translate` or `bench.load`."
            )
        image = view["image"]
        photos = ((image.float() + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu()
        fogged = [self.augment(one, np.random.default_rng([self.seed, zlib.crc32(one.data)])) for one in photos.numpy()]
        return torch.as_tensor(np.stack(fogged), device=image.device).permute(0, 3, 1, 2) / 127.5 - 1


class PlasmaFog(Augmentation):
    """(x + a P) m / (m + a), for a photo x in [0, 1] whose maximum is m, a plasma fractal P and the weight a."""

    def __init__(self, setup: Setup, *, severity: int) -> None:
        super().__init__(setup)
        if severity not in SEVERITIES:
            raise BenchError(f"severity={severity} is not one of imagecorruptions'. Give 1, 2, 3, 4 or 5.")
        self.weight, self.decay = SEVERITIES[severity]

    def augment(self, photo: np.ndarray, random: Generator) -> np.ndarray:
        height, width = photo.shape[:2]
        if max(height, width) > LONGEST_SIDE:
            raise BenchError(
                f"Plasma fog takes at most {LONGEST_SIDE:,} pixels a side, and a picture has {width} x {height}. "
                "Make it smaller."
            )
        brightest = int(photo.max()) / 255
        veil = 255 * self.weight * plasma(max(height, width), self.decay, random)[:height, :width, None]
        return ((photo + veil) * (brightest / (brightest + self.weight))).astype(np.uint8)


def plasma(side: int, decay: float, random: Generator) -> np.ndarray:
    """A square in [0, 1] by the diamond-square algorithm, on a torus. Its side is rounded up to a power of 2.

    Each round doubles the grid. A new point is the mean of its four neighbours, plus noise that falls by `decay`
    squared from round to round.
    """
    corners, amplitude = np.zeros((1, 1), np.float32), 1.0
    while len(corners) < max(side, 2):
        noise = amplitude * (2 * random.random((3, *corners.shape), np.float32) - 1)
        across, down = corners + np.roll(corners, -1, 1), corners + np.roll(corners, -1, 0)
        centres = (across + np.roll(across, -1, 0)) / 4 + noise[0]
        finer = np.empty((2 * len(corners),) * 2, np.float32)
        finer[::2, ::2], finer[1::2, 1::2] = corners, centres
        finer[::2, 1::2] = (across + centres + np.roll(centres, 1, 0)) / 4 + noise[1]
        finer[1::2, ::2] = (down + centres + np.roll(centres, 1, 1)) / 4 + noise[2]
        corners, amplitude = finer, amplitude / decay**2
    return (corners - corners.min()) / np.ptp(corners)


class PatchFog(Augmentation):
    """Translucent white discs, then a blur."""

    def augment(self, photo: np.ndarray, random: Generator) -> np.ndarray:
        height, width = photo.shape[:2]
        strength = random.uniform(*STRENGTHS)
        whitened = under_discs(photo, discs(height, width, strength, random), OPACITY * strength)
        kernel = max(3, min(height, width) // 30) | 1
        return cv2.GaussianBlur(whitened, (kernel, kernel), 0)


def discs(height: int, width: int, strength: float, random: Generator) -> np.ndarray:
    """N x 3: each disc's column, row and radius.

    They are strewn over nested boxes about the picture's centre, 10 x `strength` of them for each square cell of a box.
    A box must be larger than a cell, which grows with the strength: strong fog leaves a wide picture without a disc.
    """
    cell = max(1, int(width // 3 * strength))
    box = np.array([width, height])
    middle, centres = (box - 1) // 2, [np.empty((0, 2), int)]
    for _ in range(BOXES):
        if box.min() <= cell:
            break
        count = int(box.prod() / cell**2 * strength * 10)
        centres.append(random.integers(middle - box // 2, middle + box // 2, (count, 2), endpoint=True))
        box = (box * SHRINK).astype(int)
    places = np.concatenate(centres)
    limit = max(2, int(min(height, width) * 0.1 * strength))
    return np.column_stack([places, random.integers(limit // 2, limit, len(places))])


def under_discs(photo: np.ndarray, circles: np.ndarray, opacity: float) -> np.ndarray:
    """The photo with each disc blended in, in turn. A pixel's result follows from its level and its number of discs."""
    layers = np.zeros(photo.shape[:2], np.uint16)
    for column, row, radius in circles.tolist():
        top, left = max(row - radius, 0), max(column - radius, 0)
        window = layers[top : row + radius + 1, left : column + radius + 1]
        disc = np.zeros_like(window)
        cv2.circle(disc, (column - left, row - top), radius, 1, cv2.FILLED)
        window += disc
    levels = [np.arange(256.0)]
    for _ in range(layers.max()):
        levels.append(np.rint(levels[-1] + opacity * (255 - levels[-1])))
    return np.array(levels, np.uint8)[layers[..., None], photo]
