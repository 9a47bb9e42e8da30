"""Frames a second of depth-affine and DAB-GAN at the paper's width, from a photo and its depth to the foggy photo.

    python benchmarks/realtime.py [--size 720 1280] [--device cuda]

Estimating depth is left out, as it is the same for both. The weights are untrained: the time does not depend on them.
"""

import statistics
import time

import click
import numpy as np
from common import demo_plan

from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.model import Model
from bench.engine.predictor import Predictor

# The method, whether its network runs on every pixel, and the frames to time after one to warm up.
CASES = {
    "depth-affine": ("depth-affine", True, 20),
    "DAB-GAN at 256x256, carried up": ("dabgan", False, 3),
    "DAB-GAN on every pixel": ("dabgan", True, 1),
}


@click.command()
@click.option("--size", nargs=2, default=(720, 1280), show_default=True, help="The frames' height and width.")
@click.option("--device", default="cpu", show_default=True)
def main(size, device):
    random = np.random.default_rng(0)
    photo, depth_m = random.integers(256, size=(*size, 3), dtype=np.uint8), random.uniform(2, 80, size).astype("f4")
    for name, (method, every_pixel, frames) in CASES.items():
        config = demo_plan(method).jobs[-1].config
        model, seconds = Model(Predictor(config, build(config), every_pixel), Device.choose(device)), []
        model(photo[:64, :64], depth_m[:64, :64])
        for _ in range(frames):
            started = time.perf_counter()
            model(photo, depth_m)
            seconds.append(time.perf_counter() - started)
        print(f"{name:<32} {1 / statistics.median(seconds):8.3f} frames/s", flush=True)


if __name__ == "__main__":
    main()
