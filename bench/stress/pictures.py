"""Frames with what the model saw in them."""

import numpy as np
from PIL import Image, ImageDraw

from bench.data.colours import paint
from bench.data.resize import resize_map, resize_photo
from bench.schema.data import Classes
from bench.stress.matching import CONFIDENT
from bench.stress.perception import Detections, ModelOutput, kind_of

WIDTH = 640
BOX = (255, 214, 0)


def compared(
    clear: np.ndarray, clear_output: ModelOutput, translated: np.ndarray, output: ModelOutput, classes: Classes
) -> Image.Image:
    """The clear frame on the left and its translation on the right, each with the model's output."""
    return Image.fromarray(np.hstack([_panel(clear, clear_output, classes), _panel(translated, output, classes)]))


def _panel(photo: np.ndarray, output: ModelOutput, classes: Classes) -> np.ndarray:
    scale = WIDTH / max(photo.shape[:2])
    size = (max(round(photo.shape[0] * scale), 1), max(round(photo.shape[1] * scale), 1))
    small = resize_photo(photo, size)
    if not isinstance(output, Detections):
        values = resize_map(output, size)
        if kind_of(output) == "depth":
            return np.vstack([small, paint(values, "depth")])
        unnamed = map(str, range(len(classes), int(values.max()) + 1))  # a user's function may have further classes
        return np.vstack([small, paint(values, "classes", [*classes, *unnamed])])
    picture = Image.fromarray(small)
    draw = ImageDraw.Draw(picture)
    for box, _, label in zip(*output.above(CONFIDENT), strict=True):
        corners = (box * scale).tolist()
        draw.rectangle(corners, outline=BOX, width=2)
        draw.text((corners[0], corners[1] - 2), str(label), BOX, anchor="ld", stroke_width=1, stroke_fill="black")
    return np.asarray(picture)
