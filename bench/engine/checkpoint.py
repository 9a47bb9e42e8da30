"""Everything that a stage needs to go on from a step, in one file that is replaced whole."""

import pickle
import zipfile
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from bench.engine.stepper import Stepper
from bench.errors import BenchError
from bench.files import atomic
from bench.schema.records import FORMAT


@dataclass
class Position:
    step: int = 0
    """The number of steps done."""
    seconds: float = 0.0


def save(path: Path, stepper: Stepper, position: Position) -> None:
    try:
        with atomic(path) as partial:
            torch.save({"format": FORMAT, "position": asdict(position), **stepper.state()}, partial)
    except (OSError, RuntimeError) as error:
        raise BenchError(
            f"Could not write {path} ({error}). If the disk is full, make room; the same command then continues "
            "from the last good checkpoint."
        ) from error


def restore(path: Path, stepper: Stepper) -> Position:
    if not path.exists():
        return Position()
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load itself does not check the archive's checksums
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(f"bad checksum of {damaged}")
        state = torch.load(path, map_location="cpu", weights_only=True)
        if state["format"] > FORMAT:
            raise BenchError(f"{path} has format {state['format']}, newer than this version's {FORMAT}. Upgrade bench.")
        stepper.restore(state)
        return Position(**state["position"])
    except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, KeyError, ValueError) as error:
        raise BenchError(
            f"The checkpoint {path} is damaged ({error}). Restore it from a copy, or delete it to start the stage over."
        ) from error
