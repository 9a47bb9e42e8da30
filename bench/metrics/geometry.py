"""How much of a scene's geometry survives translation."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.stats import rankdata

FLAT = 1e-3  # grey levels a pixel; a step of one 8-bit level gives 0.4


class Edges(NamedTuple):
    structure: float | None
    """0 if every edge keeps its orientation, and about 1 for a blank or noise."""
    polarity: float | None
    """1 if the bright side of every edge stays the bright side, and -1 for a negative."""


def grey(photo: np.ndarray) -> np.ndarray:
    return photo @ np.array([0.299, 0.587, 0.114], np.float32)


def edges(before: np.ndarray, after: np.ndarray) -> Edges:
    """Compare the directions of two photos' gradients, weighted by the first's strength. None if it has no edge.

    Fog weakens a gradient without turning it, so the second's strength plays no part.
    """
    first, second = _gradient(before), _gradient(after)
    weight, strength = np.abs(first), np.abs(second)
    if not (weight > FLAT).any():
        return Edges(None, None)
    seen = (weight > FLAT) & (strength > FLAT)
    cosine = np.clip((first[seen] * second[seen].conj()).real / (weight[seen] * strength[seen]), -1, 1)
    share = weight[seen] / weight[weight > FLAT].sum(dtype=np.float64)
    # The doubled angle ignores which side is brighter, which fog may swap where a near object meets a far one.
    return Edges(max(0.0, float(1 - share @ (2 * cosine**2 - 1))), float(share @ cosine))


def _gradient(photo: np.ndarray) -> np.ndarray:
    values = grey(photo)
    return gaussian_filter(values, 1, order=(0, 1)) + 1j * gaussian_filter(values, 1, order=(1, 0))


def depth_agreement(before: np.ndarray, after: np.ndarray) -> float | None:
    """Spearman's correlation of two depth estimates, or None if the first is flat.

    Ranks need no scale or shift, and give the distance, where fog acts, as much weight as the foreground.
    """
    return correlation(rankdata(before), rankdata(after)) if np.ptp(before) else None


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's, about the means along the first axis; 0 if either does not vary."""
    first, second = first - first.mean(0), second - second.mean(0)
    norm = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.clip(np.vdot(first, second) / norm, -1, 1)) if norm else 0.0
