"""The one way that pictures and maps are brought to a network's size."""

import numpy as np
from PIL import Image


def resize_photo(photo: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """uint8 H x W x 3 to (height, width), bicubic and anti-aliased, as the papers' loaders do."""
    return np.asarray(Image.fromarray(photo).resize(size[::-1], Image.Resampling.BICUBIC))


def resize_map(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Depth or labels by nearest neighbour, which invents no value between an object and what is behind it."""
    return np.asarray(Image.fromarray(values).resize(size[::-1], Image.Resampling.NEAREST))
