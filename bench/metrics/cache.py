"""Arrays that are slow to compute, kept in the cache folder."""

import zlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from safetensors.numpy import load, save

from bench.support.files import atomic, cache_folder, digest

CHECKSUM_BYTES = 4


def remembered(kind: str, key: object, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """What `compute` gave for this key. An entry starts with its checksum, so a damaged one is made again."""
    path = cache_folder(kind) / digest(key)
    with suppress(FileNotFoundError):
        stored = path.read_bytes()
        if (body := stored[CHECKSUM_BYTES:]) and stored.startswith(_checksum(body)):
            return load(body)
    arrays = {name: np.ascontiguousarray(array) for name, array in compute().items()}
    body = save(arrays)
    with atomic(path) as partial:
        partial.write_bytes(_checksum(body) + body)
    return arrays


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(CHECKSUM_BYTES)
