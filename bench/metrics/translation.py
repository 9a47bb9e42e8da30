"""A translator's scores: what it keeps of its input, how near it comes to the target domain, and whether it cheats."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.data.dataset import Frame
from bench.data.resize import resize_photo
from bench.errors import BenchError
from bench.metrics.geometry import edges
from bench.metrics.pixels import WINDOW, psnr, ssim
from bench.schema.scoring import Protocol
from bench.scoring import Result, Scorer, Truth, average


class Translation(Scorer):
    def __init__(self, protocols: Sequence[Protocol], truth: Truth) -> None:
        super().__init__(protocols, truth)
        self.rows: list[dict[str, Any]] = []

    def add(self, frame: Frame, prediction: np.ndarray) -> None:
        if min(prediction.shape[:2]) < WINDOW:
            raise BenchError(f"The output for {frame.name} is too small.")
        row: dict[str, Any] = {"frame": frame.name, "group": frame.group}
        for name, field in (("input", "image"), ("pair", "pair")):
            row[f"psnr_{name}"] = row[f"ssim_{name}"] = None
            if field in frame.fields:
                other = resize_photo(frame.fields[field].read(), prediction.shape[:2])
                row[f"psnr_{name}"], row[f"ssim_{name}"] = psnr(prediction, other), ssim(prediction, other)
                if name == "input":
                    row["structure"] = edges(other, prediction).structure
        self.rows.append(row)

    def results(self) -> list[Result]:
        keys = ("psnr_input", "ssim_input", "psnr_pair", "ssim_pair", "structure")
        return [Result({key: average(self.rows, key) for key in keys}, self.rows) for _ in self.protocols]
