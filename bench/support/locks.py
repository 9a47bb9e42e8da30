"""Locks on files. The system frees the lock of a process that dies."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from bench.errors import BenchError


class Held(BenchError):
    """Another process has the lock."""


@contextmanager
def locked(path: Path, wait: bool = True) -> Iterator[None]:
    """Hold the lock, once it is free. Without `wait`, raise `Held` if it is not."""
    with ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path, timeout=-1 if wait else 0))
        except Timeout as error:
            raise Held(f"Another process holds {path}. Try again when it has ended.") from error
        except OSError as error:
            raise BenchError(
                f"{path} cannot be locked: {error.strerror or error}. The results folder (--results) and the cache "
                "(BENCH_CACHE) must be writable, and on a file system that supports flock."
            ) from error
        yield


def is_held(path: Path) -> bool:
    """Whether a process holds the lock. Asking needs no right to write."""
    if not path.exists():
        return False
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            return _held_against_readers(path)
        return False  # where nobody can lock, nobody has


def _held_against_readers(path: Path) -> bool:
    """filelock opens its file for writing, but a shared flock can be had on one that is open for reading."""
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
