"""Times training data and depth scoring on one core, beside the plain loops, and start-up at KITTI's real size.

    python benchmarks/data.py KITTI_RAW

KITTI_RAW is any KITTI raw root with train.txt and test.txt. Its frames are repeated, as links, up to the real counts.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import click
import numpy as np
import torch
from common import FEW_SCENES, demo_plan
from plain import depth_scores, load_batch

from bench import registry, scoring
from bench.data import demo
from bench.data.layouts import open_dataset
from bench.engine.device import Device
from bench.engine.feed import Feed

PAIRS, SOURCE_FRAMES, TEST_FRAMES = 22_600, 21_260, 697


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def training_data():
    job = demo_plan("gasda").jobs[1]
    batch = job.config.recipe.batch
    plain = 3 * batch / seconds(lambda: [load_batch(job, step).progress for step in range(3)])
    feed = Feed.of(job.config, job.frames, Device.choose("cpu"))
    for name, work in {
        "training data": feed.batch,
        "its host share": lambda step: [feed.drawn(domain, step) for domain in job.frames],
    }.items():
        ours = 40 * batch / seconds(lambda work=work: [len(work(step)) for step in range(40)])
        print(f"{name}  plain {plain:.1f} samples/s  bench {ours:.0f} samples/s  {ours / plain:.1f}x")


def depth_scoring(kitti):
    distinct = kitti.frames("test")
    frames = list(islice(cycle(distinct), TEST_FRAMES))
    truths = list(islice(cycle([frame.fields["depth"].read() for frame in distinct]), TEST_FRAMES))
    prediction = np.random.default_rng(0).uniform(2, 60, (192, 640)).astype(np.float32)
    protocols = [protocol for _, protocol in scoring.protocols(registry.load().benchmarks["kitti-depth"])]

    def score():
        return scoring.score(protocols, scoring.Truth(frames), [prediction] * TEST_FRAMES)

    expected = np.mean([depth_scores(truth, prediction, 80) for truth in truths], 0)
    np.testing.assert_allclose(list(score()[0].metrics.values()), expected, rtol=1e-4)
    plain = seconds(lambda: [depth_scores(truth, prediction, cap) for cap in (80, 50) for truth in truths])
    ours = seconds(score)
    print(f"depth scoring  plain {plain:.2f} s  bench {ours:.2f} s  {plain / ours:.1f}x")


def linked_copies(kitti, folder):
    """Roots with as many training frames as the real datasets have."""

    def link(file, name):
        name.parent.mkdir(parents=True, exist_ok=True)
        name.symlink_to(file)

    target, source = folder / "kitti", folder / "vkitti"
    for file in [*kitti.root.glob("*/calib*.txt"), *kitti.root.glob("*/*_sync"), kitti.root / "test.txt"]:
        link(file, target / file.relative_to(kitti.root))
    lines = []
    for index, frame in enumerate(islice(cycle(kitti.frames("train")), PAIRS)):
        date = frame.name.split("/")[0]
        drive = f"{date}/{date}_drive_{9000 + index // 500}_sync"
        for field, camera in ("image", 2), ("right", 3):
            (file,) = frame.fields[field].files
            link(file, target / f"{drive}/image_0{camera}/data/{index:010d}{file.suffix}")
        lines.append(f"{drive} {index} l\n")
    (target / "train.txt").write_text("".join(lines))
    synthetic = open_dataset(demo.ensure("vkitti", *dict(FEW_SCENES).values()), "demo", "vkitti")
    for index, frame in enumerate(islice(cycle(synthetic.frames("train")), SOURCE_FRAMES + 1)):
        for field, top in ("image", "rgb"), ("depth", "depth"):
            world = "0001" if index < SOURCE_FRAMES else "0002"
            link(frame.fields[field].files[0], source / top / world / "clone" / f"{index:05d}.png")
    return source, target


def start_up(kitti):
    with tempfile.TemporaryDirectory() as folder:
        source, target = linked_copies(kitti, Path(folder))
        command = [sys.executable, "-m", "bench", "--results", folder, "train", "gasda", "--preset", "tiny"]
        command += ["--source", source, "--target", target, "--set", "steps=2", "--dry-run"]
        for state in "cold", "warm":
            took = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
            print(f"start-up with {PAIRS:,} pairs and {SOURCE_FRAMES:,} source frames, {state}: {took:.1f} s")


@click.command()
@click.argument("kitti_raw", type=click.Path(exists=True, path_type=Path))
def main(kitti_raw):
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"
    kitti = open_dataset(kitti_raw, "kitti", "kitti")
    depth_scoring(kitti)
    training_data()
    start_up(kitti)


if __name__ == "__main__":
    main()
