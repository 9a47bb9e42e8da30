"""Making a run's sample pictures from its weights: a few frames that all methods share, and its own worst."""

import io
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image
from scipy.ndimage import maximum_filter

from bench.data.colours import paint
from bench.data.dataset import IGNORE, Frame
from bench.data.resize import resize_map, resize_photo
from bench.engine.evaluator import FramePredictor
from bench.metrics.points import Points
from bench.planning.test_sets import TestSet
from bench.report.pictures import (
    DEPTH_ERROR,
    ERROR_COLOURS,
    PHOTO_ERROR,
    RIGHT_CLASS,
    WRONG_CLASS,
    Gallery,
    Index,
    Shown,
)
from bench.schema.data import Classes, positions
from bench.schema.records import Score
from bench.schema.tables import Table
from bench.store import as_cell, read_per_image
from bench.support.console import legible

FIXED, WORST = 4, 3
LONGEST_SIDE = 512
LOSSLESS_PIXELS = 128 * 128  # a picture this small is shown enlarged, where compression would be seen
SPARSE = 0.15  # LiDAR hits about one pixel in twenty-five
Pictures = dict[str, np.ndarray]


def make(predictor: FramePredictor, test: TestSet, score: Score, table: Table, truth: str) -> Gallery:
    """The pictures of one score's run. `truth` is the field that the score's protocol reads."""
    metric, values = frame_values(predictor.store.score_folder(score.stage, score.id) / "per_image.csv", table)
    own = {at: values[key] for at, frame in enumerate(test.frames) if (key := str(as_cell(frame.name))) in values}
    worst = sorted(own, key=own.__getitem__, reverse=table.columns[metric].better == "lower")[:WORST] if metric else []
    fixed = sorted({(2 * part + 1) * len(test.frames) // (2 * FIXED) for part in range(FIXED)})
    chosen = sorted({*fixed, *worst})
    cap = score.options.get("cap")

    shown = {}
    files: dict[str, bytes] = {}
    for at, prediction in zip(chosen, predictor([test.frames[at] for at in chosen], test.camera), strict=True):
        frame = test.frames[at]
        photo = frame.fields["image"].read()
        size = fitted(prediction.shape if test.kind == "image" else photo.shape)
        if test.kind == "image":
            pictures = translation(frame, prediction, size)
            if "guide" in pictures and test.reference:  # half the list away, so that it is not the frame's own twin
                style = test.reference[(at + len(test.reference) // 2) % len(test.reference)]
                pictures["style"] = resize_photo(style.fields["image"].read(), size)
        elif test.kind == "depth":
            pictures = depth(frame.fields[truth].read(), prediction, size, cap if isinstance(cap, float) else np.inf)
        else:
            pictures = segmentation(
                frame.fields[truth].read(), test.classes, prediction, predictor.config.classes, size
            )
        pictures["input"] = resize_photo(photo, size)
        names = {role: f"{at}-{role}.webp" for role in pictures}
        files |= {names[role]: encode(picture, role) for role, picture in pictures.items()}
        shown[at] = Shown(name=legible(frame.name), value=own.get(at), size=size, files=names)
    index = Index(metric=metric, fixed=tuple(shown[at] for at in fixed), worst=tuple(shown[at] for at in worst))
    return Gallery(index, files)


def frame_values(path: Path, table: Table) -> tuple[str | None, dict[str, float]]:
    """The most telling of the table's metrics that single frames have, and its value by frame."""
    rows = read_per_image(path)
    for metric in (*table.rank_by, *table.worst_by, *table.columns):
        values = {row["frame"]: float(row[metric]) for row in rows if row.get(metric)}
        if values and metric in table.columns and table.columns[metric].better:
            return metric, values
    return None, {}


def fitted(shape: tuple[int, ...]) -> tuple[int, int]:
    scale = min(1, LONGEST_SIDE / max(shape[:2]))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def translation(frame: Frame, output: np.ndarray, size: tuple[int, int]) -> Pictures:
    pictures = {"output": resize_photo(output, size)}
    if "pair" in frame.fields:
        pictures["truth"] = resize_photo(frame.fields["pair"].read(), size)
        difference = np.abs(pictures["output"].astype(np.float32) - pictures["truth"]).mean(2)
        pictures["error"] = coloured(difference / PHOTO_ERROR, ERROR_COLOURS)
    if "guide" in frame.fields:
        pictures["guide"] = coloured((resize_map(frame.fields["guide"].read(), size) + 1) / 2, "plasma")
    return pictures


def depth(true: np.ndarray, predicted: np.ndarray, size: tuple[int, int], cap: float) -> Pictures:
    """The predicted depth, the true one and the error, which is taken at the true points before they are shrunk."""
    points = Points.of(true)
    errors = np.abs(np.minimum(points.sample(predicted), cap) - points.depth) / points.depth
    order = np.argsort(-points.depth, kind="stable")
    rows, columns = (
        pixels[order].astype(np.intp) * small // full
        for pixels, small, full in zip((points.rows, points.columns), size, true.shape, strict=True)
    )
    nearest = np.zeros(size, np.intp)  # each pixel's nearest point, as its place in `order` counted from 1
    np.maximum.at(nearest, (rows, columns), np.arange(1, len(order) + 1))
    if len(order) < SPARSE * true.size:
        nearest = np.where(nearest > 0, nearest, maximum_filter(nearest, size=2))
    metres, error = (np.append(0.0, values[order])[nearest] for values in (points.depth, errors))
    return {
        "output": paint(stretched(predicted, size), "depth"),
        "truth": paint(metres, "depth"),
        "error": coloured(error / DEPTH_ERROR, ERROR_COLOURS) * ((metres > 0) & (metres < cap))[..., None],
    }


def segmentation(
    true: np.ndarray, true_classes: Classes, logits: np.ndarray, predicted_classes: Classes, size: tuple[int, int]
) -> Pictures:
    """The predicted classes, the true ones and the error. The two lists of classes are matched by name."""
    label = resize_map(true, size)
    predicted = np.stack([stretched(plane, size) for plane in logits]).argmax(0)
    channels = np.full(IGNORE + 1, IGNORE)
    channels[: len(true_classes)] = [IGNORE if at is None else at for at in positions(true_classes, predicted_classes)]
    expected = channels[label]
    verdicts = np.array([WRONG_CLASS, RIGHT_CLASS], np.uint8)[(predicted == expected).astype(np.intp)]
    return {
        "output": paint(predicted, "classes", predicted_classes),
        "truth": paint(label, "classes", true_classes),
        "error": verdicts * (label != IGNORE)[..., None],
    }


def stretched(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(values).resize(size[::-1], Image.Resampling.BILINEAR))


def coloured(shares: np.ndarray, colours: str) -> np.ndarray:
    return colormaps[colours](shares.clip(0, 1), bytes=True)[..., :3]


def encode(picture: np.ndarray, role: str) -> bytes:
    """The picture as WebP. Labels and true depth, with their few colours and sharp edges, are smallest without loss."""
    image = Image.fromarray(picture)
    lossless = image.width * image.height <= LOSSLESS_PIXELS or bool(image.getcolors(257 if role == "truth" else 16))
    content = io.BytesIO()
    image.save(content, "WEBP", lossless=lossless, quality=20 if lossless else 85, method=1)
    return content.getvalue()
