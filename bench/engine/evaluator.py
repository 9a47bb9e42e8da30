"""Scoring a finished stage on a test set."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
from torch import nn

from bench import scoring
from bench.data.dataset import Frame
from bench.engine import estimators, gpus
from bench.engine.build import load
from bench.engine.device import Device
from bench.engine.inference import evaluating, to_arrays, views
from bench.metrics import extractors
from bench.schema.records import StageConfig
from bench.schema.scoring import Protocol
from bench.store import Store
from bench.support.console import track


class Predictor:
    """A finished stage's predictions, and what they cost."""

    def __init__(self, config: StageConfig, store: Store, device: Device) -> None:
        self.config, self.store, self.device = config, store, device
        self.objective = device.place(load(config, store)).requires_grad_(False)
        self.used: set[nn.Module] = set()
        self.rates: list[float] = []
        for module in self.objective.modules():
            module.register_forward_pre_hook(lambda module, _: self.used.add(module))

    def __call__(self, frames: Sequence[Frame]) -> Iterator[np.ndarray]:
        if self.config.depth:
            estimators.fill(self.config.depth, frames, self.store, self.device)
        for view in views(self.config, frames, self.device):
            started = time.perf_counter()
            with evaluating(self.objective):
                arrays = to_arrays(self.objective.predict(view))
            self.rates.append(len(arrays) / (time.perf_counter() - started))
            yield from arrays

    def cost(self) -> dict[str, float | str]:
        """Only the modules that predicting ran count, so no critic does. The median leaves out the warm-up."""
        parameters = {parameter for module in self.used for parameter in module.parameters(recurse=False)}
        return {
            "parameters": sum(parameter.numel() for parameter in parameters),
            "images_per_second": round(float(np.median(self.rates)), 2),
            "device": self.device.label,
        }


def evaluate(
    config: StageConfig, store: Store, device: Device, protocols: Sequence[Protocol], parts: Sequence[scoring.Truth]
) -> list[list[scoring.Result]]:
    """Score a stage on each part under each protocol, and leave the GPU free: a worker may be training on it."""
    try:
        return _scores(Predictor(config, store, device), protocols, parts)
    finally:
        if device.cuda:
            extractors.unload()
            gpus.release_memory()


def _scores(
    predictor: Predictor, protocols: Sequence[Protocol], parts: Sequence[scoring.Truth]
) -> list[list[scoring.Result]]:
    frames = parts[-1].frames
    results = scoring.score_parts(protocols, parts, track(predictor(frames), "Scoring", len(frames)))
    for result in (result for own in results for result in own):
        result.details |= predictor.cost()
    return results
