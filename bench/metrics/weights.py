"""Where the feature extractors' weights are. Every score's id asks, so an answer must not cost an import of torch."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from bench.errors import BenchError
from bench.scoring import Weights
from bench.support.downloads import DownloadError, fetch, unless_just_failed
from bench.support.files import cache_folder, digest, file_digest, write_text

INCEPTION_FILE = "weights-inception-2015-12-05-6726825d.pth"
INCEPTION_URL = f"https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/{INCEPTION_FILE}"
INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
DINOV2 = "vit_small_patch14_dinov2.lvd142m"
DINOV2_SHA256 = "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"


def inception() -> Weights:
    def download(remedy: str) -> Path:
        return fetch(INCEPTION_URL, INCEPTION_SHA256, INCEPTION_FILE, remedy)

    return _pinned(f"torch-fidelity's {INCEPTION_FILE}", INCEPTION_SHA256, "BENCH_INCEPTION_WEIGHTS", download)


def dinov2() -> Weights:
    def download(remedy: str) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        address = (f"timm/{DINOV2}", "model.safetensors")
        cached = try_to_load_from_cache(*address)
        try:
            return Path(cached if isinstance(cached, str) else hf_hub_download(*address))
        except Exception as error:  # the client's errors share no base class
            raise DownloadError(f"The hub did not give timm/{DINOV2} ({type(error).__name__}). {remedy}") from error

    return _pinned(f"the model.safetensors of timm/{DINOV2}", DINOV2_SHA256, "BENCH_DINOV2_WEIGHTS", download)


def _pinned(title: str, sha256: str, variable: str, download: Callable[[str], Path]) -> Weights:
    """The file that `variable` names, or else the downloaded one. Once checked, it is trusted until it changes."""
    remedy = f"Set {variable} to a copy of {title}."
    local = os.environ.get(variable) and Path(os.environ[variable]).expanduser().absolute()
    checked = cache_folder("weights") / f"{digest([sha256, str(local or '')])}.checked"
    with suppress(OSError, ValueError):
        stamp, name = checked.read_text(encoding="utf-8").split("\n", 1)
        if stamp == _stamp(Path(name)):
            return Weights(Path(name), sha256)
    path = local or unless_just_failed(sha256, lambda: download(remedy)).absolute()
    if not path.is_file():
        raise BenchError(f"{path} is not a file. {remedy}")
    stamp = _stamp(path)
    if (found := file_digest(path)) != sha256:
        raise BenchError(
            f"{path} is damaged or another network: its SHA-256 starts with {found[:12]}, not {sha256[:12]}. {remedy}"
        )
    write_text(checked, f"{stamp}\n{path}")
    return Weights(path, sha256)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
