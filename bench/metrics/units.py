"""Whether saved depth is in metres and in order. Runs trained here are not asked: a weak one must get its score."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.data.dataset import Frame
from bench.errors import BenchError
from bench.metrics.points import Points, TruePoints
from bench.metrics.saved import Saved
from bench.schema.scoring import Protocol
from bench.scoring import Truth

SAMPLE, PIXELS = 16, 400  # frames, and points of each for finding their order
TOLERANCE = 1.8  # models in metres stay well inside this factor, and the nearest wrong units are 2.56 away
CONFIRMED_TOLERANCE = 4  # where the user has spelt out the usual scale
INVERTED = -0.3
UNITS = {
    1: "metres",
    0.3048: "feet",
    0.1: "decimetres",
    0.01: "centimetres",
    1 / 256: "KITTI's PNG values, 256 to the metre",
    0.001: "millimetres",
    5.4: "those of monodepth2's stereo models",
}


def check_metres(protocols: Sequence[Protocol], truth: Truth, saved: Saved) -> None:
    """Compare frames from all along the test list with their ground truth, under the first protocol."""
    frames = truth.frames[:: -(-len(truth.frames) // SAMPLE)]
    true_points = TruePoints(frames, protocols[:1])
    sampled = {frame.name: true_points.read(frame, protocols[0].reads[0]) for frame in frames}
    ratios, trends = [], []
    for frame, points in zip(frames, sampled.values(), strict=True):
        depth = saved(frame)
        if depth.ndim != 2 or not np.isfinite(depth).all() or not points.depth.size:
            return  # scoring names these faults
        if depth.shape[0] > depth.shape[1] and points.size[0] * 1.5 < points.size[1]:
            raise BenchError(
                f"The depth for {frame.name} is {depth.shape[0]} high and {depth.shape[1]} wide, and the image is "
                f"{points.size[0]} by {points.size[1]}. Swap its axes."
            )
        predicted = points.sample(depth)
        ratios.append(np.median(predicted / points.depth))
        # Blomqvist's correlation: do the two agree on which half of the scene is the far one?
        trends.append(
            np.mean(np.sign(predicted - np.median(predicted)) * np.sign(points.depth - np.median(points.depth)))
        )
    if np.median(trends) < INVERTED:
        remedy = "Leave out --inverse." if saved.form.inverse else "For inverse depth, add --inverse."
        raise BenchError(
            "The predictions fall where the true depth rises, so they look like inverse depth or disparity, or are "
            f"upside down. {remedy}"
        )
    if any(protocol.options.get("scale") != "median" for protocol in protocols):
        _check_scale(float(np.median(ratios)), saved, frames[0])
    if saved.by_position and not saved.form.order:
        _check_order(saved, frames, truth.frames, list(sampled.values()))


def _check_scale(ratio: float, saved: Saved, frame: Frame) -> None:
    usual = saved.usual_scale(frame)
    scale = saved.form.scale or usual
    confirmed = saved.form.scale == usual and not saved.form.inverse
    tolerance = CONFIRMED_TOLERANCE if confirmed else TOLERANCE
    if 1 / tolerance < ratio < tolerance:
        return
    fitting = scale / max(ratio, 1e-12)
    unit = min(UNITS, key=lambda unit: abs(math.log(unit / fitting)))
    if 1 / 1.4 < unit / fitting < 1.4:
        cause = f"they look like {UNITS[unit]}. If so, give --scale {unit:.8g}"
    else:
        cause = "they look normalised, or of no fixed scale. Give the metres of one unit with --scale"
    could_be_weak = not saved.form.inverse and 1 / CONFIRMED_TOLERANCE < ratio * usual / scale < CONFIRMED_TOLERANCE
    weak = f" If they really are that far off, --scale {usual:.8g} says so." if could_be_weak else ""
    raise BenchError(
        f"The predictions are about {ratio:.3g} times the true depth, so {cause}. `--protocol median-scaled` scores a "
        f"model that has no scale.{weak}"
    )


def _check_order(saved: Saved, sampled: Sequence[Frame], frames: Sequence[Frame], truths: Sequence[Points]) -> None:
    """Refuse predictions that fit their frames no better than chance, while each frame has another that fits well."""
    truths = [_thinned(points) for points in truths]

    def misfits(candidates: Sequence[Frame]) -> np.ndarray:
        """For each sampled frame and each candidate's prediction, the mean log error at the best scale."""
        depths = (np.maximum(saved(frame), 1e-3) for frame in candidates)
        depths = (depth if depth.ndim == 2 else np.ones((1, 1)) for depth in depths)  # scoring names a wrong shape
        errors = [[np.log(one.sample(depth) / one.depth) for one in truths] for depth in depths]
        return np.array([[np.abs(error - np.median(error)).mean() for error in own] for own in errors]).T

    among_sampled = misfits(sampled)
    own = among_sampled.diagonal()
    if np.mean(among_sampled < own[:, None]) < 0.25:
        return
    among_all = misfits(frames)
    rivals = among_all.argmin(1)
    if len(set(rivals.tolist())) > 0.7 * len(rivals) and np.median(among_all.min(1) - 0.55 * own) < 0:
        raise BenchError(
            f"The predictions fit other frames than their own: {sampled[0].name} is best fitted by the one in the "
            f"place of {frames[rivals[0]].name}. They seem to follow another list. Give that with --list."
        )


def _thinned(points: Points) -> Points:
    kept = np.s_[:: -(-len(points.depth) // PIXELS)]
    return replace(points, rows=points.rows[kept], columns=points.columns[kept], depth=points.depth[kept])
