"""The plot, and frames with what the model saw in them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bench.data.colours import paint
from bench.data.resize import resize_map, resize_photo
from bench.report.stress import HEADINGS, title
from bench.schema.data import Classes
from bench.schema.stress import Stress
from bench.stress.agreement import CONFIDENT
from bench.stress.perception import Detections, ModelOutput, kind_of
from bench.support.files import atomic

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


def plot(stress: Stress, control: str, path: Path) -> None:
    """Save each translator's result against its strength, with the control as a line."""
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
    axes.set(xlabel="Strength", ylabel=HEADINGS[stress.main] if stress.main else "Agreement with the clear frames")
    axes.set_xlim(left=0)
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    axes.set_title(title(stress), fontsize=10, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    with atomic(path) as partial:
        figure.savefig(partial)
