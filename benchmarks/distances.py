"""The tests that chose the translation table's main metric, on real photos. It prints docs/protocols.md's table.

    python benchmarks/distances.py --fog DAWN/Fog --kitti KITTI --dashcam FOLDER

The KITTI root needs a train.txt and a test.txt. No translator takes part. Without DINOv2's weights its columns are
left out.
"""

import argparse
from pathlib import Path

import av
import numpy as np
from scipy.ndimage import gaussian_filter
from skimage.color import lab2rgb, rgb2lab

from bench import scoring
from bench.data.images import find_names, read_photo
from bench.data.resize import resize_photo
from bench.metrics import kernels
from bench.metrics.distribution import Features, frechet
from bench.metrics.extractors import Appearance, Dinov2

TINT, VEIL, TRANSMISSION = (-10, 7), 185, 0.35


def tinted(photo):
    return np.rint(255 * lab2rgb(rgb2lab(photo) + np.array([0, *TINT]))).astype(np.uint8)


def blurred(photo, sigma=1.0):
    return np.rint(gaussian_filter(photo.astype(float), (sigma, sigma, 0))).astype(np.uint8)


def veiled(photo):
    return np.rint(TRANSMISSION * photo + (1 - TRANSMISSION) * VEIL).astype(np.uint8)


def photos(folder):
    return (read_photo(folder / name) for name in sorted(find_names(folder)))


def listed(root, split):
    """The left pictures of a list in the format of Eigen's, whatever their suffix is on disk."""
    paths = [root / line.split()[0] for line in (root / f"{split}.txt").read_text().splitlines()]
    return (read_photo(next(path.parent.glob(f"{path.stem}.*"))) for path in paths)


def dashcam(folder):
    """The stills, and a frame for every 2 seconds of each clip."""
    yield from photos(folder)
    for clip in sorted(folder.glob("*.mp4")):
        with av.open(str(clip)) as video:
            yield from (one.to_ndarray(format="rgb24") for at, one in enumerate(video.decode(video=0)) if at % 50 == 0)


def trials(fog, kitti, other_drives, other_camera):
    """Pairs of sets. The second half of the fog is the target, and set none of the scales."""
    half, target, veil = fog[::2], fog[1::2], [veiled(photo) for photo in kitti]
    return {
        "Real fog, the other half": (half, target),
        "Real fog, tinted": ([tinted(photo) for photo in half], target),
        "Real fog, blurred": ([blurred(photo) for photo in half], target),
        "Clear KITTI": (kitti, target),
        "Clear dashcam": (other_camera, target),
        "KITTI under a grey veil": (veil, target),
        "The same, tinted": ([tinted(photo) for photo in veil], target),
        "The same, blurred": ([blurred(photo) for photo in veil], target),
        "The same, blurred by half a pixel": ([blurred(photo, 0.5) for photo in veil], target),
        "Clear KITTI to other KITTI drives": (kitti, other_drives),
        "Clear KITTI to the clear dashcam": (kitti, other_camera),
    }


def column(extractor, pairs, measure):
    described = {}
    for side in {id(side): side for pair in pairs.values() for side in pair}.values():
        features = Features(extractor)
        for photo in side:
            features.add(photo)
        described[id(side)] = features.all()
    return [measure(described[id(first)], described[id(second)]) for first, second in pairs.values()]


def kernel_distance(kernel, first, second):
    return kernels.distance(kernel, first, second, kernels.Units.independent(len(first), len(second)))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("fog", "kitti", "dashcam"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--sides", type=int, nargs="+", default=[64, 128, 256], help="the pictures' sizes")
    parser.add_argument("--dinov2-side", type=int, default=128, help="the one of them that DINOv2 is tried at")
    given = parser.parse_args()

    columns, weights = {}, scoring.weights("bench.metrics.weights:dinov2")
    for side in given.sides:
        size = side, side
        sets = photos(given.fog), listed(given.kitti, "test"), listed(given.kitti, "train"), dashcam(given.dashcam)
        pairs = trials(*([resize_photo(photo, size) for photo in one] for one in sets))
        columns[f"`appearance`, {side}"] = column(
            Appearance(size), pairs, lambda *two: f"{kernel_distance(kernels.energy, *two):.2f}"
        )
        if side == given.dinov2_side and not isinstance(weights, str):
            columns[f"`fd_dinov2`, {side} | `kd_dinov2`, {side}"] = column(
                Dinov2(weights, size, "cpu"),
                pairs,
                lambda *two: f"{frechet(*two):.0f} | {kernel_distance(kernels.cubic, *two):.1f}",
            )
    names = sorted(columns, key=lambda name: "dinov2" in name)
    print(heading := f"| Photos | Counts | {' | '.join(names)} |")
    print("| --- " * (heading.count("|") - 1) + "|")
    for row, (name, (first, second)) in enumerate(pairs.items()):
        print(f"| {name} | {len(first)}, {len(second)} | {' | '.join(columns[key][row] for key in names)} |")


if __name__ == "__main__":
    main()
