"""The sky of an outdoor photo.

Depth cannot be relied on to show it. Stereo matching smears roofs across it, and metric estimators are trained
without it.
"""

import cv2
import numpy as np

SIDE = 360  # the open sky is found with the picture's shorter side at most this long

# Colours are in 8-bit levels, and lengths and areas are shares of the picture's.
SMOOTH = 12  # the most that the sky varies over three pixels
DARKEST, WARMEST = 100, 20  # by day, the sky's least blue, and the most by which red or green exceeds its blue
SAME = 16  # a gap shows the sky if its colour is this close to that of the open sky nearby
BLUE = 40  # by so much, blue exceeds red in a blue sky
TOP, SMALLEST, NEARBY = 0.02, 0.002, 0.2
BLANK = 0.05, 0.15  # a hole this high and wide is no occlusion
WALL_M = 10.0  # a region that is measured or estimated to be nearer is a wall or a lorry
GROUND_M = 40.0  # a row in which nothing is farther lies below the horizon


def find_sky(photo: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """The pixels that are surely sky, from a uint8 photo and its inverse depth in 1/m, NaN where unknown."""
    height, width = photo.shape[:2]
    scale = min(SIDE / min(height, width), 1)
    small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    inverse = cv2.resize(inverse, small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    open_sky, sky = _open_sky(small, inverse), np.zeros((height, width), bool)
    if open_sky.any():
        rows = round(len(open_sky) * height / len(small))
        sky[:rows] = _like(photo[:rows], small[: len(open_sky)], open_sky, round(NEARBY * len(small)))
    return sky


def _open_sky(photo: np.ndarray, inverse: np.ndarray) -> np.ndarray:
    """Down to the horizon: smooth regions at the top that look like a sky by day or have no depth, and their like."""
    height, width = inverse.shape
    hole = np.ones((round(BLANK[0] * height) | 1, round(BLANK[1] * width) | 1), np.uint8)
    blank = cv2.morphologyEx(np.isnan(inverse).view(np.uint8), cv2.MORPH_OPEN, hole, borderValue=0).view(bool)
    rows = _horizon(np.where(blank, 0, inverse))
    photo, inverse, blank = photo[:rows], inverse[:rows], blank[:rows]
    smooth = largest(cv2.morphologyEx(photo, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))) <= SMOOTH
    candidates = smooth & (blank | _is_airy(photo))
    count, regions = cv2.connectedComponents(candidates.view(np.uint8), connectivity=4)

    def pixels(mask: np.ndarray | slice) -> np.ndarray:
        return np.bincount(regions[mask].ravel(), minlength=count)

    areas = pixels(candidates)
    possible = pixels(inverse > 1 / WALL_M) < np.maximum(pixels(inverse <= 1 / WALL_M), areas / 20) * (areas > 0)
    sky = possible & (pixels(slice(max(round(TOP * height), 2))) > 0) & (areas >= SMALLEST * height * width)
    for _ in range(3):  # across wires, poles and branches
        joining = possible & ~sky & (10 * pixels(_like(photo, photo, sky[regions], round(NEARBY * height))) > areas)
        if not joining.any():
            break
        sky |= joining
    return sky[regions]


def _horizon(inverse: np.ndarray) -> int:
    """The number of rows above the ground, which is near from one side of the picture to the other."""
    rank = inverse.shape[1] // 10
    farthest = np.partition(np.nan_to_num(inverse, nan=1), rank, axis=1)[:, rank]
    return int(np.flatnonzero(farthest <= max(1.5 * farthest.min(), 1 / GROUND_M))[-1]) + 1


def _like(photo: np.ndarray, small: np.ndarray, open_sky: np.ndarray, nearby: int) -> np.ndarray:
    """The open sky of the small photo at the photo's size, with its rim and the gaps that have its colour.

    Walls and cars are often as white as the sky, so white counts only nearby. Its blue counts across the picture.
    """
    size, inside = photo.shape[1::-1], open_sky.astype(np.float32)

    def sky_within(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Where there is some, and its mean colour."""
        share, total = (cv2.blur(values, (width | 1, height | 1)) for values in (inside, small * inside[..., None]))
        colour = cv2.divide(total, cv2.merge([share + 1e-6] * 3), dtype=cv2.CV_8U)
        return cv2.resize(share, size) > 0.02, cv2.resize(colour, size)

    near, colour = sky_within(nearby, nearby)
    found = (cv2.resize(inside, size) > 0.99) | near & (largest(cv2.absdiff(photo, colour)) <= SAME)
    level, colour = sky_within(nearby, 2 * small.shape[1])
    found |= level & _is_blue(photo) & (largest(cv2.absdiff(photo, colour)) <= 2 * SAME)
    rim, colour = sky_within(nearby // 6, nearby // 6)  # what outshines a grey sky right beside it is a cloud
    return found | rim & ~_is_blue(colour) & (largest(cv2.subtract(colour, photo)) <= SAME)


def _is_blue(photo: np.ndarray) -> np.ndarray:
    red, _, blue = cv2.split(photo)
    return cv2.subtract(blue, red) > BLUE


def _is_airy(photo: np.ndarray) -> np.ndarray:
    """The pixels that have the colour of much air by day: bright, and white or blue."""
    blue = photo[..., 2]
    return (blue >= DARKEST) & (largest(photo) - blue <= WARMEST)


def largest(photo: np.ndarray) -> np.ndarray:
    """Each pixel's largest channel."""
    red, green, blue = cv2.split(photo)
    return np.maximum(np.maximum(red, green), blue)
