"""A picture's colour, haze and contrast as eleven numbers, and the distance between two sets of them. No weights."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter, minimum_filter
from scipy.optimize import nnls

from bench.data.resize import resize_photo
from bench.metrics import kernels

VERSION = 1  # of `describe`, whose results are cached; the protocol's version rises with it
THUMBNAIL = (64, 64)
LARGEST_SIDE = 256
SCALES = {
    "lightness": 20,
    "a": 3,
    "b": 6,
    "colour_spread": 0.4,
    "saturation": 0.08,
    "dark_channel": 15,
    "black_level": 20,
    "fine_contrast": 0.5,
    "coarse_contrast": 0.5,
    "top_to_bottom": 1,
    "sharpness": 0.15,
}
"""What counts as one unit of each statistic: about its deviation among real foggy photos. See docs/protocols.md."""
CAST = 5  # Lab units

SRGB_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])


def lab(photo: np.ndarray) -> np.ndarray:
    """uint8 sRGB H x W x 3 to CIELAB under D65, 3 x H x W."""
    levels = np.arange(256) / 255
    linear = np.where(levels > 0.04045, ((levels + 0.055) / 1.055) ** 2.4, levels / 12.92)
    xyz = linear[photo] @ SRGB_TO_XYZ.T / SRGB_TO_XYZ.sum(1)
    x, y, z = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), xyz / (3 * (6 / 29) ** 2) + 4 / 29).transpose(2, 0, 1)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def measured_size(size: Sequence[int]) -> tuple[int, int]:
    """The size at which sharpness is measured in pictures of this size."""
    return min(size[0], LARGEST_SIDE), min(size[1], LARGEST_SIDE)


def describe(photo: np.ndarray) -> np.ndarray:
    """The statistics, in units of their scales. All but sharpness are of a thumbnail, so size hardly moves them."""
    small = resize_photo(photo, THUMBNAIL)
    lightness, a, b = lab(small)
    darkest, brightest = small.min(2), small.max(2)
    top, bottom = np.split(_band(lightness, 0, 2), 2)
    whole = lab(resize_photo(photo, measured_size(photo.shape)))[0]
    # Fog multiplies contrast, hence the logarithms. What is added inside keeps 8-bit noise from counting.
    found = {
        "lightness": lightness.mean(),
        "a": a.mean(),
        "b": b.mean(),
        "colour_spread": np.log(np.hypot(a.std(), b.std()) + 1),
        "saturation": np.mean((brightest - darkest) / (brightest + 8.0)),
        "dark_channel": minimum_filter(darkest, 5).mean() / 2.55,
        "black_level": np.percentile(lightness, 2),
        "fine_contrast": np.log(_band(lightness, 0, 1).std() + 0.1),
        "coarse_contrast": np.log(_band(lightness, 2, 4).std() + 0.1),
        "top_to_bottom": np.log((top.std() + 0.1) / (bottom.std() + 0.1)),
        # Fog weakens every scale alike, and blur the finest most.
        "sharpness": np.log((_band(whole, 0, 1).std() + 0.05) / (_band(whole, 1, 2).std() + 0.05)),
    }
    return np.array([found[name] / scale for name, scale in SCALES.items()])


def _band(values: np.ndarray, finer: float, coarser: float) -> np.ndarray:
    return gaussian_filter(values, finer) - gaussian_filter(values, coarser)


def distance(outputs: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> float:
    """The metric `appearance` for two lists of independent uint8 photos, all resized to the first output's size."""
    size = outputs[0].shape[0], outputs[0].shape[1]
    first, second = (np.array([describe(resize_photo(one, size)) for one in side]) for side in (outputs, targets))
    return kernels.distance(kernels.energy, first, second, kernels.Units.independent(len(first), len(second)))[0]


def colours(described: np.ndarray) -> np.ndarray:
    """Each described picture's mean Lab a and b."""
    return np.stack([described[:, list(SCALES).index(name)] * SCALES[name] for name in "ab"], 1)


def has_cast(inputs: np.ndarray, outputs: np.ndarray, targets: np.ndarray) -> bool:
    """Whether the outputs' mean colour is far from every mixture of the inputs', the targets' and grey.

    So a night's orange is no cast, and nor is going only part of the way there. Each argument is from `colours`.
    """
    corners = np.array([inputs.mean(0), targets.mean(0), (0, 0)]).T
    heavy = 1e4  # an equation that makes the mixture's weights sum to one
    _, away = nnls(np.vstack([corners, np.full(3, heavy)]), np.append(outputs.mean(0), heavy))
    return bool(away > CAST + np.sqrt(targets.var(0, ddof=1).sum() / len(targets)))
