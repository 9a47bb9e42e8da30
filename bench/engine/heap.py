"""glibc's allocator, tuned for a loop that frees and takes the same large blocks at every step."""

import ctypes
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX = -1, -3, -4  # mallopt's options
KEEPING = {TRIM_THRESHOLD: 2**31 - 1, MMAP_MAX: 0}
# The options cannot be read, and once one is set glibc stops adapting the thresholds. These are where it would end.
USUAL = {TRIM_THRESHOLD: 2**26, MMAP_THRESHOLD: 2**25, MMAP_MAX: 2**16}


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """A block in which freed memory stays with the process. Every step would else page its activations in afresh."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    _set(libc, KEEPING)
    try:
        yield
    finally:
        _set(libc, USUAL)
        libc.malloc_trim(0)


def _set(libc: ctypes.CDLL, options: Mapping[int, int]) -> None:
    for option, value in options.items():
        libc.mallopt(option, value)
