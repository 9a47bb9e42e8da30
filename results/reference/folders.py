"""Lays out the folders that the reference runs need, as links into a KITTI raw root and DAWN.

    python results/reference/folders.py KITTI_RAW DAWN_FOG FOLDER

FOLDER/rest       KITTI without three of its training drives
FOLDER/held-out   those drives, with their stereo matches as depth: for choosing settings without the test frames
FOLDER/dawn       DAWN's foggy photos in the order of their names, in turn in train/ and test/
"""

import sys
from pathlib import Path

import numpy as np

from bench.data.layouts import open_dataset
from bench.data.matching import with_matches

HELD_OUT = ("drive_0015", "drive_0018", "drive_0028")


def link_images(frames, root, split):
    """Returns each picture's name in root/images."""
    names = []
    for frame in frames:
        (image,) = frame.fields["image"].files
        names.append(Path(frame.group, image.name))
        (root / "images" / frame.group).mkdir(parents=True, exist_ok=True)
        (root / "images" / names[-1]).symlink_to(image)
    write_list(root / f"{split}.txt", names)
    return names


def write_list(path, names):
    path.write_text("".join(f"{name}\n" for name in names))


def main(root, dawn, folder):
    for index, photo in enumerate(sorted(dawn.glob("*.jpg"))):
        link = folder / "dawn" / ("train", "test")[index % 2] / photo.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(photo)

    kitti = open_dataset(root, "kitti", "kitti")
    held_out = [frame for frame in kitti.frames("train") if any(drive in frame.name for drive in HELD_OUT)]
    for frame, name in zip(with_matches(held_out), link_images(held_out, folder / "held-out", "test"), strict=True):
        (folder / "held-out/depth" / name.parent).mkdir(parents=True, exist_ok=True)
        np.save(folder / "held-out/depth" / name.with_suffix(".npy"), frame.fields["matches"].read())

    (folder / "rest").mkdir()
    for date in root.glob("*/"):
        (folder / "rest" / date.name).symlink_to(date)
    write_list(folder / "rest/train.txt", [frame.name for frame in kitti.frames("train") if frame not in held_out])
    write_list(folder / "rest/test.txt", [frame.name for frame in held_out])


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
