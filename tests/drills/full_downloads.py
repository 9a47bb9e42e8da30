"""The datasets of docs/reproducing.md, laid out as their publishers' archives unpack, for reproduce.py.

The lists and their overlaps are the real ones. Each file is a link to one of a few hundred, made from the samples in
BENCH_TEST_DATA or, for Virtual KITTI, from generated scenes. No test picture is a training picture, except the 90 of
KITTI 2015 that really are frames of Eigen's training list.
"""

import gzip
from functools import cache
from itertools import cycle, product
from pathlib import Path

import numpy as np
from PIL import Image

from bench.data.calibration import read_lidar_depth
from bench.data.demo.layouts import write

SIZE_BY_DATE = {
    "2011_09_26": (1242, 375),
    "2011_09_28": (1224, 370),
    "2011_09_29": (1238, 374),
    "2011_09_30": (1226, 370),
    "2011_10_03": (1241, 376),
}
WORLDS = {"0001": 447, "0002": 233, "0006": 270, "0018": 339, "0020": 837}
VARIATIONS = ["clone", "fog", "morning", "overcast", "rain", "sunset"]
VARIATIONS += [f"{angle}-deg-{side}" for angle in (15, 30) for side in ("left", "right")]
ANNOTATED = 652  # of Eigen's 697 test frames
SCANS = 12  # sample frames with LiDAR that are used
STAND_IN = {"train": 1500, "test": 16}  # pictures in each of DAB-GAN's folders


def eigen_list(samples, split):
    """The bytes that the product downloads."""
    path = samples / f"splits/eigen_{split}.txt"
    return path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".txt.gz").read_bytes())


def eigen_frames(samples, split):
    """Each frame's drive, as `<date>/<drive>`, and its number."""
    lefts = [Path(line.split()[0]) for line in eigen_list(samples, split).decode().splitlines()]
    return [(left.parents[2].as_posix(), left.stem) for left in lefts]


def link(path, original):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(original)


@cache
def png(folder, sample, size, resampling=Image.Resampling.BILINEAR):
    """A sample as a PNG of this width and height, since most are JPEGs and the downloads are not."""
    path = folder / f"{size[0]}x{size[1]}" / "-".join(sample.with_suffix(".png").parts[-5:])
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.open(sample).resize(size, resampling).save(path, compress_level=1)
    return path


def right_of(left):
    return left.parents[2] / "image_03/data" / left.name


def kitti_raw(root, samples, originals, sources_2015):
    mini = samples / "mini/kitti_raw"
    scans = sorted(mini.glob("*/*/velodyne_points/data/*.bin"))[:SCANS]
    pairs = [left for left in sorted(samples.glob("mini/*/*/*/image_02/data/*.jpg")) if right_of(left).exists()]
    train, val, test = (eigen_frames(samples, split) for split in ("train", "val", "test"))
    for path in mini.glob("*/calib_*.txt"):
        link(root / path.relative_to(mini), path)

    def add(frame, left, right, scan):
        drive, number = frame
        for camera, sample in ("image_02", left), ("image_03", right):
            link(root / drive / camera / f"data/{number}.png", png(originals, sample, SIZE_BY_DATE[drive[:10]]))
        link(root / drive / f"velodyne_points/data/{number}.bin", scan)

    own_pairs, common_pairs, common_scans = iter(pairs[8:]), cycle(pairs[:8]), cycle(scans)
    for frame in train + val:
        left = next(own_pairs if frame in sources_2015 else common_pairs)
        add(frame, left, right_of(left), next(common_scans))
    for frame, scan in zip(test, cycle(scans)):
        left = scan.parents[2] / f"image_02/data/{scan.stem}.jpg"
        add(frame, left, left, scan)

    parts = dict(zip(sorted({drive for drive, _ in train + test}), cycle(["train", "train", "val"])))
    for (drive, number), scan in [*zip(test[:ANNOTATED], cycle(scans)), *zip(train, cycle(scans[:1]))]:
        maps = root / parts[drive] / Path(drive).name / "proj_depth/groundtruth/image_02"
        link(maps / f"{number}.png", annotated_map(originals, scan, root / drive[:10]))


@cache
def annotated_map(folder, scan, date):
    metres = read_lidar_depth(scan, date / "calib_cam_to_cam.txt", date / "calib_velo_to_cam.txt", "camera")
    path = folder / f"depth-{date.name}-{scan.parents[2].name}-{scan.stem}.png"
    Image.fromarray(np.rint(metres * 256).astype(np.uint16)).save(path, compress_level=1)
    return path


def kitti_2015(data, samples, originals, sources):
    """Stereo and semantics, which hold the same 200 pictures. `sources` names each one's raw frame, where known."""
    labelled = sorted(samples.glob("mini/kitti_semantics/training/image_2/*.jpg"))
    disparities = sorted(samples.glob("native/kitti_stereo_2015/training/disp_noc_0/*.png"))
    for number, (source, sample, disparity) in enumerate(zip(sources, cycle(labelled), cycle(disparities))):
        size = SIZE_BY_DATE[source[0][:10] if source else "2011_09_26"]
        left = right = png(originals, sample, size)
        if source and (raw := data / "kitti_raw" / source[0] / f"image_02/data/{source[1]}.png").exists():
            left, right = raw.resolve(), right_of(raw).resolve()
        label = sample.parents[1] / f"semantic/{sample.stem}.png"
        files = {
            "kitti_2015/training/image_2/{}_10.png": left,
            "kitti_2015/training/image_2/{}_11.png": right,
            "kitti_2015/training/image_3/{}_10.png": right,
            "kitti_2015/training/disp_noc_0/{}_10.png": png(originals, disparity, size, Image.Resampling.NEAREST),
            "kitti_2015/testing/image_2/{}_10.png": right,
            "kitti_semantics/training/image_2/{}_10.png": left,
            "kitti_semantics/training/semantic/{}_10.png": png(originals, label, size, Image.Resampling.NEAREST),
            "kitti_semantics/testing/image_2/{}_10.png": right,
        }
        for name, original in files.items():
            link(data / name.format(f"{number:06}"), original)


def vkitti(root, originals):
    """Each world has two scenes of its own, so that a held-out world shares no picture with the others."""
    write("vkitti", originals, (375, 1242), 2 * len(WORLDS), 0)
    table = next(originals.glob("vkitti_1.3.1_scenegt/*.txt"))
    for (order, world), variation in product(enumerate(WORLDS), VARIATIONS):
        link(root / f"vkitti_1.3.1_scenegt/{world}_{variation}_scenegt_rgb_encoding.txt", table)
        for top in "vkitti_1.3.1_rgb", "vkitti_1.3.1_depthgt", "vkitti_1.3.1_scenegt":
            scenes = sorted(originals.glob(f"{top}/*/*/*.png"))[order :: len(WORLDS)]
            for number, scene in zip(range(WORLDS[world]), cycle(scenes)):
                link(root / top / world / variation / f"{number:05}.png", scene)


def dashcam(root, samples):
    stills = sorted(samples.glob("native/dashcam/*.jpg"))
    for split, photos in ("train", stills[:4]), ("test", stills[4:]):
        for number, photo in zip(range(STAND_IN[split]), cycle(photos)):
            link(root / split / f"{number:05}.jpg", photo)


def foggy_cityscapes(root, samples, originals):
    photos = [png(originals, photo, (2048, 1024)) for photo in sorted(samples.glob("mini/dawn_fog/*.jpg"))[:8]]
    parts = [("train", "aachen", photos[:4], STAND_IN["train"]), ("val", "lindau", photos[4:], STAND_IN["test"])]
    for (part, city, own, count), beta in product(parts, (0.005, 0.01, 0.02)):
        for number, photo in zip(range(count), cycle(own)):
            name = f"{city}_{number:06}_000019_leftImg8bit_foggy_beta_{beta}.png"
            link(root / "leftImg8bit_foggy" / part / city / name, photo)


def lay_out(data, samples):
    """Fill `data` with the folders that the manual has in /data."""
    originals = data / "originals"
    lines = (samples / "splits/kitti_2015_mapping.txt").read_text().splitlines()
    sources = [(f"{words[0]}/{words[1]}", words[2]) if words else None for words in map(str.split, lines)]
    kitti_raw(data / "kitti_raw", samples, originals, set(sources))
    kitti_2015(data, samples, originals, sources)
    vkitti(data / "vkitti", originals / "scenes")
    dashcam(data / "my_dashcam", samples)
    foggy_cityscapes(data / "foggy_cityscapes", samples, originals)

    trained = {
        (data / "kitti_raw" / drive / f"image_02/data/{number}.png").resolve()
        for drive, number in eigen_frames(samples, "train")
    }
    for name in "kitti_2015", "kitti_semantics":
        pictures = [path.resolve() for path in (data / name).glob("training/image_2/*_10.png")]
        assert (len(pictures), sum(path in trained for path in pictures)) == (200, 90)
