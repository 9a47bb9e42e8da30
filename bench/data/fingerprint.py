"""Hashes of what a dataset holds, equal wherever it lies. File hashes are remembered in the cache."""

import hashlib
import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from bench.data.dataset import PHOTOS, Field, Frame
from bench.data.video import read_frame
from bench.errors import BenchError
from bench.support.console import progress_bar
from bench.support.files import cache_folder, digest, file_digest

BATCH = 500  # files a query, and files hashed between two saves
SETTLED_NS = 2 * 10**9  # a younger file could change again within one tick of a coarse file system's clock


def fingerprint(frames: Sequence[Frame], field: str) -> str:
    """One hash of the field's file contents and options, in the frames' order."""
    return digest(field_digests(frames, field))


def value_fingerprint(frames: Sequence[Frame], field: str, contents: str | None = None) -> str:
    """The fingerprint, or the given one, with the weights of a run that estimates the field."""
    contents = contents or fingerprint(frames, field)
    weights = frames[0].fields[field].weights if frames else ""
    return digest([contents, weights]) if weights else contents


def field_digests(frames: Sequence[Frame], field: str) -> list[str]:
    """A hash of the field's file contents and options for each frame."""
    return digests([frame.fields[field] for frame in frames])


def digests(fields: Sequence[Field]) -> list[str]:
    """A hash of each field's file contents and options."""
    hashes = _file_hashes(list(dict.fromkeys(str(file) for one in fields for file in one.files)))
    spelt = cache(json.dumps)
    return [
        hashlib.sha256("".join([*(hashes[str(file)] for file in one.files), spelt(one.options)]).encode()).hexdigest()
        for one in fields
    ]


def photo_digests(frames: Sequence[Frame]) -> set[str]:
    """The hash of every photo that the frames hold: their images, right views and pairs."""
    return {one for field in PHOTOS for one in field_digests([f for f in frames if field in f.fields], field)}


def facts(kind: str, fields: Mapping[str, Field], find: Callable[[Field], str]) -> dict[str, str]:
    """What `find` says of each field, remembered under the field's digest, which is its key."""
    rows = _recall("facts", [f"{kind} {key}" for key in fields])
    known = {name.removeprefix(f"{kind} "): value for name, value in rows}
    if not (missing := [key for key in fields if key not in known]):
        return known
    from_video = any(fields[key].reader is read_frame for key in missing)  # each thread would decode the whole of it
    with ThreadPoolExecutor(1 if from_video else None) as pool, progress_bar() as bar:
        task = bar.add_task(f"Reading pictures' {kind}", total=len(missing), detail="")
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            known.update(zip(batch, pool.map(find, map(fields.__getitem__, batch)), strict=True))
            with _memory() as memory:
                memory.executemany(
                    "INSERT OR REPLACE INTO facts VALUES (?, ?)", [(f"{kind} {key}", known[key]) for key in batch]
                )
            bar.advance(task, len(batch))
    return known


def _file_hashes(paths: list[str]) -> dict[str, str]:
    started, here = time.time_ns(), os.getcwd()
    keys = {path: os.fsencode(path if os.path.isabs(path) else os.path.join(here, path)) for path in paths}
    remembered = {key: (stamp, value) for key, stamp, value in _recall("files", list(keys.values()))}
    hashes: dict[str, str] = {}
    stamps: dict[str, str | None] = {}
    for path, key in keys.items():
        try:
            status = os.stat(key)
        except FileNotFoundError as error:
            raise BenchError(f"{path} does not exist. `bench data check` lists what is missing.") from error
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        if (row := remembered.get(key)) and row[0] == stamp:
            hashes[path] = row[1]
        else:
            stamps[path] = stamp if started - status.st_ctime_ns > SETTLED_NS else None
    for batch in _hash_batches(list(stamps)):
        hashes |= batch
        rows = [(keys[path], stamps[path], value) for path, value in batch.items() if stamps[path]]
        with _memory() as memory:
            memory.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", rows)
    return hashes


def _hash_batches(paths: list[str]) -> Iterator[dict[str, str]]:
    if not paths:
        return
    with ThreadPoolExecutor() as pool, progress_bar() as bar:
        task = bar.add_task("Hashing files", total=len(paths), detail="")
        for start in range(0, len(paths), BATCH):
            batch = paths[start : start + BATCH]
            yield dict(zip(batch, pool.map(file_digest, map(Path, batch)), strict=True))
            bar.advance(task, len(batch))


def _recall(table: str, keys: Sequence[str | bytes]) -> list[Any]:
    """The table's rows that have these keys."""
    column, rows = {"files": "path", "facts": "key"}[table], list[Any]()
    with _memory() as memory:
        for start in range(0, len(keys), BATCH):
            batch = keys[start : start + BATCH]
            rows += memory.execute(f"SELECT * FROM {table} WHERE {column} IN ({','.join('?' * len(batch))})", batch)
    return rows


@contextmanager
def _memory() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / "hashes.sqlite"
    try:
        if not path.exists():
            path.touch()  # SQLite would make it 0644, whatever the umask allows
        with closing(sqlite3.connect(path, timeout=60)) as memory, memory:
            memory.execute("CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp, sha256) WITHOUT ROWID")
            memory.execute("CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID")
            yield memory
    except sqlite3.DatabaseError as error:
        remedy = "Delete it, or set BENCH_CACHE to a disk with file locks."
        raise BenchError(f"{path} cannot be used ({error}). {remedy}") from error
