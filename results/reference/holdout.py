"""Sets three training drives aside, with their stereo matches as depth, to choose settings without the test frames.

python results/reference/holdout.py KITTI_RAW FOLDER
bench train METHOD --source demo --target FOLDER/rest --test FOLDER/held-out
"""

import sys
from pathlib import Path

import numpy as np

from bench.data.layouts import open_dataset
from bench.data.matching import with_matches

HELD_OUT = ("drive_0015", "drive_0018", "drive_0028")


def main(kitti, folder):
    rest, held_out = folder / "rest", folder / "held-out"
    for made in rest, held_out / "images", held_out / "depth":
        made.mkdir(parents=True)
    for date in kitti.glob("*/"):
        (rest / date.name).symlink_to(date)
    lists = {rest / "train.txt": [], rest / "test.txt": [], held_out / "test.txt": []}
    for frame in with_matches(open_dataset(kitti, "kitti", "kitti").frames("train")):
        if not any(drive in frame.name for drive in HELD_OUT):
            lists[rest / "train.txt"].append(frame.name)
            continue
        (image,) = frame.fields["image"].files
        name = f"{frame.group}-{image.stem}"
        (held_out / "images" / f"{name}{image.suffix}").symlink_to(image)
        np.save(held_out / "depth" / f"{name}.npy", frame.fields["matches"].read())
        lists[rest / "test.txt"].append(frame.name)
        lists[held_out / "test.txt"].append(f"{name}{image.suffix}")
    for path, names in lists.items():
        path.write_text("".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
