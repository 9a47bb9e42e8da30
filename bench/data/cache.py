"""A field of many frames, decoded and resized once, in one file of rows.

Each row ends in a checksum, which is checked when the row is first read, so opening costs nothing at any size. Rows
are read and not mapped, since every mapped page that training touched would count as the process's memory.
"""

import math
import os
import shutil
import weakref
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock

from bench.console import notice, track
from bench.data.dataset import PHOTOS, Frame
from bench.data.fingerprint import fingerprint
from bench.data.resize import resize_map, resize_photo
from bench.data.video import read_frame
from bench.errors import BenchError
from bench.files import atomic, cache_folder

VERSION = 2  # raise it when a reader or the resizing gives other values for the same files
SCALARS = ("stereo",)
CHUNK = 256  # frames decoded ahead of the writer
CHECKSUM_BYTES = 4

Prepare = Callable[[Sequence[Frame]], None]
"""Makes these frames readable, just before they are decoded."""


def _checksum(values: bytes | memoryview, index: int) -> bytes:
    return zlib.crc32(values, index + 1).to_bytes(CHECKSUM_BYTES)


@dataclass
class CachedField:
    frames: Sequence[Frame]
    field: str
    size: tuple[int, int]
    contents: str | None = None
    """The field's fingerprint, if it was taken a moment ago."""

    @property
    def shape(self) -> tuple[int, ...]:
        if self.field in SCALARS:
            return (len(self.frames),)
        return (len(self.frames), *self.size, 3 if self.field in PHOTOS else 1)

    @property
    def dtype(self) -> np.dtype:
        if self.field in (*PHOTOS, "label"):
            return np.dtype(np.uint8)
        return np.dtype(np.float32 if self.field in SCALARS else np.float16)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize + CHECKSUM_BYTES

    @property
    def nbytes(self) -> int:
        return len(self.frames) * self.row_bytes

    @cached_property
    def path(self) -> Path:
        contents = self.contents or fingerprint(self.frames, self.field)
        key = f"{self.field}-{contents}-{self.size[0]}x{self.size[1]}-v{VERSION}"
        return cache_folder("arrays") / key / "values"

    @property
    def ready(self) -> bool:
        return self.path.exists() and self.path.stat().st_size == self.nbytes

    def open(self, prepare: Prepare | None = None) -> "Rows":
        """N x H x W x C, or N for a scalar field. Built on first use, by one process while the others wait."""
        if not self.ready:
            self.path.parent.mkdir(exist_ok=True)
            with FileLock(self.path.with_name("lock")):
                if not self.ready:
                    if prepare:
                        prepare(self.frames)
                    self._build()
        return Rows(self, prepare)

    def decode(self, index: int) -> bytes:
        """A frame's row, from its own files."""
        values = self.frames[index].fields[self.field].read()
        if self.field not in SCALARS:
            values = (resize_photo if self.field in PHOTOS else resize_map)(values, self.size)
        row = values.astype(self.dtype).tobytes()
        return row + _checksum(row, index)

    def _build(self) -> None:
        for abandoned in self.path.parent.glob(".partial-*"):
            abandoned.unlink()
        if (free := shutil.disk_usage(self.path.parent).free) < self.nbytes:
            raise BenchError(
                f"Caching '{self.field}' takes {self.nbytes / 1e9:.1f} GB, and {cache_folder()} has {free / 1e9:.1f} "
                "GB free. Make room, or set BENCH_CACHE to a larger disk."
            )
        count = len(self.frames)
        from_video = any(frame.fields[self.field].reader is read_frame for frame in self.frames)
        workers = 1 if from_video else os.cpu_count()  # every thread would decode the whole of a video
        with atomic(self.path) as partial, partial.open("wb") as file, ThreadPoolExecutor(workers) as pool:
            chunks = (pool.map(self.decode, range(count)[start : start + CHUNK]) for start in range(0, count, CHUNK))
            file.writelines(track((frame for chunk in chunks for frame in chunk), f"Caching {self.field}", count))


class Rows:
    """An open cache, indexed by frame like an array. A damaged row is decoded again and written back."""

    def __init__(self, field: CachedField, prepare: Prepare | None) -> None:
        self.field, self.prepare, self.shape = field, prepare, field.shape
        self.checked = np.zeros(len(self), bool)
        self.mended = False
        self.file = field.path.open("rb", buffering=0)
        weakref.finalize(self, self.file.close)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: int | slice) -> np.ndarray:
        chosen = range(len(self))[key]
        return np.stack([self._row(index) for index in chosen]) if isinstance(chosen, range) else self._row(chosen)

    def _row(self, index: int) -> np.ndarray:
        row = np.empty(self.field.row_bytes, np.uint8)
        values, checksum = row[:-CHECKSUM_BYTES], row[-CHECKSUM_BYTES:]
        self.file.seek(index * len(row))
        whole = self.file.readinto(row.data) == len(row)
        self.checked[index] = whole and (self.checked[index] or _checksum(values.data, index) == checksum.tobytes())
        if not self.checked[index]:
            row[:] = np.frombuffer(self._mend(index), np.uint8)
        return values.view(self.field.dtype).reshape(self.shape[1:])

    def _mend(self, index: int) -> bytes:
        if not self.mended:
            notice(f"{self.field.path} is damaged. Decoding the damaged frames again.")
        self.mended = True
        if self.prepare:
            self.prepare([self.field.frames[index]])
        row = self.field.decode(index)
        # No lock, as every process would write the same bytes. The cache may have been deleted meanwhile.
        with suppress(OSError), self.field.path.open("rb+") as file:
            file.seek(index * len(row))
            file.write(row)
        return row
