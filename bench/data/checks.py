"""What must hold before training or scoring starts."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.data.dataset import Dataset, Frame, Split
from bench.errors import BenchError, some

STEREO_SOURCE = "Your own data needs right/ and camera.json beside images/; Cityscapes, rightImg8bit/ and camera/."
SOURCES = {
    "depth": "Your own data needs depth/ beside images/; KITTI 2015, disp_noc_0/; Cityscapes, disparity/ and camera/.",
    "label": "Your own data needs labels/ beside images/; KITTI 2015, semantic/; Cityscapes, gtFine/.",
    "right": STEREO_SOURCE,
    "stereo": STEREO_SOURCE,
    "depth_velodyne": "Only KITTI raw has it.",
    "depth_improved": "Only KITTI raw has it.",
}


def require(dataset: Dataset, split: Split, fields: Iterable[str]) -> list[Frame]:
    """The split's frames, each with these fields and with all their files in place."""
    frames = dataset.frames(split)
    subject = f"'{dataset.name}' ({dataset.layout}, {dataset.root})"
    if not frames:
        raise BenchError(
            f"{subject} has no {split} frames. Add pictures, list some in {dataset.root / f'{split}.txt'}, "
            "or choose another dataset."
        )
    faults = []
    for field in dict.fromkeys(fields):
        if (split, field) in dataset.complete:
            continue
        if any(field not in frame.fields for frame in frames):
            raise BenchError(
                f"{subject} has no '{field}' for its {split} frames, only {', '.join(frames[0].fields)}. "
                f"{SOURCES.get(field, 'Choose another dataset.')}"
            )
        if missing := missing_files(frames, field):
            faults.append(describe_missing(dataset, field, missing))
        else:
            dataset.complete.add((split, field))
    if faults:
        raise BenchError(
            f"{subject} lacks files for its {len(frames):,} {split} frames. {' '.join(faults)} "
            f"Add them, or list only complete frames in {dataset.root / f'{split}.txt'}."
        )
    return frames


def missing_files(frames: Sequence[Frame], field: str) -> list[Path]:
    files = {str(file): file for frame in frames for file in frame.fields[field].files}
    return [file for text, file in files.items() if not os.path.isfile(text)]


def describe_missing(dataset: Dataset, field: str, missing: Sequence[Path]) -> str:
    names = [str(file).removeprefix(f"{dataset.root}{os.sep}") for file in missing]
    return f"{len(names):,} missing for '{field}': {some(names, 3)}."
