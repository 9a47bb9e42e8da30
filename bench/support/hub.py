"""Pretrained models by hub id or folder. The hub client's own settings, such as HF_HUB_OFFLINE, apply."""

import json
from contextlib import suppress
from pathlib import Path

from bench.errors import BenchError, some
from bench.support.downloads import DownloadError, unless_just_failed

FILES = ["*.json", "*.safetensors"]  # never pickles


def model_folder(spec: str) -> Path:
    """The folder with the model's configuration and weights, downloaded if it is not in the hub's cache."""
    folder = Path(spec) if Path(spec).is_dir() else _snapshot(spec)
    if not any(folder.glob("*.safetensors")):
        raise BenchError(f"'{spec}' has no .safetensors weights, the only kind that is loaded.")
    if missing := _missing(folder):
        raise BenchError(f"'{spec}' is incomplete: {folder} lacks {some(missing)}. Fetch the whole model again.")
    return folder


def model_files(folder: Path) -> tuple[Path, ...]:
    """Those that decide what a model computes, and so go into its id."""
    return tuple(sorted([*folder.glob("*config.json"), *folder.glob("*.safetensors")]))


def _missing(folder: Path) -> list[str]:
    """The files that loading needs and the folder lacks, as after a download that was cut short."""
    needed = ["config.json", *_weight_files(folder)]
    if not (folder / "processor_config.json").is_file():  # which may hold the image processor's settings too
        needed.append("preprocessor_config.json")
    return [name for name in needed if not (folder / name).is_file()]


def _weight_files(folder: Path) -> list[str]:
    index = folder / "model.safetensors.index.json"
    if (folder / "model.safetensors").is_file() or not index.is_file():
        return ["model.safetensors"]
    try:
        return sorted(set(json.loads(index.read_bytes())["weight_map"].values()))
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{index} is damaged ({error}). Delete it, and fetch the model again.") from error


def _snapshot(repository: str) -> Path:
    from huggingface_hub import snapshot_download

    with suppress(OSError, ValueError):
        cached = Path(snapshot_download(repository, allow_patterns=FILES, local_files_only=True))
        if not _missing(cached):
            return cached

    def download() -> Path:
        try:
            return Path(snapshot_download(repository, allow_patterns=FILES))
        except Exception as error:  # the client's errors share no base class
            raise DownloadError(f"The hub did not give {repository} ({type(error).__name__}).") from error

    return unless_just_failed(repository, download)
