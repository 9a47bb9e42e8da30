"""Scoring a finished stage on a test set."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
from torch import nn

from bench import scoring
from bench.api import View, frozen
from bench.data.dataset import Frame
from bench.engine import estimators, gpus
from bench.engine.build import load
from bench.engine.device import Device
from bench.engine.feed import cached_fields, to_view, with_camera
from bench.engine.inference import BATCH, evaluating, to_arrays
from bench.engine.predictor import Predictor
from bench.metrics import extractors
from bench.schema.data import Camera
from bench.schema.records import StageConfig
from bench.schema.scoring import Protocol
from bench.store import Store
from bench.support.console import track


def views(predictor: Predictor, frames: Sequence[Frame], camera: Camera, device: Device) -> Iterator[View]:
    """What a stage may see of the frames, in order and in batches."""
    fields = ["image", *predictor.depth_fields]
    arrays = {name: field.open() for name, field in cached_fields(frames, fields, predictor.size).items()}
    for start in range(0, len(frames), BATCH):
        view = to_view({name: array[start : start + BATCH] for name, array in arrays.items()}, device)
        yield with_camera(view, camera, device)


def predicted(predictor: Predictor, view: View) -> np.ndarray:
    """A batch's predictions, as scorers take them."""
    with evaluating(predictor):
        return to_arrays(predictor.network(view), predictor.kind)


class FramePredictor:
    """The predictor on test frames, which are resized through the cache, with what predicting costs."""

    def __init__(self, config: StageConfig, store: Store, device: Device) -> None:
        self.config, self.store, self.device = config, store, device
        self.predictor = device.place(Predictor(config, frozen(load(config, store))))
        self.used: set[nn.Module] = set()
        self.rates: list[float] = []
        for module in self.predictor.objective.modules():
            module.register_forward_pre_hook(lambda module, _: self.used.add(module))

    def __call__(self, frames: Sequence[Frame], camera: Camera) -> Iterator[np.ndarray]:
        """Each frame's prediction, at the size that the stage is scored at."""
        if self.config.depth:
            estimators.fill(self.config.depth, frames, self.store, self.device)
        for view in views(self.predictor, frames, camera, self.device):
            started = time.perf_counter()
            arrays = predicted(self.predictor, view)
            self.rates.append(len(arrays) / (time.perf_counter() - started))
            yield from arrays

    def cost(self) -> dict[str, float | str]:
        """The parameters of the modules that predicting ran, so of no critic, and the median speed of a batch."""
        parameters = {parameter for module in self.used for parameter in module.parameters(recurse=False)}
        return {
            "parameters": sum(parameter.numel() for parameter in parameters),
            "images_per_second": round(float(np.median(self.rates)), 2),
            "device": self.device.label,
        }


def evaluate(
    config: StageConfig,
    store: Store,
    device: Device,
    protocols: Sequence[Protocol],
    parts: Sequence[scoring.Truth],
    camera: Camera,
) -> list[list[scoring.Result]]:
    """Score a stage on each part under each protocol, and leave the GPU free: a worker may be training on it."""
    try:
        return _scores(FramePredictor(config, store, device), protocols, parts, camera)
    finally:
        if device.cuda:
            extractors.unload()
            gpus.release_memory()


def _scores(
    predictor: FramePredictor, protocols: Sequence[Protocol], parts: Sequence[scoring.Truth], camera: Camera
) -> list[list[scoring.Result]]:
    frames = parts[-1].frames
    results = scoring.score_parts(protocols, parts, track(predictor(frames, camera), "Scoring", len(frames)))
    for result in (result for of_part in results for result in of_part):
        result.details |= predictor.cost()
    return results
