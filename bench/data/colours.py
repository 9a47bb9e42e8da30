"""Depth maps and labels as pictures."""

import numpy as np

from bench.data.dataset import CLASSES

# Cityscapes' colours, in the order of CLASSES.
CLASS_COLOURS = np.zeros((256, 3), np.uint8)
CLASS_COLOURS[: len(CLASSES)] = [
    (0, 0, 142), (70, 70, 70), (180, 165, 180), (153, 153, 153), (128, 64, 128), (70, 130, 180),
    (152, 251, 152), (250, 170, 30), (220, 220, 0), (0, 0, 70), (0, 60, 100), (107, 142, 35),
]  # fmt: skip
NEAR_M, FAR_M = 3.0, 80.0


def paint(values: np.ndarray) -> np.ndarray:
    """A photo, class logits, labels or depth in metres as uint8 H x W x 3. What is unknown is black."""
    if values.ndim == 3:
        return values if values.dtype == np.uint8 else CLASS_COLOURS[values.argmax(0)]
    if values.dtype.kind != "f":
        return CLASS_COLOURS[values]
    from matplotlib import colormaps

    nearness = np.log(FAR_M / values.clip(NEAR_M, FAR_M)) / np.log(FAR_M / NEAR_M)
    return colormaps["plasma"](nearness, bytes=True)[..., :3] * (values > 0)[..., None]
