"""Where results go. Inputs are never written to, and nothing else is replaced unasked."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from bench.apply.footage import Footage
from bench.errors import BenchError, some
from bench.support.files import atomic

Existing = Literal["refuse", "skip", "overwrite"]
"""What becomes of output that is already there."""
SAVING: dict[str, dict[str, int]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"quality": 95},
    "PNG": {"compress_level": 1},
}


def named_file(footage: Footage, output: Path, suffixes: Collection[str]) -> Path | None:
    """OUTPUT if it names the one file to write, or None if it is a folder."""
    if footage.path.is_dir() or output.is_dir() or not output.suffix:
        if output.is_file():
            raise BenchError(f"{output} is a file, and the results of {footage.path} need a folder.")
        return None
    if output.suffix.lower() not in suffixes:
        raise BenchError(f"{output} cannot hold the result of {footage.path}. End it in {', '.join(suffixes)}.")
    return output


def check(footage: Footage, output: Path, files: Iterable[Path], existing: Existing) -> set[Path]:
    """Refuse output that would replace what it may not. Returns the files to leave as they are."""
    if footage.path.is_dir() and output.resolve().is_relative_to(footage.path.resolve()):
        raise BenchError(f"{output} lies in the input {footage.path}, which is never written to. Choose another place.")
    present = [file for file in files if file.exists()]
    inputs = {_identity(file) for file in footage.files if file.exists()} if present else set()
    if clashes := [file for file in present if _identity(file) in inputs]:
        raise BenchError(f"{clashes[0]} is part of the input, which is never overwritten. Choose another output.")
    if present and existing == "refuse":
        verb = "exists" if len(present) == 1 else "exist"
        raise BenchError(
            f"{some(present, 3)} already {verb}. Add --overwrite to replace what is there, "
            "or --skip-existing to keep it and write the rest."
        )
    return set(present) if existing == "skip" else set()


def save(values: np.ndarray, path: Path) -> None:
    """Write an array as the type that the name ends in."""
    with atomic(path) as partial:
        if path.suffix.lower() == ".npy":
            with partial.open("wb") as file:
                np.save(file, values)
        else:
            Image.init()
            kind = Image.EXTENSION[path.suffix.lower()]
            Image.fromarray(values).save(partial, kind, **SAVING.get(kind, {}))


def _identity(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino
