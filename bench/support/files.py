"""The results and cache folders, hashes, and writes that never leave half a file under its final name."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

PARTIAL = r"\.partial-[0-9a-f]{8}(\.[^.]+)?"
"""The names that `atomic` writes under, as a regular expression."""


def results_folder(given: str | Path | None = None) -> Path:
    """The store's folder: the given one, or else BENCH_RESULTS, or else ./results."""
    return Path(given or os.environ.get("BENCH_RESULTS") or "results").expanduser()


def cache_folder(*parts: str) -> Path:
    """A folder in the cache, created if need be. Anything in it can be deleted at any time."""
    folder = Path(os.environ.get("BENCH_CACHE") or user_cache_path("bench")).expanduser().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(value: object) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same suffix to write to; it replaces `path` only if the block succeeds.

    The file gets the permissions of any new file in its folder, even from a writer that makes private ones.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        partial.touch()
        mode = partial.stat().st_mode
        yield partial
        if partial.stat().st_mode != mode:  # some file systems refuse every chmod
            partial.chmod(mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")
