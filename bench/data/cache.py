"""A field of many frames, decoded and resized once, as one memory-mapped array."""

import math
import os
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock

from bench.console import track
from bench.data.dataset import Frame
from bench.data.fingerprint import fingerprint
from bench.data.resize import resize_map, resize_photo
from bench.data.video import read_frame
from bench.errors import BenchError
from bench.files import atomic, cache_folder

VERSION = 1  # raise it when a reader or the resizing gives other values for the same files
PHOTOS = ("image", "right", "pair")
SCALARS = ("stereo",)
CHUNK = 256  # frames decoded ahead of the writer


@dataclass
class CachedField:
    frames: Sequence[Frame]
    field: str
    size: tuple[int, int]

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
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @cached_property
    def path(self) -> Path:
        key = f"{self.field}-{fingerprint(self.frames, self.field)}-{self.size[0]}x{self.size[1]}-v{VERSION}"
        return cache_folder("arrays") / key / "values"

    @property
    def ready(self) -> bool:
        return self.path.exists() and self.path.stat().st_size == self.nbytes

    def open(self) -> np.ndarray:
        """N x H x W x C, or N for a scalar field. Built on first use, by one process while the others wait."""
        if not self.ready:
            self.path.parent.mkdir(exist_ok=True)
            with FileLock(self.path.with_name("lock")):
                if not self.ready:
                    self._build()
        return np.memmap(self.path, self.dtype, "r", shape=self.shape)

    def _decode(self, frame: Frame) -> bytes:
        values = frame.fields[self.field].read()
        if self.field not in SCALARS:
            values = (resize_photo if self.field in PHOTOS else resize_map)(values, self.size)
        return values.astype(self.dtype).tobytes()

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
            chunks = (pool.map(self._decode, self.frames[start : start + CHUNK]) for start in range(0, count, CHUNK))
            file.writelines(track((frame for chunk in chunks for frame in chunk), f"Caching {self.field}", count))
