"""Faults in what a dataset's files hold, which would spoil training or a score without any error.

Every file's header is read, once in the life of the cache. Values are judged on a sample.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from bench.data.dataset import IGNORE, PHOTOS, Dataset, Field, Frame
from bench.data.fingerprint import digests, facts
from bench.data.headers import Header, headers
from bench.errors import BenchError, some

T = TypeVar("T")

ALIGNED = (*PHOTOS, "depth", "label")  # the fields that cover the same view as the image
SAMPLE = 24
STRETCH = 0.01  # the share by which two shapes may differ, beyond the rounding of their sides
FOURTEEN_BITS = 64  # the brightest that 14 bits in a file of 16 become in 8
STREET_NEAR_M = (3, 15)  # a car's camera has a tenth of its pixels within about 6 m: 2.3 if stored in cm, 23 if in mm
ANY_NEAR_M = (0.2, 150)
UNITS = "1 for metres, 0.01 for centimetres, 0.001 for millimetres, or 0.00390625 for the 1/256 m of KITTI"


class DepthRange(NamedTuple):
    """The 10th, 50th and 90th percentiles of a map's known depths, in metres."""

    near: float
    median: float
    far: float


def faults(dataset: Dataset, frames: Sequence[Frame], names: Sequence[str]) -> list[str]:
    """One sentence or two for each kind of fault in these fields, whose files must exist."""
    found: list[str] = []
    if not (names := [name for name in names if name in ALIGNED]):
        return found
    known = headers([frame.fields[name] for name in dict.fromkeys(["image", *names]) for frame in frames])
    for name in names:
        fields = [frame.fields[name] for frame in frames]
        if unreadable := _unreadable(dataset, [field for field in fields if field in known and not known[field]]):
            return [unreadable]
        if name != "image" and not dataset.stretch_maps:
            found += _other_shapes(dataset, frames, name, known)
        if name in PHOTOS:
            found += _too_few_bits(
                dataset, [field for field in fields if (one := known.get(field)) and one.sixteen_bits]
            )
        else:
            found += _empty(dataset, fields, name)
        if name == "depth" and dataset.depth_unit_assumed:
            found += _other_unit(fields)
    return found


def sample(items: Sequence[T]) -> list[T]:
    """At most SAMPLE of them, evenly spaced."""
    count = min(len(items), SAMPLE)
    return [items[number * len(items) // count] for number in range(count)]


def file_names(dataset: Dataset, fields: Sequence[Field]) -> str:
    return some([str(field.files[0]).removeprefix(f"{dataset.root}{os.sep}") for field in fields], 3)


def _unreadable(dataset: Dataset, suspects: Sequence[Field]) -> str | None:
    """The reader has the last word, since a plugin's may know a format that has no header here."""
    try:
        for field in suspects[:1]:
            field.read()
    except BenchError as error:
        others = f" Nor can {len(suspects) - 1:,} more be read: {file_names(dataset, suspects[1:])}."
        return f"{error}{others if suspects[1:] else ''}"
    return None


def _same_shape(one: Sequence[int], other: Sequence[int]) -> bool:
    """Whether two heights and widths differ only in scale."""
    rounding = 1 / min(one[:2]) + 1 / min(other[:2])
    return bool(abs(np.log(one[0] / one[1] * other[1] / other[0])) <= STRETCH + min(rounding / 2, 0.1))


def _other_shapes(
    dataset: Dataset, frames: Sequence[Frame], name: str, known: dict[Field, Header | None]
) -> Iterator[str]:
    """Where two headers disagree, one frame of that kind is decoded, since its reader may crop or turn it."""
    kinds = defaultdict(list)
    for frame in frames:
        kinds[known.get(frame.fields["image"]), known.get(frame.fields[name])].append(frame)
    wrong: list[Field] = []
    example = ""
    for (photo, other), alike in kinds.items():
        if not photo or not other or _same_shape(photo, other):
            continue
        shapes = [alike[0].fields[field].read().shape for field in (name, "image")]
        if not _same_shape(*shapes):
            wrong += [frame.fields[name] for frame in alike]
            sizes = [f"{shape[1]} x {shape[0]}" for shape in shapes]
            example = example or " against ".join(sizes) + (", as its EXIF tag turns it" if photo.turned else "")
    if wrong:
        yield (
            f"{len(wrong):,} of another shape than their photo for '{name}': {file_names(dataset, wrong)} "
            f"(the first is {example}). Turn or crop them as the photos are; only the scale may differ."
        )


def _too_few_bits(dataset: Dataset, photos: Sequence[Field]) -> Iterator[str]:
    """One dark photo among bright ones is just dark."""
    if photos and all(photo.read().max() <= FOURTEEN_BITS for photo in sample(photos)):
        yield (
            f"{len(photos):,} photos of 16 bits use at most a quarter of that range, as a camera of 10, 12 or 14 bits "
            f"does, and would be nearly black: {file_names(dataset, photos)}. Multiply their values so that white is "
            "65535 (by 16 for 12 bits), or save them with 8 bits."
        )


def _empty(dataset: Dataset, maps: Sequence[Field], name: str) -> Iterator[str]:
    unknown = IGNORE if name == "label" else 0

    def is_empty(field: Field) -> bool:
        return bool((field.read() == unknown).all())

    if maps and all(map(is_empty, sample(maps))) and all(map(is_empty, maps)):
        yield (
            f"Every pixel is {unknown}, which means unknown, in all {len(maps):,} maps for '{name}': "
            f"{file_names(dataset, maps)}. Export them again."
        )


def depth_ranges(maps: Sequence[Field]) -> dict[Field, DepthRange]:
    """Those of the maps that have a known pixel."""

    def find(field: Field) -> str:
        depth = field.read()
        return json.dumps(np.percentile(depth[depth > 0], [10, 50, 90]).tolist() if depth.any() else [])

    keys = digests(maps)
    known = facts("depth ranges", dict(zip(keys, maps, strict=True)), find)
    ranges = {field: json.loads(known[key]) for field, key in zip(maps, keys, strict=True)}
    return {field: DepthRange(*values) for field, values in ranges.items() if values}


def unlikely(field: Field, depths: DepthRange) -> bool:
    """Whether a map is likelier to be in another unit. Integers have many usual units, and floats have one."""
    integers, perspective = field.files[0].suffix.lower() != ".npy", depths.far > 2 * depths.near
    low, high = STREET_NEAR_M if integers and perspective else ANY_NEAR_M
    return not low <= depths.near <= high or depths.far <= 1


def _other_unit(maps: Sequence[Field]) -> Iterator[str]:
    ranges = depth_ranges(sample(maps))
    odd = [depths for field, depths in ranges.items() if unlikely(field, depths)]
    if 3 * len(odd) > len(ranges):
        near, median, far = np.median(odd, axis=0)
        yield (
            f"Its depth may be in another unit: most pixels lie from {near:.3g} to {far:.3g} m, with a median of "
            f"{median:.3g} m, which is unlike a street. PNG files are read in 1/256 m, and .npy files in metres. "
            f'Give the metres of one stored unit as "depth_scale" in camera.json: {UNITS}.'
        )
