"""The seven depth metrics of Eigen et al. (2014), per image and then averaged. NumPy only."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from pydantic import PositiveFloat

from bench.data.dataset import Frame
from bench.errors import BenchError
from bench.metrics.points import Points, TruePoints
from bench.schema.base import Schema
from bench.schema.scoring import Protocol
from bench.scoring import Result, Scorer, Truth, average, has, options

METRICS = ("abs_rel", "sq_rel", "rmse", "rmse_log", "d1", "d2", "d3")
CROPS = {  # top, bottom, left and right, as shares of the ground truth's size
    "garg": (0.40810811, 0.99189189, 0.03594771, 0.96405229),
    "eigen": (0.3324324, 0.91351351, 0.0359477, 0.96405229),
    "none": (0, 1, 0, 1),
}
NEAREST_M = 1e-6  # keeps a reciprocal finite; far below any protocol's minimum


class Rules(Schema):
    cap: PositiveFloat
    minimum: PositiveFloat
    crop: Literal["garg", "eigen", "none"]
    beyond_cap: Literal["drop", "keep"]
    resize: Literal["depth", "inverse"]
    scale: Literal["none", "median"]
    truth_offset: float = 0
    eight_bit_range: PositiveFloat | None = None


class Depth(Scorer):
    def __init__(self, protocols: Sequence[Protocol], truth: Truth) -> None:
        super().__init__(protocols, truth)
        self.rules = [options(Rules, protocol) for protocol in protocols]
        self.rows: list[list[dict[str, Any]]] = [[] for _ in protocols]
        self.points = TruePoints(truth.frames, protocols)

    def add(self, frame: Frame, prediction: np.ndarray) -> None:
        if prediction.ndim != 2:
            raise BenchError(f"The depth for {frame.name} has the shape {prediction.shape}, not height x width.")
        points = cache(partial(self.points.read, frame))

        @cache
        def sampled(field: str, resize: str, eight_bit_range: float | None) -> np.ndarray:
            depth = prediction.astype(np.float32, copy=False)
            if eight_bit_range:
                depth = np.floor(np.clip(depth / eight_bit_range, 0, 1) * 255) * (eight_bit_range / 255)
            if resize == "inverse":
                return 1 / points(field).sample(1 / np.maximum(depth, NEAREST_M))
            return points(field).sample(depth)

        for protocol, rules, rows in zip(self.protocols, self.rules, self.rows, strict=True):
            if protocol.partial and not has(frame, protocol.reads):
                continue
            field = protocol.reads[0]
            true, predicted = scored(points(field), sampled(field, rules.resize, rules.eight_bit_range), rules)
            if not true.size:
                raise BenchError(
                    f"{frame.name} has no ground truth between {rules.minimum:g} and {rules.cap:g} m inside the crop. "
                    "Raise --cap, or check its depth file."
                )
            ratio = float(np.median(true) / max(np.median(predicted), NEAREST_M)) if rules.scale == "median" else 1.0
            row = errors(true, np.clip(predicted * ratio, rules.minimum, rules.cap)) | {"pixels": true.size}
            if rules.scale == "median":
                row["scale"] = ratio
            rows.append({"frame": frame.name, "group": frame.group, **row})

    def results(self) -> list[Result]:
        results = []
        for protocol, rules, rows in zip(self.protocols, self.rules, self.rows, strict=True):
            details = {"frames": len(rows), "scored_pixels": sum(row["pixels"] for row in rows)}
            if rules.scale == "median" and rows:
                scales = np.array([row["scale"] for row in rows])
                median = float(np.median(scales))
                details |= {"median_scale": median, "scale_spread": float(np.std(scales / median))}
            notes = {} if rows else dict.fromkeys(METRICS, f"No test frame has the field {protocol.reads[0]}.")
            results.append(Result({metric: average(rows, metric) for metric in METRICS}, rows, notes, details))
        return results


def scored(points: Points, predicted: np.ndarray, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """The true and the predicted depths of the pixels that count."""
    top, bottom, left, right = (np.repeat(points.size, 2) * CROPS[rules.crop]).astype(int).tolist()
    true = points.depth + rules.truth_offset
    mask = (points.rows >= top) & (points.rows < bottom) & (points.columns >= left) & (points.columns < right)
    mask &= true > rules.minimum
    if rules.beyond_cap == "drop":
        mask &= true < rules.cap
    return true[mask].astype(np.float64), predicted[mask].astype(np.float64)


def errors(true: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    difference = np.abs(true - predicted)
    relative = difference / true
    ratio = np.maximum(true, predicted) / np.minimum(true, predicted)
    return {
        "abs_rel": float(relative.mean()),
        "sq_rel": float((relative * difference).mean()),
        "rmse": float(np.sqrt(np.square(difference).mean())),
        "rmse_log": float(np.sqrt(np.square(np.log(ratio)).mean())),
        **{f"d{power}": int(np.count_nonzero(ratio < 1.25**power)) / true.size for power in (1, 2, 3)},
    }
