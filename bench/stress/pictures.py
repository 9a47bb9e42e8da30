"""The plot, and frames with what the model saw in them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bench.data.colours import paint, palette
from bench.data.resize import resize_map, resize_photo
from bench.schema.data import KITTI_CLASSES
from bench.schema.stress import LABELS, Stress
from bench.stress.agreement import CONFIDENT
from bench.stress.perception import Detections, Seen
from bench.support.files import atomic

WIDTH = 640
BOX = (255, 214, 0)
# A user's function may have more classes than the benchmark.
COLOURS = np.concatenate(
    [palette(KITTI_CLASSES)[: len(KITTI_CLASSES)], np.random.default_rng(0).integers(256, size=(244, 3))]
)


def compared(clear: np.ndarray, seen_clear: Seen, translated: np.ndarray, seen_translated: Seen) -> Image.Image:
    """The clear frame on the left and its translation on the right."""
    return Image.fromarray(np.hstack([_panel(clear, seen_clear), _panel(translated, seen_translated)]))


def _panel(photo: np.ndarray, seen: Seen) -> np.ndarray:
    scale = WIDTH / max(photo.shape[:2])
    size = (max(round(photo.shape[0] * scale), 1), max(round(photo.shape[1] * scale), 1))
    small = resize_photo(photo, size)
    if not isinstance(seen, Detections):
        values = resize_map(seen, size)
        return np.vstack(
            [small, paint(values, "depth") if values.dtype.kind == "f" else COLOURS[values].astype(np.uint8)]
        )
    picture = Image.fromarray(small)
    draw = ImageDraw.Draw(picture)
    for box, _, label in zip(*seen.above(CONFIDENT), strict=True):
        corners = (box * scale).tolist()
        draw.rectangle(corners, outline=BOX, width=2)
        draw.text((corners[0], corners[1] - 2), str(label), BOX, anchor="ld", stroke_width=1, stroke_fill="black")
    return np.asarray(picture)


def plot(stress: Stress, control: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 3.8), dpi=150, layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(one.translator for one in stress.conditions):
        own = [one for one in stress.conditions if one.translator == name]
        values = np.array([one.accuracy[stress.main] if stress.main else one.agreement for one in own], float)
        if name == control:
            axes.axhline(values[0], color="grey", linestyle="--", label=f"{name} (control)")
        else:
            axes.plot([one.strength for one in own], values, marker="o", label=name)
    axes.set(xlabel="Strength", ylabel=LABELS[stress.main] if stress.main else "Agreement with the clear frames")
    axes.set_xlim(left=0)
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.set_title(stress.title, fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    with atomic(path) as partial:
        figure.savefig(partial)
