"""Depth maps and labels as pictures."""

import zlib
from collections.abc import Sequence

import numpy as np

from bench import registry
from bench.schema.data import class_key
from bench.schema.methods import Kind

NEAR_M, FAR_M = 3.0, 80.0


def palette(classes: Sequence[str]) -> np.ndarray:
    """256 x 3: each class's declared colour, or else one that follows from its name; then black."""
    declared = {
        class_key(name): colour
        for colours in reversed(registry.load().classes.values())
        for name, colour in colours.items()
        if colour
    }
    colours = np.zeros((256, 3), np.uint8)
    for index, key in enumerate(map(class_key, classes)):
        made_up = np.random.default_rng(zlib.crc32(key.encode())).integers(48, 256, 3)
        colours[index] = list(bytes.fromhex(declared[key][1:])) if key in declared else made_up
    return colours


def paint(values: np.ndarray, kind: Kind, classes: Sequence[str] = ()) -> np.ndarray:
    """A photo, depth in metres, or labels or their logits, as uint8 H x W x 3. What is unknown is black."""
    if kind == "image":
        return values
    if kind == "classes":
        return palette(classes)[values.argmax(0) if values.ndim == 3 else values]
    from matplotlib import colormaps

    nearness = np.log(FAR_M / values.clip(NEAR_M, FAR_M)) / np.log(FAR_M / NEAR_M)
    return colormaps["plasma"](nearness, bytes=True)[..., :3] * (values > 0)[..., None]
