"""What the files of pictures and maps say before their pixels, remembered for each file's contents."""

import json
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from bench.data.dataset import Field
from bench.data.fingerprint import digests, facts
from bench.data.images import PHOTO_FORMATS, SUFFIXES, opened
from bench.errors import BenchError

ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations


class Header(NamedTuple):
    height: int
    width: int
    """Both of the upright picture."""
    sixteen_bits: bool = False
    turned: bool = False
    """Whether EXIF turns or mirrors it."""


def headers(fields: Sequence[Field]) -> dict[Field, Header | None]:
    """The header of each field whose first file is a picture or an array, or None if that cannot be read."""
    stored = [field for field in fields if field.files and field.files[0].name.lower().endswith((*SUFFIXES, ".npy"))]
    keys = digests(stored)
    known = facts("headers", dict(zip(keys, stored, strict=True)), lambda field: json.dumps(_read(field)))
    return {field: _parse(known[key]) for field, key in zip(stored, keys, strict=True)}


@cache
def _parse(text: str) -> Header | None:
    values = json.loads(text)
    return Header(*values) if values else None


def _read(field: Field) -> Header | None:
    path = field.files[0]
    try:
        if path.suffix.lower() == ".npy":
            height, width = np.atleast_2d(np.lib.format.open_memmap(path, mode="r").squeeze()).shape
            return Header(height, width)
        with opened(path, PHOTO_FORMATS) as image:
            # The base class's method, since that of PNG decodes the pixels to look for a tag behind them.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            swapped = orientation in ON_ITS_SIDE and image.format != "TIFF"  # whose size is already upright
            width, height = image.size[::-1] if swapped else image.size
            # Colour of 16 bits has the mode RGB, and shows only in the decoder's arguments, as `RGB;16B`.
            sixteen_bits = image.mode.startswith("I") or any(";16" in str(tile.args) for tile in image.tile)
            return Header(height, width, sixteen_bits, orientation in range(2, 9))
    except (BenchError, OSError, ValueError):
        return None
