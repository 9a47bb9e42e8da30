"""A step or two on noise, before any stage trains: it shows that a stage can run, and about how long it will take."""

import math
import time

import numpy as np

from bench.data.cache import CachedField, is_ids
from bench.data.dataset import PHOTOS
from bench.engine import distributed, gpus
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.feed import Feed
from bench.engine.heap import keeping_freed_memory
from bench.engine.stepper import Stepper
from bench.engine.trainer import memory_errors
from bench.schema.records import StageConfig

CPU_PIXELS = 2**15  # a CPU rehearses on about this many pixels a batch, and its time is taken to grow in proportion
FEW_STEPS = 10
FEW_IDS = 4
RANGES = {"stereo": (0.2, 0.4), "focal": (1, 2)} | dict.fromkeys(["depth", "distance", "matches"], (2, 80))


def noise_feed(config: StageConfig, device: Device) -> Feed:
    """Batches with the stage's own fields and shapes."""
    random = np.random.default_rng(0)

    def noise(name: str) -> np.ndarray:
        field = CachedField([], name, config.recipe.size)
        low, high = (0, len(config.classes)) if name == "label" else RANGES.get(name, (0, 1))
        scale = 255 if name in PHOTOS else FEW_IDS if is_ids(name) else 1
        return (random.uniform(low, high, (2, *field.shape[1:])) * scale).astype(field.dtype)

    config = config.model_copy(update={"recipe": config.recipe.model_copy(update={"margin": 0})})
    return Feed(
        config, {domain: {name: noise(name) for name in r.fields} for domain, r in config.reads.items()}, device
    )


def shrunk(config: StageConfig) -> StageConfig:
    """The stage at a size that a CPU steps quickly. Its parents shrink too, as their buffers may have that size."""
    (height, width), batch = config.recipe.size, config.recipe.batch
    while batch > 1 and batch * height * width > CPU_PIXELS:
        batch //= 2
    while height * width > CPU_PIXELS and height % 32 == width % 32 == 0 and min(height, width) >= 96:
        height, width = height // 2, width // 2
    recipe = config.recipe.model_copy(update={"size": (height, width), "batch": batch})
    inputs = {name: given.model_copy(update={"stage": shrunk(given.stage)}) for name, given in config.inputs.items()}
    return config.model_copy(update={"recipe": recipe, "inputs": inputs})


def seconds_per_step(config: StageConfig, device: Device) -> float:
    """Time one rank's share of a step, and leave the GPU free for whichever process trains on it.

    It is 0 for a stage so short that timing it would take as long as training it.
    """
    try:
        with keeping_freed_memory():
            return _timed(config, device)
    finally:
        gpus.release_memory()


def _timed(config: StageConfig, device: Device) -> float:
    share = distributed.current().share(config) if config.steps else config.recipe.batch
    with memory_errors(config):
        objective = build(config)
        config = config.model_copy(update={"recipe": config.recipe.model_copy(update={"batch": share})})
        if config.steps <= FEW_STEPS:
            return 0
        small = config if device.cuda else shrunk(config)
        if small.recipe.size != config.recipe.size:
            objective = build(small, fresh=False)
        stepper, feed = Stepper(objective, small.recipe, device), noise_feed(small, device)
        # Step 0 runs every phase and warms up; step 1 has only those that run every time.
        for step in 0, 1:
            started = time.perf_counter()
            stepper(feed.batch(step), step)
            device.wait()
    return (time.perf_counter() - started) * _pixels(config) / _pixels(small)


def _pixels(config: StageConfig) -> int:
    return config.recipe.batch * math.prod(config.recipe.size)
