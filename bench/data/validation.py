"""A dataset's frames for validation: those that it names, or else whole drives that are set aside from training."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bench.data.clips import find_clips
from bench.data.dataset import Dataset, Frame, Split
from bench.data.layouts.kitti_2015 import DRIVE_OF
from bench.data.splits import GAP_FRAMES, by_time, stem
from bench.data.video import read_frame
from bench.errors import BenchError

MOST = 200  # of the frames that are set aside, at most this many are scored


class HeldOut(NamedTuple):
    dataset: Dataset
    """With the frames to score as its `val` split."""
    aside: list[Frame]
    """All that may not be trained on."""


def held_out(dataset: Dataset) -> HeldOut:
    """The dataset's own `val` split, or else a part of its training frames that depends on their names alone."""
    if named := dataset.frames("val"):
        return HeldOut(dataset, named)
    scored, aside = _set_aside(dataset.frames("train"))
    if not scored:
        raise BenchError(
            f"'{dataset.name}' has no training frames that could be set aside for validation. Add some, or list "
            f"frames in {dataset.root / 'val.txt'}, beside test.txt."
        )
    count = min(len(scored), MOST)
    spaced = [scored[number * len(scored) // count] for number in range(count)]

    def list_frames(split: Split) -> list[Frame]:
        return spaced if split == "val" else dataset.frames(split)

    checked: set[tuple[Split, str]] = {("val", field) for split, field in dataset.complete if split == "train"}
    return HeldOut(replace(dataset, list_frames=list_frames, complete=checked, plugin=None, _splits={}), aside)


def _set_aside(frames: Sequence[Frame]) -> tuple[list[Frame], list[Frame]]:
    """The frames to validate on, and those with any that are too near to them in time to be trained on.

    Whole drives are taken while they fit in a tenth. If none does, the smallest is, or where even that is over a
    third, the last tenth of the frames. A drive that a published test set took pictures from is never taken.
    """
    tested = set(DRIVE_OF.values())
    free = [frame for frame in frames if frame.group not in tested]
    if len(frames) < 2 or not free:
        return [], []
    drives = _drives(free)
    order = sorted(drives, key=lambda name: hashlib.sha256(f"val/{name}".encode(errors="surrogateescape")).digest())
    taken, room = list[str](), len(frames) // 10
    for name in order:
        if len(drives[name]) <= room and len(taken) < MOST:
            taken.append(name)
            room -= len(drives[name])
    smallest = min(order, key=lambda name: len(drives[name]))
    if not taken and 3 * len(drives[smallest]) > len(frames):
        scored, kept = (by_time(len(free), GAP_FRAMES, split) for split in ("test", "train"))
        return free[scored.start :], free[len(kept) :]
    whole = [frame for name in taken or [smallest] for frame in drives[name]]
    return whole, whole


def _drives(frames: Sequence[Frame]) -> dict[str, list[Frame]]:
    """The frames that are not independent, together: by their groups, or else as the frames of one video."""
    clip_of: dict[str, str] = {}
    grouped = len({frame.group for frame in frames}) > 1 or frames[0].fields["image"].reader is read_frame
    if not grouped:
        clips = find_clips({stem(frame.name): frame.fields["image"].files[0] for frame in frames})
        clip_of = {key: clip for clip, keys in clips.items() for key in keys}
    drives = defaultdict(list)
    for frame in frames:
        name = stem(frame.name)
        drives[frame.group if grouped and frame.group else clip_of.get(name, name)].append(frame)
    return drives
