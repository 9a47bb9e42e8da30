"""What Slurm holds for a store, and the state of each stage in the light of it."""

import subprocess
from pathlib import Path
from shutil import which

from bench.errors import BenchError
from bench.store import StageFolder, Store
from bench.support.files import digest


def job_name(store: Store, key: str) -> str:
    """A name that holds the store and the key, so that Slurm's own list says what is submitted."""
    return f"bench-{digest(str(store.root.resolve()))[:8]}-{key}"


def logs(store: Store, key: str) -> Path:
    return store.root.absolute() / "slurm" / key


def submitted(store: Store) -> dict[str, str]:
    """The id of each of the store's jobs that waits or runs, by its key: a stage's id, or `scores-...`."""
    if not (store.root / "slurm").is_dir() or not which("squeue"):
        return {}
    listing = subprocess.run(["squeue", "--all", "--noheader", "--format=%i %j"], capture_output=True, text=True)
    if listing.returncode:
        raise BenchError(f"squeue failed, so what is queued is unknown. Try again. {listing.stderr.strip()}")
    prefix = job_name(store, "")
    jobs = (line.strip().partition(" ") for line in listing.stdout.splitlines())
    return {name.removeprefix(prefix): job for job, _, name in jobs if name.startswith(prefix)}


def state(store: Store, folder: StageFolder, jobs: dict[str, str]) -> tuple[str, str | None]:
    """Done, running, queued, failed or stopped, and why if it did not finish."""
    status = folder.status()
    if status in ("done", "running"):
        return status, None
    if folder.id in jobs:
        return "queued", None
    if status == "failed" or (job := folder.job()) is None:
        return status, folder.error()
    for log in logs(store, folder.id).glob(f"{job}_0_log.err"):
        last = log.read_text(encoding="utf-8", errors="replace").strip().rpartition("\n")[2]
        return "failed", f"Slurm job {job} ended early. {log} ends: {last}"
    for parent in (store.folder(given.stage) for given in folder.config().inputs.values()):
        if not parent.done:
            return "stopped", f"It needs {parent.path.name}, which did not finish."
    return "stopped", f"Slurm job {job} left the queue before it started."
