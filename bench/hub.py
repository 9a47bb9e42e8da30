"""Pretrained models by hub id or folder. The hub client's own settings, such as HF_HUB_OFFLINE, apply."""

from contextlib import suppress
from pathlib import Path

from bench.downloads import DownloadError, unless_just_failed
from bench.errors import BenchError

FILES = ["*.json", "*.safetensors"]  # never pickles


def model_folder(spec: str) -> Path:
    """The folder with the model's configuration and weights, downloaded if it is not in the hub's cache."""
    folder = Path(spec) if Path(spec).is_dir() else _snapshot(spec)
    if not any(folder.glob("*.safetensors")):
        raise BenchError(f"'{spec}' has no .safetensors weights, the only kind that is loaded.")
    return folder


def _snapshot(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(repository, allow_patterns=FILES, local_files_only=True))
        if any(cached.glob("*.safetensors")):
            return cached

    def download() -> Path:
        try:
            return Path(snapshot_download(repository, allow_patterns=FILES))
        except Exception as error:  # the client's errors share no base class
            raise DownloadError(f"The hub did not give {repository} ({type(error).__name__}).") from error

    return unless_just_failed(repository, download)
