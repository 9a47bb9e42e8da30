"""Reading a file that `torch.save` wrote, without trusting it."""

import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from bench.engine.device import out_of_memory


class Unreadable(Exception):
    """The file is damaged, or holds more than tensors and plain values."""

    def __init__(self, reason: str, code: list[str] | None = None) -> None:
        super().__init__(reason)
        self.code = code or []
        """The classes and functions that it would have run, where its format lets them be listed."""


def load_checked(path: Path) -> Any:
    """The file's tensors and plain values, on the CPU. Its checksums are verified, and no code in it is run."""
    try:
        if zipfile.is_zipfile(path):  # files from before PyTorch 1.6 are not
            _check_archive(path)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (Unreadable, PermissionError):
        raise
    except Exception as error:  # what an unpickler raises depends on where the bytes go wrong
        if out_of_memory(error):
            raise
        raise Unreadable(str(error)) from error


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():  # torch.load itself does not look at the checksums
            raise Unreadable(f"bad checksum of {damaged}")
    if code := sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path)):
        raise Unreadable("it holds pickled code", code)
