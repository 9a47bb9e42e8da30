"""A translator's scores: what it keeps of its input, how near it comes to the target domain, and whether it cheats."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.data.dataset import Frame
from bench.data.resize import resize_photo
from bench.errors import BenchError, unknown
from bench.metrics import appearance
from bench.metrics.cache import remembered
from bench.metrics.distribution import NETWORKS, Distances
from bench.metrics.geometry import correlation, depth_agreement, edges, grey
from bench.metrics.pixels import WINDOW, psnr, ssim
from bench.schema.scoring import Protocol
from bench.scoring import Result, Scorer, Truth, average, weights

PER_IMAGE = ("psnr_input", "ssim_input", "psnr_pair", "ssim_pair", "depth_agreement", "structure")
NO_PAIRS = "No test image has an aligned twin in the target domain. Score on paired data, such as Foggy Cityscapes."
COPY_DB = 35  # above this, an output differs from its input by under 5 of 255 levels
INVERTED_POLARITY = -0.2
UNRELATED_STRUCTURE, UNRELATED_CORRELATION = 0.5, 0.25
THUMBNAIL = (16, 16)


class Translation(Scorer):
    def __init__(self, protocols: Sequence[Protocol], truth: Truth) -> None:
        super().__init__(protocols, truth)
        self.networks = {name: path for protocol in protocols for name, path in protocol.weights.items()}
        for name in self.networks.keys() - NETWORKS.keys():
            raise unknown("feature extractor", name, NETWORKS)
        self.estimator = truth.estimator
        self.distances: dict[str, Distances] = {}
        self.rows: list[dict[str, Any]] = []
        self.thumbnails: list[list[np.ndarray]] = []
        self.described_inputs: list[np.ndarray] = []

    def add(self, frame: Frame, prediction: np.ndarray) -> None:
        check(frame, prediction)
        size = prediction.shape[0], prediction.shape[1]
        if not self.rows:
            spaces = {"appearance": None, **{name: weights(path) for name, path in self.networks.items()}}
            self.distances = {name: Distances(name, found, size, self.truth) for name, found in spaces.items()}
        for distances in self.distances.values():
            distances.add(prediction)

        row: dict[str, Any] = {"frame": frame.name, "group": frame.group, **dict.fromkeys(PER_IMAGE)}
        photos = {
            name: resize_photo(frame.fields[field].read(), size)
            for name, field in (("input", "image"), ("pair", "pair"))
            if field in frame.fields
        }
        for name, photo in photos.items():
            row[f"psnr_{name}"] = psnr(prediction, photo)
            row[f"ssim_{name}"] = ssim(prediction, photo, self.truth.device)
        row["depth_agreement"] = self._depth_agreement(photos["input"], prediction)
        self.rows.append(row | edges(photos["input"], prediction)._asdict() | {"pixels": size[0] * size[1]})
        self.thumbnails.append([grey(resize_photo(photo, THUMBNAIL)) for photo in (photos["input"], prediction)])
        if self.distances["appearance"].possible:
            self.described_inputs.append(appearance.describe(resize_photo(photos["input"], appearance.THUMBNAIL)))

    def _depth_agreement(self, before: np.ndarray, after: np.ndarray) -> float | None:
        estimator = self.estimator
        if isinstance(estimator, str):
            return None
        try:
            # Every translator is scored on the same inputs.
            key = [estimator.id, before.shape, hashlib.sha256(before.tobytes()).hexdigest()]
            first = remembered("estimates", key, lambda: {"depth": estimator(before)})["depth"]
            second = first if np.array_equal(before, after) else estimator(after)
        except BenchError as error:
            self.estimator = str(error)
            return None
        if not (np.isfinite(first).all() and np.isfinite(second).all()):
            self.estimator = f"The depth estimator {estimator.label} gave NaN or infinity. Choose another."
            return None
        return depth_agreement(first, second)

    def results(self) -> list[Result]:
        shared = self._per_image()
        spaces = {name: distances.result() for name, distances in self.distances.items()}
        results = []
        for protocol in self.protocols:
            result = Result({}, self.rows)
            for part in (shared, *(spaces[name] for name in ("appearance", *protocol.weights))):
                result.metrics |= part.metrics
                result.notes |= part.notes
                result.details |= part.details
            results.append(result)
        return results

    def _per_image(self) -> Result:
        notes = {}
        details: dict[str, Any] = {
            "frames": len(self.rows),
            "pairs": sum(row["ssim_pair"] is not None for row in self.rows),
            "flags": self._flags(),
        }
        if (distances := self.distances["appearance"]).possible:
            colours = [appearance.colours(one) for one in (np.array(self.described_inputs), *distances.features)]
            means = (one.mean(0).round(2).tolist() for one in colours)
            details["mean_ab"] = dict(zip(("inputs", "outputs", "targets"), means, strict=True))
            details["flags"] += ["tints"] if appearance.has_cast(*colours) else []
        for name in ("input", "pair"):
            values = [row[f"psnr_{name}"] for row in self.rows if row[f"ssim_{name}"] is not None]
            if not values:
                notes[f"psnr_{name}"] = notes[f"ssim_{name}"] = NO_PAIRS
            elif count := values.count(None):  # one infinite value makes the mean infinite
                some = "" if count == len(values) else f" in {count} of {len(values)} frames"
                notes[f"psnr_{name}"] = f"identical{some}"
        if isinstance(self.estimator, str):
            notes["depth_agreement"] = self.estimator
        else:
            details["estimator"] = {"id": self.estimator.id, "label": self.estimator.label}
        metrics = {key: None if key in notes else average(self.rows, key) for key in PER_IMAGE}
        for key, what in (("structure", "input"), ("depth_agreement", "input's estimated depth")):
            if metrics[key] is None:
                notes.setdefault(key, f"Every {what} is flat, so there is no geometry to keep.")
        return Result(metrics, self.rows, notes, details)

    def _flags(self) -> list[str]:
        closeness = np.median([math.inf if row["psnr_input"] is None else row["psnr_input"] for row in self.rows])
        if closeness >= COPY_DB:
            return ["copies"]
        if (average(self.rows, "polarity") or 0) < INVERTED_POLARITY:
            return ["inverts"]
        # Street scenes resemble each other, so what counts is whether outputs differ as their inputs do.
        inputs, outputs = np.array(self.thumbnails, np.float64).swapaxes(0, 1)
        follows = correlation(inputs, outputs) >= UNRELATED_CORRELATION
        return ["ignores"] if (average(self.rows, "structure") or 0) > UNRELATED_STRUCTURE and not follows else []


def check(frame: Frame, output: np.ndarray) -> None:
    if output.dtype != np.uint8 or output.ndim != 3 or output.shape[2] != 3:
        raise BenchError(
            f"The output for {frame.name} is {output.dtype} of shape {output.shape}. "
            "Give uint8 RGB from 0 to 255, of height x width x 3."
        )
    if min(output.shape[:2]) < WINDOW:
        raise BenchError(
            f"The output for {frame.name} is {output.shape[0]}x{output.shape[1]}. SSIM needs {WINDOW} pixels a side."
        )
