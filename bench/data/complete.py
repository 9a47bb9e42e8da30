"""From measured or estimated depth to complete depth: no holes, the sky far away, and outlines on the picture's."""

import cv2
import numpy as np
from scipy.linalg.lapack import dptsv

from bench.data.sky import find_sky, largest

SIDE = 1080  # depth is completed with the picture's shorter side at most this long
TYPICAL_M = 40.0  # what is smoothed is the nearness 1 / (1 + depth / TYPICAL_M), which varies where transmission does

# Lengths are shares of the picture's mean side.
BEND, REACH = 0.025, 0.012  # depth is doubted within REACH of where the nearness is BEND off a plane
DOUBTED = 0.01  # the weight of doubted depth, which is all that a thin pole has
STRAY = 0.6  # where less than this share of the pixels around has depth, a match is taken for an error
SMOOTHING = 0.012  # how far depth spreads over a plain surface
EDGE_LEVELS = 3.0  # a change of colour by so many 8-bit levels weakens the bond between two pixels by a factor of e


def completed(inverse: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """Inverse depth in 1/m, of any size and NaN where unknown, to complete inverse depth on the uint8 photo's pixels.

    Estimators blur outlines and stereo matching fattens them, which fog shows as halos. So depth near an outline or
    a hole is doubted, and the rest spreads to there, as far as the photo's own edges.
    """
    if (scale := SIDE / min(photo.shape[:2])) < 1:
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    inverse = cv2.resize(inverse, photo.shape[1::-1])
    side, sky = np.sqrt(inverse.size), find_sky(photo, inverse)
    known = sky | ~np.isnan(inverse)
    nearness = 1 - 1 / (1 + TYPICAL_M * np.where(known & ~sky, inverse, 0))
    weight = np.maximum(sky, _trust(nearness, known.astype(np.float32), round(REACH * side)))
    total, weights = _spread(np.stack([weight * nearness, weight]), photo, SMOOTHING * side)
    return np.where(sky, 0, total / (TYPICAL_M * (weights - total) + 1e-300)).astype(np.float32)


def _trust(nearness: np.ndarray, known: np.ndarray, reach: int) -> np.ndarray:
    """1 on planes, DOUBTED near outlines, less near holes, and 0 in them."""
    window = (4 * reach + 3,) * 2
    filled = cv2.blur(known, window)
    plane = cv2.blur(nearness, window) / np.maximum(filled, 1e-6)
    bend = cv2.dilate(known * np.abs(nearness - plane), np.ones((reach | 1,) * 2, np.uint8))
    crowded = ((filled - STRAY) / (1 - STRAY)).clip(1e-3) ** 4
    return known * crowded * (DOUBTED + np.exp(-np.square(bend / BEND).clip(max=20)))


def _spread(maps: np.ndarray, photo: np.ndarray, pixels: float) -> np.ndarray:
    """The fast global smoother of Min et al. (2014): weighted least squares along rows and columns in turn."""
    bonds = [_bonds(photo), _bonds(cv2.transpose(photo))]
    maps = maps.astype(np.float64)
    for strength in pixels**2, pixels**2 / 4:
        for bond in bonds:
            beside = -strength * bond
            diagonal = 1 - beside - np.roll(beside, 1)
            solved = dptsv(diagonal, beside[:-1], maps.reshape(len(maps), -1).T, True, True, True)[2]
            maps = np.stack([cv2.transpose(one) for one in solved.T.reshape(maps.shape)])
    return maps


def _bonds(photo: np.ndarray) -> np.ndarray:
    """Between each pixel and the next in its row. They are never 0, so that depth reaches every hole."""
    bonds = (np.exp(-np.arange(256) / EDGE_LEVELS) + 1e-5)[largest(cv2.absdiff(photo, np.roll(photo, -1, 1)))]
    bonds[:, -1] = 0
    return bonds.ravel()
