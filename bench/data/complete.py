"""From measured or estimated depth to complete depth: no holes, the sky far away, and outlines on the picture's."""

import cv2
import numpy as np
from scipy.linalg.lapack import dptsv

from bench.data.sky import find_sky, largest

SIDE = 1080  # depth is completed with the picture's shorter side at most this long
NEAREST_M = 0.1
TYPICAL_M = 40.0  # what is smoothed is the nearness 1 / (1 + depth / TYPICAL_M), which varies where transmission does

BEND = 0.025  # where the nearness is this far off a plane, there is an outline
DOUBTED = 0.004  # the weight of doubted depth, which is all that a thin pole has
FAR_WEIGHT = 0.1  # the least weight of what is beyond the range, which would else grow a fringe round near things
STEP = 0.08  # a ramp in nearness is steepened if it is higher than this
STRAY = 0.6  # where less than this share of the pixels around has depth, a match is taken for an error
LIFTED = np.rint(255 * np.sqrt(np.arange(256) / 255)).astype(np.uint8)


def completed(inverse: np.ndarray, photo: np.ndarray, blur: float) -> np.ndarray:
    """Inverse depth in 1/m, of any size and NaN where unknown, to complete inverse depth on the uint8 photo's pixels.

    Estimators blur outlines and stereo matching fattens them, which fog shows as halos. So depth near an outline or
    a hole is doubted, and the rest spreads to there, as far as the photo's own edges. `blur` is how far an
    outline may be out, as a share of the picture's mean side.
    """
    if (scale := SIDE / min(photo.shape[:2])) < 1:
        photo = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    inverse = cv2.resize(inverse.clip(0, 1 / NEAREST_M), photo.shape[1::-1])
    reach, sky = blur * np.sqrt(inverse.size), find_sky(photo, inverse)
    known = ~sky & ~np.isnan(inverse)
    nearness = 1 - 1 / (1 + TYPICAL_M * np.where(known, inverse, 0))
    trust = _trust(nearness, known.astype(np.float32), sky.astype(np.float32), reach)
    # Texture would hold depth back as an edge does, and in shadows a faint edge is all that there is.
    outlines = cv2.LUT(cv2.medianBlur(photo, 5), LIFTED)
    spread = _spread(nearness, trust, outlines, 1.4 * reach).astype(np.float32)
    spread = _steepened(spread, sky, round(reach))
    nearness = np.where(sky, 0, spread + trust * (nearness - spread))
    return (nearness / (1 - nearness) / TYPICAL_M).astype(np.float32)


def _trust(nearness: np.ndarray, known: np.ndarray, sky: np.ndarray, reach: float) -> np.ndarray:
    """1 on planes, little near outlines, holes and the sky, and 0 in those."""

    def around(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (4 * round(reach) + 3,) * 2)

    off = known * np.abs(nearness - around(nearness) / np.maximum(around(known), 1e-6))
    bend = cv2.dilate(off, np.ones((round(reach) | 1,) * 2, np.uint8)) / BEND
    crowded = ((around(known + sky) - STRAY) / (1 - STRAY)).clip(1e-3) ** 4
    doubt = np.square(bend) + 20 * around(sky)
    weight = np.exp(-doubt.clip(max=-np.log(DOUBTED)))
    return known * crowded * np.where(nearness == 0, weight.clip(min=FAR_WEIGHT), weight)


def _steepened(nearness: np.ndarray, sky: np.ndarray, reach: int) -> np.ndarray:
    """Sideways ramps from near to far as steps. One is left, and shows as a glow, where the photo has no edge.

    Up and down, a ramp is the ground.
    """
    across, smooth = np.ones((1, 4 * reach + 1), np.uint8), (reach | 1,) * 2
    near = np.maximum(cv2.blur(cv2.dilate(nearness, across), smooth), nearness)
    far = np.minimum(cv2.blur(cv2.erode(np.where(sky, 1, nearness), across), smooth), nearness)
    slope = cv2.morphologyEx(nearness, cv2.MORPH_GRADIENT, np.ones((1, 3), np.uint8)) * reach
    on_a_ramp = cv2.blur((slope / STEP).clip(max=1), (5, 5)) * ((near - far) / STEP - 1).clip(0, 1)
    up, down = np.square(np.square(nearness - far)), np.square(np.square(near - nearness))
    step = far + (near - far) * up / (up + 2 * down + 1e-20)  # leaning to the far side, since the near one has grown
    return nearness + on_a_ramp * (step - nearness)


def _spread(values: np.ndarray, weight: np.ndarray, photo: np.ndarray, pixels: float) -> np.ndarray:
    """A weighted mean that stops at the photo's edges, by the fast global smoother of Min et al. (2014).

    It solves weighted least squares along rows and columns in turn.
    """
    bonds = [_bonds(photo), _bonds(cv2.transpose(photo))]
    maps = np.stack([weight * values, weight], dtype=np.float64)
    for strength in pixels**2, pixels**2 / 4:
        for bond in bonds:
            beside = -strength * bond
            diagonal = 1 - beside - np.roll(beside, 1)
            solved = dptsv(diagonal, beside[:-1], maps.reshape(2, -1).T, True, True, True)[2]
            maps = np.stack([cv2.transpose(one) for one in solved.T.reshape(maps.shape)])
    return maps[0] / (maps[1] + 1e-300)


def _bonds(photo: np.ndarray) -> np.ndarray:
    """Between each pixel and the next in its row. The photo's mean change weakens one by e, and none is 0."""
    change = largest(cv2.absdiff(photo, np.roll(photo, -1, 1)))
    bonds = (np.exp(-np.arange(256) / max(change.mean(), 1)) + 1e-5)[change]
    bonds[:, -1] = 0
    return bonds.ravel()
