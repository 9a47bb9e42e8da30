"""The product's own downloads, each pinned by its hash."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from bench.errors import BenchError
from bench.support.console import console, notice
from bench.support.files import atomic, cache_folder, digest, file_digest, write_text

TIMEOUT_S = 30

RETRY_MINUTES = 10
DOWNLOAD_SETTINGS = ("BENCH_OFFLINE", "HF_HUB_OFFLINE", "HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE", "HTTPS_PROXY")


class DownloadError(BenchError):
    """A file could not be had. Nothing that the user supplied is at fault."""


def fetch(url: str, sha256: str, name: str, remedy: str) -> Path:
    """The cached copy of `url`, downloaded if it is absent or corrupt. `remedy` says how to supply a local file."""
    path = cache_folder("downloads") / name
    if path.is_file() and file_digest(path) == sha256:
        return path
    if os.environ.get("BENCH_OFFLINE", "") not in ("", "0"):
        raise DownloadError(f"BENCH_OFFLINE is set and the cache has no good copy of {name} ({url}). {remedy}")

    import pooch

    pooch.get_logger().setLevel("WARNING")
    notice(f"Downloading {name} from {url}")
    downloader = pooch.HTTPDownloader(progressbar=console.is_terminal, chunk_size=1 << 16, timeout=TIMEOUT_S)
    try:
        with atomic(path) as partial:  # pooch alone leaves a file that only its owner can read
            partial.unlink()
            pooch.retrieve(url, f"sha256:{sha256}", fname=partial.name, path=path.parent, downloader=downloader)
    except OSError as error:
        raise DownloadError(f"Could not download {name} from {url} ({_cause(error)}). {remedy}") from error
    except ValueError as error:
        raise DownloadError(f"{url} did not send {name}: its SHA-256 should be {sha256}. {remedy}") from error
    return path


def _cause(error: OSError) -> str:
    response = getattr(error, "response", None)
    return f"HTTP {response.status_code}" if response is not None else error.strerror or type(error).__name__


def unless_just_failed(key: str, download: Callable[[], Path]) -> Path:
    """Behind a firewall, every command would otherwise wait for the same timeout."""
    failure = cache_folder("downloads") / f"{digest([key, *map(os.environ.get, DOWNLOAD_SETTINGS)])}.failed"
    if failure.exists() and 0 <= time.time() - failure.stat().st_mtime < RETRY_MINUTES * 60:
        raise DownloadError(failure.read_text(encoding="utf-8", errors="replace"))
    try:
        return download()
    except DownloadError as error:
        write_text(failure, str(error))
        raise
