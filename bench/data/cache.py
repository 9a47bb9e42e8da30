"""A field of many frames, decoded and resized once, in one file of rows.

The file is sparse: only the rows that someone wants are filled, and a last byte for each row says whether it is. Each
row ends in a checksum, which is checked when the row is first read, so opening costs nothing at any size. Rows are
read and not mapped, since every mapped page that training touched would count as the process's memory.
"""

import math
import os
import shutil
import threading
import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bench.data.dataset import PHOTOS, Frame
from bench.data.fingerprint import value_fingerprint
from bench.data.resize import resize_map, resize_photo
from bench.data.video import read_frame
from bench.errors import BenchError
from bench.support.console import notice, track
from bench.support.files import atomic, cache_folder
from bench.support.locks import locked

VERSION = 3  # raise it when a reader or the resizing gives other values for the same files
SCALARS = ("stereo", "focal")
CHUNK = 256  # frames decoded ahead of the writer
CHECKSUM_BYTES = 4
FILLED = b"\1"

Prepare = Callable[[Sequence[Frame]], None]
"""Makes these frames readable, just before they are decoded."""


def is_ids(field: str) -> bool:
    """Whether a field holds whole numbers from 0 to 255, which are never blended. 0 stands for none."""
    return field.endswith("_ids")


def _checksum(values: bytes | memoryview, index: int) -> bytes:
    return zlib.crc32(values, index + 1).to_bytes(CHECKSUM_BYTES)


@dataclass
class CachedField:
    frames: Sequence[Frame]
    field: str
    size: tuple[int, int]
    contents: str | None = None
    """The field's fingerprint, if it was taken a moment ago."""
    only: np.ndarray | None = None
    """The numbers of the frames that will be read, if not all will."""

    @property
    def shape(self) -> tuple[int, ...]:
        if self.field in SCALARS:
            return (len(self.frames),)
        return (len(self.frames), *self.size, 3 if self.field in PHOTOS else 1)

    @property
    def dtype(self) -> np.dtype:
        if self.field in (*PHOTOS, "label") or is_ids(self.field):
            return np.dtype(np.uint8)
        return np.dtype(np.float32 if self.field in SCALARS else np.float16)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize + CHECKSUM_BYTES

    @property
    def wanted(self) -> np.ndarray:
        return np.arange(len(self.frames)) if self.only is None else self.only

    @property
    def nbytes(self) -> int:
        """The disk space of the wanted rows."""
        return len(self.wanted) * self.row_bytes

    @cached_property
    def path(self) -> Path:
        contents = value_fingerprint(self.frames, self.field, self.contents)
        key = f"{self.field}-{contents}-{self.size[0]}x{self.size[1]}-v{VERSION}"
        return cache_folder("arrays") / key / "values"

    @property
    def missing(self) -> list[int]:
        """The wanted rows that are not filled, in rising order."""
        marks = self._marks()
        return np.setdiff1d(self.wanted, [] if marks is None else np.flatnonzero(marks)).tolist()

    @property
    def ready(self) -> bool:
        return self._marks() is not None and not self.missing

    def open(self, prepare: Prepare | None = None) -> "Rows":
        """N x H x W x C, or N for a scalar field. Missing rows are filled, by one process while the others wait."""
        if not self.ready:
            self.path.parent.mkdir(exist_ok=True)
            with locked(self.path.with_name("lock")):
                self._fill(prepare)
        return Rows(self, prepare)

    def decode(self, index: int) -> bytes:
        """A frame's row, from its own files."""
        values = self.frames[index].fields[self.field].read()
        if self.field not in SCALARS:
            values = (resize_photo if self.field in PHOTOS else resize_map)(values, self.size)
        row = values.astype(self.dtype).tobytes()
        return row + _checksum(row, index)

    @property
    def _marks_offset(self) -> int:
        return len(self.frames) * self.row_bytes

    def _marks(self) -> np.ndarray | None:
        """Whether each row is filled; None if the file is absent or has another length."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            if file.seek(0, os.SEEK_END) == self._marks_offset + len(self.frames):
                file.seek(self._marks_offset)
                return np.frombuffer(file.read(), np.uint8)
        return None

    def _fill(self, prepare: Prepare | None) -> None:
        import loky

        for abandoned in self.path.parent.glob(".partial-*"):
            abandoned.unlink()
        require_space([self])
        missing = self.missing
        frames = [self.frames[index] for index in missing]
        if prepare and frames:
            prepare(frames)
        if self._marks() is None:  # a new file, since others may be reading the old one
            with atomic(self.path) as partial, partial.open("wb") as file:
                file.truncate(self._marks_offset + len(self.frames))
        from_video = any(frame.fields[self.field].reader is read_frame for frame in frames)
        workers = 1 if from_video else loky.cpu_count()  # every thread would decode the whole of a video
        with self.path.open("rb+") as file, ThreadPoolExecutor(workers) as pool:
            chunks = (pool.map(self.decode, missing[start : start + CHUNK]) for start in range(0, len(missing), CHUNK))
            rows = track((row for chunk in chunks for row in chunk), f"Caching {self.field}", len(missing))
            for index, row in zip(missing, rows, strict=True):
                file.seek(index * self.row_bytes)
                file.write(row)
                file.seek(self._marks_offset + index)
                file.write(FILLED)


def merged(fields: Iterable[CachedField]) -> list[CachedField]:
    """One field for each file, which wants every row that any of its users does."""
    by_path: dict[Path, CachedField] = {}
    for field in fields:
        if earlier := by_path.get(field.path):
            by_path[field.path] = replace(earlier, only=np.union1d(earlier.wanted, field.wanted))
        else:
            by_path[field.path] = field
    return list(by_path.values())


def missing_bytes(fields: Iterable[CachedField]) -> int:
    """The disk space that filling these fields will take. A row that several want counts once."""
    return sum(len(field.missing) * field.row_bytes for field in merged(fields))


def require_space(fields: Sequence[CachedField]) -> None:
    needed, free = missing_bytes(fields), shutil.disk_usage(cache_folder("arrays")).free
    if free < needed:
        names = ", ".join(dict.fromkeys(f"'{field.field}'" for field in fields if field.missing))
        raise BenchError(
            f"Caching {names} takes {needed / 1e9:.1f} GB, and {cache_folder()} has {free / 1e9:.1f} GB free. "
            "Make room, or set BENCH_CACHE to a larger disk."
        )


class Rows:
    """An open cache, indexed by frame like an array. A damaged row is decoded again and written back.

    A row that was not among the wanted ones is decoded when it is asked for.
    """

    def __init__(self, field: CachedField, prepare: Prepare | None) -> None:
        self.field, self.prepare, self.shape = field, prepare, field.shape
        self.checked: dict[int, bytes] = {}
        self.mended = False
        self.file = field.path.open("rb", buffering=0)
        self.position_lock = threading.Lock()
        weakref.finalize(self, self.file.close)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: int | slice) -> np.ndarray:
        chosen = range(len(self))[key]
        return np.stack([self._row(index) for index in chosen]) if isinstance(chosen, range) else self._row(chosen)

    def stored(self, index: int) -> np.ndarray | None:
        """The row, if the file holds it intact. It decodes nothing, so any thread may call it."""
        row = np.empty(self.field.row_bytes, np.uint8)
        with self.position_lock:
            self.file.seek(index * len(row))
            whole = self.file.readinto(row.data) == len(row)
        values, checksum = row[:-CHECKSUM_BYTES], row[-CHECKSUM_BYTES:].tobytes()
        if not whole or checksum != (self.checked.get(index) or _checksum(values.data, index)):
            return None
        self.checked[index] = checksum
        return self._values(row)

    def _values(self, row: np.ndarray) -> np.ndarray:
        return row[:-CHECKSUM_BYTES].view(self.field.dtype).reshape(self.shape[1:])

    def _row(self, index: int) -> np.ndarray:
        if (values := self.stored(index)) is not None:
            return values
        if self.prepare:
            self.prepare([self.field.frames[index]])
        row = self.field.decode(index)
        if index in self.field.wanted:
            self._mend(index, row)
        return self._values(np.frombuffer(row, np.uint8).copy())

    def _mend(self, index: int, row: bytes) -> None:
        if not self.mended:
            notice(f"{self.field.path} is damaged. Decoding the damaged frames again.")
        self.mended = True
        # No lock, as every process would write the same bytes. The cache may have been deleted meanwhile.
        with suppress(OSError), self.field.path.open("rb+") as file:
            file.seek(index * len(row))
            file.write(row)
