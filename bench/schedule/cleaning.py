"""What in a store and in the cache can go, and removing it without touching what is being worked on."""

import shutil
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from bench.files import cache_folder
from bench.schedule import queue
from bench.schema.records import StageConfig
from bench.store import Store

ABANDONED_SECONDS = 3600  # a partial file that no lock guards may still have a writer until then


@dataclass(frozen=True)
class Item:
    kind: str
    path: Path
    lock: Path | None = None
    """Held by whoever writes there."""

    def size(self) -> int:
        return sum(path.lstat().st_size for path in [self.path, *self.path.rglob("*")] if path.is_file())

    def remove(self) -> bool:
        try:
            with FileLock(self.lock, timeout=0) if self.lock else nullcontext():
                if not self.path.is_dir() or self.path.is_symlink():
                    self.path.unlink(missing_ok=True)
                    return True
                (self.path / "run.json").unlink(missing_ok=True)  # half a stage must not pass for a finished one
                shutil.rmtree(self.path, ignore_errors=True)  # NFS keeps the folder while its lock is open
        except Timeout:
            return False
        with suppress(OSError):
            self.path.rmdir()
        return not self.path.exists()


def survey(store: Store, checkpoints: bool, unused: bool) -> tuple[list[Item], bool]:
    """What would go, and whether work is under way. That work may yet read any cached array or finished stage."""
    jobs, folders = queue.submitted(store), store.stages()
    idle = [folder for folder in folders if folder.status() != "running" and folder.id not in jobs]
    busy = bool(jobs) or len(idle) < len(folders)
    needed = {stage for entry in store.entries() for stage in entry.stages}
    for folder in folders:
        if folder.id in needed or (folder.checkpoint.exists() and not folder.done and not checkpoints):
            needed |= set(_lineage(folder.config()))

    items = []
    for folder in idle:
        lock = folder.path / "lock"
        if unused and not busy and folder.id not in needed:
            items.append(Item("unused stage", folder.path, lock))
            if (scores := store.root / "scores" / folder.id).exists():
                items.append(Item("its scores", scores))
        else:
            items += [Item("partial file", path, lock) for path in folder.path.glob(".partial-*")]
            if checkpoints and folder.checkpoint.exists():
                items.append(Item("checkpoint", folder.checkpoint, lock))
    loose = [folder for folder in store.root.glob("*") if folder.name in ("entries", "scores", "tables", "report")]
    for path in (path for folder in [*loose, cache_folder()] for path in folder.rglob(".partial-*")):
        if time.time() - path.lstat().st_mtime > ABANDONED_SECONDS:
            items.append(Item("partial file", path))
    if not busy:
        items += [Item("job's input", path) for path in store.root.glob("slurm/*/*.pkl")]
        items += [Item("cached array", path, path.with_name("lock")) for path in cache_folder().glob("arrays/*/values")]
    return sorted(items, key=lambda item: (item.kind, item.path)), busy


def _lineage(config: StageConfig) -> Iterator[str]:
    yield config.id
    if config.depth and config.depth.kind == "run":
        yield config.depth.spec
    for given in config.inputs.values():
        yield from _lineage(given.stage)
