"""What a dataset holds and what is wrong with it, for `bench data add` and `bench data check`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from bench import registry
from bench.data import contents
from bench.data.catalog import Catalog, declared_names, scored_against
from bench.data.checks import describe_missing, missing_files
from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.headers import headers
from bench.data.layouts import folders, kitti_2015, open_dataset, own
from bench.data.left_out import left_out, unused_pictures
from bench.data.overlap import equal_pictures
from bench.data.pairs import with_pairs
from bench.data.splits import SPLITS, list_file
from bench.errors import BenchError, some
from bench.support.console import track
from bench.support.downloads import DownloadError

CLONED_DRIVES = {"0001": "2011_09_26_drive_0009_sync", "0020": "2011_10_03_drive_0047_sync"}
STEREO = ("right", "stereo")
SHOWN = 20  # names in one line of the report


@dataclass
class Survey:
    dataset: Dataset
    name: str | None
    """The name by which a task or a benchmark looks for it, if it is registered under one."""
    splits: dict[Split, list[Frame]] = field(default_factory=dict)
    found: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    """Optional fields of which no frame has the files: no fault until a method asks for them."""
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [*self.found, *(f"note: {note}" for note in self.notes), *(f"FAULT: {fault}" for fault in self.faults)]
        return "\n  ".join([f"{self.dataset.name}: {self.dataset.layout} in {self.dataset.root}", *lines])


def surveys(catalog: Catalog, spec: str) -> list[Survey]:
    """An empty survey for each dataset and part that `spec` may mean, but for parts that add no picture."""
    if spec in catalog.paths() and spec in registry.load().dataset_names():
        return [Survey(catalog.open(spec, spec), spec)]
    first = catalog.open(spec, None)
    if catalog.split(spec)[1] or first.layout in (folders.PLAIN_TITLE, folders.VIDEO_TITLE):
        return [Survey(first, None)]
    datasets = {(first.layout, first.root): first}
    for part in (*declared_names(), *first.parts):
        with suppress(BenchError):  # it has no such part
            dataset = catalog.open(spec, part)
            datasets.setdefault((dataset.layout, dataset.root), dataset)
    found: list[Survey] = []
    seen: set[Field] = set()
    for dataset in datasets.values():
        pictures = _pictures(dataset)
        if not pictures or not pictures <= seen:
            found.append(Survey(dataset, None))
        seen |= pictures
    return found


def _pictures(dataset: Dataset) -> set[Field]:
    """Those of both splits, or none if a split cannot be listed."""
    with suppress(BenchError):
        return {frame.fields["image"] for split in SPLITS for frame in dataset.frames(split)}
    return set()


def count(survey: Survey) -> None:
    """List the splits and look for their files, without decoding them."""
    for split in SPLITS:
        try:
            frames = survey.splits[split] = survey.dataset.frames(split)
        except BenchError as error:
            survey.found.append(f"{split}: no list")
            (survey.notes if isinstance(error, DownloadError) else survey.faults).append(str(error))
            continue
        if not frames and (empty := list_file(survey.dataset.root, split)) and not empty.read_bytes().strip():
            lines = survey.faults if split == "train" else survey.notes
            lines.append(f"{empty.name} is empty, so there are no {split} frames. List some, or delete the file.")
        shown = []
        for name in frames[0].fields if frames else ():
            whole = len(_complete(frames, name))
            if whole:
                shown.append(name if whole == len(frames) else f"{name} ({whole:,})")
            if whole < len(frames) and name in _used(survey, split, frames):
                message = f"{split}: {describe_missing(survey.dataset, name, missing_files(frames, name))}"
                if whole or name == "image" or (split, name) == ("test", scored_against(survey.name or "")):
                    survey.faults.append(message)
                else:
                    survey.absent.append(f"{message} Only methods that read '{name}' need them.")
        size = f"{split}: {len(frames):,} frame{'s' * (len(frames) != 1)}"
        survey.found.append(f"{size} with {', '.join(shown)}" if shown else size)
    dataset = survey.dataset
    if any("label" in frames[0].fields for frames in survey.splits.values() if frames):
        assumed = ", as there is no classes.txt" if dataset.classes_assumed else ""
        survey.found.append(f"classes ({len(dataset.classes)}{assumed}): {', '.join(dataset.classes)}")
    if dataset.parts:
        survey.found.append(f"parts: {', '.join(dataset.parts)}")


def examine(survey: Survey) -> None:
    """After `count`: decode every file that the splits use, and look for strays and leaks."""
    survey.notes += survey.absent
    try:
        if survey.dataset.camera:
            survey.dataset.camera()
    except BenchError as error:
        survey.faults.append(str(error))
    broken: set[Field] = set()
    for split, frames in survey.splits.items():
        used = _used(survey, split, frames)
        faults = _decode([frame.fields[name] for name in used for frame in _complete(frames, name)], split)
        broken.update(faults)
        survey.faults += [f"{split}: {line}" for line in _by_kind(survey.dataset, faults)]
        for name in used:
            whole = _complete(_complete(frames, "image"), name)
            readable = [frame for frame in whole if broken.isdisjoint([frame.fields["image"], frame.fields[name]])]
            survey.faults += [f"{split}: {fault}" for fault in contents.faults(survey.dataset, readable, [name])]
            _describe_maps(survey, split, readable, name)
    skipped = left_out(survey.dataset)
    survey.faults += skipped.faults
    survey.notes += skipped.notes
    if len(survey.splits) == len(SPLITS):
        survey.notes += unused_pictures(survey.dataset)
    train, test = (survey.splits.get(split, []) for split in SPLITS)
    intact = (
        [frame for frame in _complete(part, "image") if frame.fields["image"] not in broken] for part in (train, test)
    )
    if copies := equal_pictures(*intact):
        pairs = [one.name if one.name == other.name else f"{one.name} = {other.name}" for one, other in copies]
        survey.faults.append(f"In both train and test ({len(pairs):,}): {some(pairs, SHOWN)}. Remove them from one.")
    clear = _clear_twins(survey, train + test)
    paired = _complete(_complete(with_pairs(train + test, clear), "image"), "pair")
    with suppress(BenchError):  # a file that cannot be decoded is a fault already
        survey.faults += contents.faults(survey.dataset, paired, ["pair"])
    for kind, names in _strays(survey.dataset, train + test, clear):
        if names:
            survey.notes.append(f"{kind} ({len(names):,}): {some(names, SHOWN)}.")
    survey.notes += known_overlaps(survey.dataset, train, test)


def _by_kind(dataset: Dataset, errors: dict[Field, str]) -> Iterator[str]:
    """One line for each message, whatever its file and numbers, with a count of the other files that have it."""
    kinds: dict[str, dict[str, Field]] = defaultdict(dict)
    for one, message in errors.items():
        kind = message
        for file in one.files:
            kind = kind.replace(str(file), "")
        kinds[re.sub(r"[\d, ]+(and \d+ more)?", " ", kind)].setdefault(message, one)
    for messages in kinds.values():
        first, *others = messages
        names = contents.file_names(dataset, [messages[other] for other in others])
        yield f"{first} The same in {len(others):,} more: {names}." if others else first


def _describe_maps(survey: Survey, split: Split, frames: Sequence[Frame], name: str) -> None:
    """Show what only the user can judge in maps of their own: the unit, and which way up they are."""
    dataset = survey.dataset
    if dataset.published_as or name not in ("depth", "label"):
        return
    known = headers([frame.fields[one] for one in ("image", name) for frame in frames])
    turned = {one for one, header in known.items() if header and header.turned}
    photos = [frame.fields["image"] for frame in frames if frame.fields[name] not in turned]
    if alone := [photo for photo in photos if photo in turned]:
        survey.notes.append(
            f"{split}: photos that EXIF turns, whose '{name}' must fit the upright picture ({len(alone):,}): "
            f"{contents.file_names(dataset, alone)}."
        )
    if name != "depth" or not (ranges := contents.depth_ranges([frame.fields[name] for frame in frames])):
        return
    near, median, far = np.median(list(ranges.values()), axis=0)
    survey.found.append(f"{split} depth: median {median:.3g} m, mostly from {near:.3g} to {far:.3g} m")
    odd = [one for one, depths in ranges.items() if dataset.depth_unit_assumed and contents.unlikely(one, depths)]
    empty = [frame.fields[name] for frame in frames if frame.fields[name] not in ranges]
    for kind, maps in (("that may be in another unit than the rest", odd), ("without a known pixel", empty)):
        if 0 < len(maps) < len(frames):
            survey.notes.append(f"{split}: depth maps {kind} ({len(maps):,}): {contents.file_names(dataset, maps)}.")


def _used(survey: Survey, split: Split, frames: Sequence[Frame]) -> list[str]:
    """The fields that training or scoring may read from this split."""
    names = [survey.name] if survey.name else survey.dataset.published_as
    tasks = registry.load().tasks.values()
    as_source = [task for task in tasks if task.source in names]
    as_target = [task for task in tasks if task.target in names]
    trained = [*as_source, *as_target]
    if trained and not any(task.truth for task in trained):
        fields = []
    elif split == "test":
        truth = scored_against(survey.name or "")
        fields = [truth] if truth and not trained else ["depth", "label"]
    elif trained:  # a target's truth is never trained on
        fields = [task.truth for task in as_source if task.truth]
        fields += STEREO if as_target else ()
    else:
        fields = [*STEREO, "depth", "label"]
    return [name for name in dict.fromkeys(["image", *fields]) if frames and name in frames[0].fields]


def _complete(frames: Sequence[Frame], name: str) -> list[Frame]:
    missing = set(missing_files(frames, name))
    return [frame for frame in frames if not missing or missing.isdisjoint(frame.fields[name].files)]


def _decode(fields: list[Field], split: Split) -> dict[Field, str]:
    """Why each field that cannot be read cannot."""

    def error(one: Field) -> str | None:
        try:
            one.read()
        except (BenchError, OSError) as fault:
            return str(fault)
        return None

    distinct = list(dict.fromkeys(fields))
    pool = ThreadPoolExecutor()
    try:
        errors = track(pool.map(error, distinct), f"Decoding {split}", len(distinct))
        return {one: fault for one, fault in zip(distinct, errors, strict=True) if fault}
    finally:
        pool.shutdown(cancel_futures=True)  # or Ctrl-C would wait for the whole dataset


def _clear_twins(survey: Survey, frames: list[Frame]) -> list[Frame]:
    """For a foggy part that has twins, the frames of the clear one."""
    dataset = survey.dataset
    if dataset.weather != "fog" or "clear" not in dataset.parts or not any(frame.scene for frame in frames):
        return []
    with suppress(BenchError):  # the clear part's own survey names the fault
        clear = open_dataset(dataset.root, dataset.name, "clear")
        return [frame for split in survey.splits for frame in clear.frames(split)]
    return []


def _strays(dataset: Dataset, frames: list[Frame], clear: list[Frame]) -> Iterator[tuple[str, list[str]]]:
    if dataset.layout == own.LAYOUT.title:
        yield "Files without a picture in images/", own.orphans(dataset.root)
        yield "Pictures outside the layout's folders", own.outside(dataset.root)
    if clear:
        for kind, these, those in (("Foggy", frames, clear), ("Clear", clear, frames)):
            scenes = {frame.scene for frame in those}
            yield f"{kind} pictures without a twin", [frame.name for frame in these if frame.scene not in scenes]


def known_overlaps(dataset: Dataset, train: list[Frame], test: list[Frame]) -> Iterator[str]:
    """Overlaps that the published splits have. They are kept, so that scores compare with the papers'."""
    supplying = set(kitti_2015.DRIVE_OF.values())
    if drives := [frame.group for frame in train if frame.group in supplying]:
        yield (
            f"Training frames from drives that also supply KITTI stereo 2015 and KITTI semantics: {len(drives):,}. "
            f"Runs are ranked there on the frames of other drives than {', '.join(sorted(set(map(str, drives))))}."
        )
    if cloned := [frame for frame in test if frame.group in CLONED_DRIVES.values()]:
        yield (
            f"Test frames from the drives that Virtual KITTI's worlds 0001 and 0020 copy: {len(cloned):,} "
            f"({', '.join(CLONED_DRIVES.values())})."
        )
    if "vkitti" in dataset.published_as:
        for world in sorted(CLONED_DRIVES.keys() & {frame.group for frame in train}):
            yield f"Training world {world} is a copy of {CLONED_DRIVES[world]}, a test drive of the Eigen split."
        moments = {_moment(frame) for frame in train}
        if seen := sum(_moment(frame) in moments for frame in test):
            yield (
                f"Test frames that are training frames in another variation, as in the published lists: {seen:,}. "
                "Without train.txt and test.txt, a whole world is held out."
            )


def _moment(frame: Frame) -> tuple[str | None, str]:
    return frame.group, frame.name.rpartition("/")[2]
