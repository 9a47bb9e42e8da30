"""Tell which pictures of a folder are consecutive frames of a video: they are numbered, and neighbours look alike."""

import re
import zlib
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image

from bench.data.dataset import Field
from bench.data.fingerprint import digests, facts
from bench.data.images import read_photo
from bench.errors import BenchError

DIGITS = re.compile(r"\d+")
FEWEST_FRAMES = 4
SAMPLED_PAIRS = 5  # of each numbered series
THUMBNAIL, BACKGROUND = (32, 16), (8, 4)
ALIKE = 0.5  # unrelated street scenes correlate by up to about 0.3, and a dashcam's frames a second apart by 0.8


def find_clips(pictures: Mapping[str, Path]) -> dict[str, list[str]]:
    """Each clip's pictures in the order of time, under a name such as `day/frame_#`. The keys have no file type."""
    series = _numbered_series(pictures)
    pairs = {
        name: [Field(_correlation, (pictures[first], pictures[second])) for first, second in _sampled_pairs(keys)]
        for name, keys in series.items()
    }
    readable = [pair for some in pairs.values() for pair in some if all(file.is_file() for file in pair.files)]
    keys = dict(zip(readable, digests(readable), strict=True))
    known = facts("likeness", {key: pair for pair, key in keys.items()}, lambda pair: str(pair.read()))
    alike = {pair for pair, key in keys.items() if float(known[key]) > ALIKE}
    return {name: series[name] for name, some in pairs.items() if 2 * len(alike.intersection(some)) > len(some)}


def _numbered_series(pictures: Mapping[str, Path]) -> dict[str, list[str]]:
    """The pictures of one folder whose names differ only in their numbers."""
    series = defaultdict(list)
    for key in pictures:
        folder, slash, name = key.rpartition("/")
        series[folder + slash + DIGITS.sub("#", name)].append(key)
    return {name: sorted(keys, key=_numbers) for name, keys in series.items() if len(keys) >= FEWEST_FRAMES}


def _numbers(key: str) -> list[int]:
    return [int(number) for number in DIGITS.findall(key)]


def _sampled_pairs(keys: list[str]) -> list[tuple[str, str]]:
    """Neighbours chosen by their numbers, so that adding files or renaming a folder seldom changes the sample."""

    def rank(pair: tuple[str, str]) -> int:
        return zlib.crc32(" ".join(DIGITS.findall(pair[0].rpartition("/")[2])).encode())

    return sorted(pairwise(keys), key=rank)[:SAMPLED_PAIRS]


def _correlation(first: Path, second: Path) -> np.ndarray:
    try:
        return np.asarray(_detail(first) @ _detail(second))
    except BenchError:  # the checks name a broken picture
        return np.zeros(())


def _detail(path: Path) -> np.ndarray:
    """A thumbnail of length 1, without the bright sky above a dark road that all street scenes share."""
    thumbnail = Image.fromarray(read_photo(path)).convert("F").resize(THUMBNAIL, Image.Resampling.BOX)
    background = thumbnail.resize(BACKGROUND, Image.Resampling.BOX).resize(THUMBNAIL, Image.Resampling.BILINEAR)
    detail = (np.asarray(thumbnail) - np.asarray(background)).ravel()
    return detail / max(float(np.linalg.norm(detail)), 1)
