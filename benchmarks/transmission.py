"""How true `physical-fog`'s transmission is, against LiDAR and against labelled sky.

    python benchmarks/transmission.py KITTI_RAW KITTI_SEMANTICS --depth self-train

The store in BENCH_RESULTS holds the depth run. Transmission is read off the fogged pictures themselves.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_erosion

import bench
from bench.data.layouts import open_dataset


def transmission(depth, visibility):
    """From a photo to the share of its light that the fog lets through: what a change of airlight does not reach."""
    white, dark = (
        bench.load("physical-fog", settings={"depth": depth, "visibility": visibility, "airlight": level / 255})
        for level in (255, 1)
    )
    return lambda photo: 1 - (white(photo).astype(float) - dark(photo)).mean(2) / 254


def against_lidar(root, depth, visibility=50):
    dataset, of = open_dataset(root, "kitti", "kitti"), transmission(depth, visibility)
    camera, ours, truths = dataset.camera(), [], []
    for frame in dataset.frames("test"):
        lidar = frame.fields["depth"].read()
        rows, columns = np.nonzero(lidar)
        x, y = (columns / lidar.shape[1] - 0.5) / camera.focal_x, (rows / len(lidar) - camera.horizon) / camera.focal_y
        truths.append(0.05 ** (lidar[rows, columns] * np.sqrt(1 + x**2 + y**2) / visibility))
        ours.append(np.abs(of(frame.fields["image"].read())[rows, columns] - truths[-1]).mean())
    veil = np.mean([np.abs(truth - np.median(truth)).mean() for truth in truths])
    print(f"Mean error at {visibility} m on {len(ours)} frames: {np.mean(ours):.4f}; each one's best veil: {veil:.4f}")


def in_the_sky(root, depth, visibility=1000):
    dataset, of = open_dataset(root, "semantics", "kitti-semantics"), transmission(depth, visibility)
    labelled, inner = [], []
    for frame in dataset.frames("test"):
        kept, sky = of(frame.fields["image"].read()), frame.fields["label"].read() == dataset.classes.index("sky")
        labelled.append(kept[sky])
        inner.append(kept[binary_erosion(sky, iterations=3, border_value=1)])
    for name, pixels in ("labelled sky", np.concatenate(labelled)), ("3 pixels from its rim", np.concatenate(inner)):
        print(f"At {visibility} m, {name} keeps {pixels.mean():.1%}; {np.mean(pixels < 0.05):.1%} of it under 5%")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kitti", type=Path)
    parser.add_argument("semantics", type=Path)
    parser.add_argument("--depth", required=True)
    options = parser.parse_args()
    against_lidar(options.kitti, options.depth)
    in_the_sky(options.semantics, options.depth)
