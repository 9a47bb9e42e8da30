"""Whether saved depth is in metres. Runs trained here are not asked, since a weak one must still get its score."""

from collections.abc import Sequence

import numpy as np

from bench.errors import BenchError
from bench.metrics.points import TruePoints
from bench.metrics.saved import Reader
from bench.schema.scoring import Protocol
from bench.scoring import Truth

SAMPLE = 16
TOLERANCE = 4  # the factor by which a model in metres is never wrong on most pixels of most frames
INVERTED = -0.3
UNITS = {100: "centimetres", 256: "KITTI's PNG values, 256 to the metre", 1000: "millimetres"}


def check_metres(protocols: Sequence[Protocol], truth: Truth, read: Reader) -> None:
    """Compare frames from all along the test list with their ground truth, under the first protocol."""
    field = protocols[0].reads[0]
    frames = truth.frames[:: -(-len(truth.frames) // SAMPLE)]
    true_points = TruePoints(frames, protocols[:1])
    ratios, trends = [], []
    for frame in frames:
        points, saved = true_points.read(frame, field), read(frame)
        if saved.ndim != 2 or not np.isfinite(saved).all() or not points.depth.size:
            return  # scoring names these faults
        if saved.shape[0] > saved.shape[1] and points.size[0] * 1.5 < points.size[1]:
            raise BenchError(
                f"The depth for {frame.name} is {saved.shape[0]} high and {saved.shape[1]} wide, and the image is "
                f"{points.size[0]} by {points.size[1]}. Swap its axes."
            )
        predicted = points.sample(saved.astype(np.float32))
        ratios.append(np.median(predicted / points.depth))
        # Blomqvist's correlation: do the two agree on which half of the scene is the far one?
        trends.append(
            np.mean(np.sign(predicted - np.median(predicted)) * np.sign(points.depth - np.median(points.depth)))
        )
    if np.median(trends) < INVERTED:
        raise BenchError(
            "The predictions fall where the true depth rises, so they look like inverse depth or disparity, or are "
            "upside down. Save depth in metres."
        )
    ratio = float(np.median(ratios))
    if not 1 / TOLERANCE < ratio < TOLERANCE and any(p.options.get("scale") != "median" for p in protocols):
        units = [name for factor, name in UNITS.items() if 1 / 1.6 < ratio / factor < 1.6]
        cause = f"they look like {units[0]}" if units else "they look normalised, or of no fixed scale"
        raise BenchError(
            f"The predictions are about {ratio:.3g} times the true depth, so {cause}. Save depth in metres; "
            "`--protocol median-scaled` scores a model that has no scale."
        )
