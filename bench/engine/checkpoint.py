"""Everything that a stage needs to go on from a step, in one file that is replaced whole."""

import pickle
import zipfile
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from bench.console import notice
from bench.engine.stepper import Stepper
from bench.errors import BenchError
from bench.files import atomic
from bench.schema.records import FORMAT

DAMAGE = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, OSError, RuntimeError, KeyError, ValueError)


@dataclass
class Position:
    step: int = 0
    """The number of steps done."""
    seconds: float = 0.0


def save(path: Path, stepper: Stepper, position: Position) -> None:
    """All ranks call this together, and rank 0 writes."""
    state = stepper.state()
    if not stepper.ranks.leads:
        return
    try:
        with atomic(path) as partial:
            torch.save({"format": FORMAT, "position": asdict(position), **state}, partial)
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
        if (size := 1 + len(state.get("other_ranks", []))) != stepper.ranks.size:
            notice(f"The number of ranks changes from {size} to {stepper.ranks.size}, and with it the random draws.")
        return Position(**state["position"])
    except torch.OutOfMemoryError:
        raise
    except DAMAGE as error:
        raise BenchError(
            f"The checkpoint {path} is damaged or unreadable ({error}). Restore it from a copy, or delete it "
            "to start the stage over."
        ) from error
