"""Textures that are functions of position, so that both stereo views see the same ones.

A `footprint` is the extent of a pixel in the position's units. Detail finer than that fades out instead of aliasing.
"""

from functools import cache

import numpy as np

CELLS = 64
CELLS_PER_BLOB = 5


@cache
def _volume() -> np.ndarray:
    """Smooth, periodic noise with unit variance."""
    white = np.random.default_rng(0).standard_normal((CELLS,) * 3)
    gain = np.exp(-((7 * np.fft.fftfreq(CELLS)) ** 2))
    smooth = np.fft.ifftn(np.fft.fftn(white) * gain * gain[:, None] * gain[:, None, None]).real
    return (smooth / smooth.std()).astype(np.float32).ravel()


def noise(x: np.ndarray, y: np.ndarray, z: np.ndarray, blob: float, footprint: np.ndarray | float) -> np.ndarray:
    """Blobs about `blob` across, with mean 0 and a deviation of at most 1."""
    scale = CELLS_PER_BLOB / blob
    # The shears keep the volume's grid and period from lining up with walls and the road.
    i, j, k = (
        (along * scale + 4096).astype(np.int32) & (CELLS - 1) for along in (x + 0.37 * z, y + 0.23 * x, z + 0.31 * y)
    )
    fade = np.maximum(1 - (footprint / (1.2 * blob)) ** 2, 0, dtype=np.float32)
    return _volume().take((i * CELLS + j) * CELLS + k) * fade


def band(position: np.ndarray, half_width: np.ndarray | float, footprint: np.ndarray | float) -> np.ndarray:
    """The share of a pixel that lies within `half_width` of 0."""
    overlap = np.minimum(half_width + footprint / 2 - np.abs(position), np.minimum(footprint, 2 * half_width))
    return np.maximum(overlap, 0) / footprint


def stripes(position: np.ndarray, share: np.ndarray | float, footprint: np.ndarray) -> np.ndarray:
    """The share of a pixel covered by stripes of width `share`, one centred on each whole number."""

    def covered(end: np.ndarray) -> np.ndarray:
        whole = np.floor(end)
        return whole * share + np.minimum(end - whole, share)

    start = position + (share - footprint) / 2
    return (covered(start + footprint) - covered(start)) / footprint
