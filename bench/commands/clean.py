"""`bench clean`: freeing space in a store and in the cache, without touching what is being worked on."""

import re
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import click

from bench.planning.lineage import behind
from bench.schedule import queue
from bench.store import ID, StageFolder, Store
from bench.support.console import notice
from bench.support.files import PARTIAL, cache_folder
from bench.support.locks import Held, locked

ABANDONED_SECONDS = 3600  # a partial file that no lock guards may still have a writer until then

# The cache and the store may be folders that hold other things, so a file is ours only by both its place and its name.
ARRAY = rf"\w+-{ID}-\d+x\d+-v\d+"
STORE_PLACES = [(), ("entries|started|tables|figures|report",), ("scores", ID, ID), ("stress", ID)]
CACHE_PLACES = [
    ("downloads|weights|features|lidar|estimates",),
    ("arrays", ARRAY),
    ("annotations", ID),
    ("depth", rf"(\w+-)?{ID}(-as)?(-v\d+)?"),
]
UNPACKING = ".unpacking-"
"""How the name of the folder starts in which a pack is checked."""
JOB_INPUTS = ("slurm", f"(scores-)?{ID}", r"\d+_(submitted|\d+_result)\.pkl")


@dataclass(frozen=True)
class Item:
    """A file or folder that can go."""

    kind: str
    path: Path
    lock: Path | None = None
    """Held by whoever writes there."""

    def size(self) -> int:
        return sum(_disk_bytes(path) for path in [self.path, *self.path.rglob("*")] if path.is_file())

    def remove(self) -> bool:
        """Remove it unless its lock is held, and return whether it is gone."""
        try:
            with locked(self.lock, wait=False) if self.lock else nullcontext():
                if not self.path.is_dir() or self.path.is_symlink():
                    self.path.unlink(missing_ok=True)
                    return True
                (self.path / "run.json").unlink(missing_ok=True)  # half a stage must not pass for a finished one
                shutil.rmtree(self.path, ignore_errors=True)  # NFS keeps the folder while its lock is open
        except Held:
            return False
        with suppress(OSError):
            self.path.rmdir()
        return not self.path.exists()


def clean(store: Store, checkpoints: bool, unused: bool, unfinished: bool, yes: bool, dry_run: bool) -> None:
    """List what can go, ask, and remove it."""
    items, busy = survey(store, checkpoints, unused, unfinished)
    sizes = show(items)
    if busy:
        notice("Stages are running or queued, so cached arrays and unused stages stay.")
    if not unfinished:
        notice(
            "Checkpoints go only with --checkpoints, stages that no entry uses only with --unused, and the finished "
            "stages of a run that failed or was stopped only with --unfinished."
        )
    notice(f"This would free {sum(sizes.values()):,.1f} MB." if items else "Nothing to remove.")
    if dry_run or not items or not confirmed(yes):
        return
    still = set(survey(store, checkpoints, unused, unfinished)[0])  # work may have started while we asked
    notice(f"Freed {sum(sizes[item] for item in items if item in still and item.remove()):,.1f} MB.")


def show(items: Sequence[Item]) -> dict[Item, float]:
    """Print a line for each item, and return their sizes in MB."""
    sizes = {item: item.size() / 1e6 for item in items}
    for item, size in sizes.items():
        click.echo(f"{size:>10,.1f} MB  {item.kind:<13} {item.path}")
    return sizes


def confirmed(yes: bool) -> bool:
    """Whether the listed items may go. Only a terminal is asked."""
    if yes or (sys.stdin.isatty() and click.confirm("Remove these?", err=True)):
        return True
    notice("Nothing was removed. --yes removes without asking.")
    return False


def survey(store: Store, checkpoints: bool, unused: bool, unfinished: bool) -> tuple[list[Item], bool]:
    """What would go, and whether work is under way. That work may yet read any cached array or finished stage."""
    jobs = queue.submitted(store)
    folders = [folder for folder in store.stages() if re.fullmatch(rf".+-{ID}", folder.path.name)]
    idle = [folder for folder in folders if folder.status() != "running" and folder.id not in jobs]
    busy = bool(jobs) or len(idle) < len(folders)
    needed = _entered(store)
    if not unfinished:
        needed |= _for_retries(store, folders, checkpoints)

    items = []
    for folder in idle:
        lock = folder.lock
        if (unused or unfinished) and not busy and folder.id not in needed:
            items.append(Item("unused stage", folder.path, lock))
            if (scores := store.root / "scores" / folder.id).exists():
                items.append(Item("its scores", scores))
        else:
            items += [Item("partial file", path, lock) for path in _files(folder.path, PARTIAL)]
            if checkpoints and folder.checkpoint.exists():
                items.append(Item("checkpoint", folder.checkpoint, lock))
    for root, places in (store.root, STORE_PLACES), (cache_folder(), CACHE_PLACES):
        partials = (path for place in places for path in _files(root, *place, PARTIAL))
        items += [Item("partial file", path) for path in partials if _age(path) > ABANDONED_SECONDS]
    abandoned = (path for path in store.root.glob(f"{UNPACKING}*") if _age(path) > ABANDONED_SECONDS)
    items += [Item("partial pack", path) for path in abandoned]
    if unfinished and not busy:
        items += [Item("stopped run", path) for path in _files(store.root, "started", rf".+-{ID}\.json")]
    if not busy:
        items += [Item("job's input", path) for path in _files(store.root, *JOB_INPUTS)]
        arrays = _files(cache_folder(), "arrays", ARRAY, "values")
        items += [Item("cached array", path, path.with_name("lock")) for path in arrays]
    return sorted(items, key=lambda item: (item.kind, item.path)), busy


def _entered(store: Store) -> set[str]:
    """The stages behind every entry. That includes the entries which tables leave out since their plugin was edited."""
    return behind(store, (stage for entry in store.all_entries() for stage in entry.stages))


def _for_retries(store: Store, folders: Sequence[StageFolder], without_checkpoints: bool) -> set[str]:
    """The stages that a run which failed or was stopped would have to train again.

    Such a run has no entry yet. So a finished stage counts as part of one unless it has led to a score.
    """
    done = {folder.id for folder in folders if folder.done}
    scored = [folder.id for folder in folders if any(store.root.glob(f"scores/{folder.id}/*/summary.json"))]
    waiting = done - behind(store, scored)
    for folder in (folder for folder in folders if not folder.done):
        resumes = folder.checkpoint.exists() and not without_checkpoints
        if resumes or behind(store, [folder.id]) & done:
            waiting.add(folder.id)
    return behind(store, waiting)


def _files(root: Path, *names: str) -> list[Path]:
    """The plain files below `root` whose path matches these regular expressions, one for each level."""
    paths = [root]
    for name in names:
        paths = [path for folder in paths for path in folder.glob("*") if re.fullmatch(name, path.name)]
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def _disk_bytes(path: Path) -> int:
    """The space that a file takes. Cached arrays are sparse, and take less than their length."""
    status = path.lstat()
    return min(status.st_size, 512 * getattr(status, "st_blocks", status.st_size))


def _age(path: Path) -> float:
    return time.time() - path.lstat().st_mtime
