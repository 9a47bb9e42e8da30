"""What must hold before training or scoring starts."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from bench.data import contents
from bench.data.dataset import Dataset, Frame, Split
from bench.data.left_out import left_out, unused_pictures
from bench.data.pairs import with_pairs
from bench.data.splits import SPLITS, list_file
from bench.errors import BenchError, some
from bench.support.console import notice_once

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
    """The split's frames, each with these fields, whose files are in place and hold what they should."""
    frames = dataset.frames(split)
    subject = f"'{dataset.name}' ({dataset.layout}, {dataset.root})"
    if not frames:
        raise BenchError(
            f"{subject} has no {split} frames. Add pictures, list some in {dataset.root / f'{split}.txt'}, "
            "or choose another dataset."
        )
    unchecked = [field for field in dict.fromkeys(["image", *fields]) if (split, field) not in dataset.complete]
    _require_files(dataset, split, unchecked, subject)
    faults = contents.faults(dataset, frames, unchecked)
    if "image" in unchecked:
        skipped = left_out(dataset)
        faults += skipped.faults
        listed = any(list_file(dataset.root, one) for one in SPLITS)  # lists leave pictures out on purpose
        for note in skipped.notes if listed else skipped.notes + unused_pictures(dataset):
            notice_once(f"In {dataset.root}: {note}")
    if faults:
        raise BenchError("\n  ".join([f"The {split} frames of {subject} cannot be used.", *faults]))
    dataset.complete.update((split, field) for field in unchecked)
    return frames


def require_pairs(dataset: Dataset, frames: Sequence[Frame], twins: Sequence[Frame]) -> list[Frame]:
    """The dataset's frames that have a twin, with that as their `pair`, which must have their shape."""
    paired = with_pairs(frames, twins)
    if faults := contents.faults(dataset, paired, ["pair"]):
        raise BenchError("\n  ".join([f"The pairs of '{dataset.name}' cannot be used.", *faults]))
    return paired


def require_photos(path: Path, frames: Sequence[Frame]) -> None:
    """The same checks for a picture, or a folder of them, that is given as it is and not as a dataset."""
    root, folders = (path, ("",)) if path.is_dir() else (path.parent, ())
    dataset = Dataset(path.name, "pictures", root, lambda split: list(frames), picture_folders=folders)
    skipped = left_out(dataset)
    for note in (*skipped.faults, *skipped.notes):
        notice_once(f"In {root}: {note}")
    if faults := contents.faults(dataset, frames, ["image"]):
        raise BenchError("\n  ".join(faults))


def _require_files(dataset: Dataset, split: Split, fields: Sequence[str], subject: str) -> None:
    frames, faults = dataset.frames(split), []
    for field in fields:
        if any(field not in frame.fields for frame in frames):
            raise BenchError(
                f"{subject} has no '{field}' for its {split} frames, only {', '.join(frames[0].fields)}. "
                f"{SOURCES.get(field, 'Choose another dataset.')}"
            )
        if missing := missing_files(frames, field):
            faults.append(describe_missing(dataset, field, missing))
    if faults:
        raise BenchError(
            f"{subject} lacks files for its {len(frames):,} {split} frames. {' '.join(faults)} "
            f"Add them, or list only complete frames in {dataset.root / f'{split}.txt'}."
        )


def missing_files(frames: Sequence[Frame], field: str) -> list[Path]:
    files = {str(file): file for frame in frames for file in frame.fields[field].files}
    return [file for text, file in files.items() if not os.path.isfile(text)]


def describe_missing(dataset: Dataset, field: str, missing: Sequence[Path]) -> str:
    names = [str(file).removeprefix(f"{dataset.root}{os.sep}") for file in missing]
    return f"{len(names):,} missing for '{field}': {some(names, 3)}."
