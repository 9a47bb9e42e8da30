"""Everything that a stage needs to go on from a step, in one file that is replaced whole."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from bench.engine.stepper import Stepper
from bench.engine.torch_files import Unreadable, load_checked
from bench.errors import BenchError
from bench.schema.records import FORMAT
from bench.support.console import notice
from bench.support.files import atomic


@dataclass
class Position:
    step: int = 0
    """The number of steps done."""
    seconds: float = 0.0


def save(path: Path, stepper: Stepper, position: Position) -> None:
    """Write the checkpoint. All ranks call this together, and rank 0 writes."""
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
    """Load the checkpoint, if there is one. A fault of the device is raised as it is: the file is not to blame."""
    if not path.exists():
        return Position()
    state = _read(path)
    try:
        stepper.restore(state)
        position = Position(**state["position"])
    except (KeyError, ValueError) as error:
        raise _damaged(path, error) from error
    if (size := 1 + len(state.get("other_ranks", []))) != stepper.ranks.size:
        notice(f"The number of ranks changes from {size} to {stepper.ranks.size}, and with it the random draws.")
    return position


def _read(path: Path) -> dict[str, Any]:
    try:
        state = load_checked(path)
        if state["format"] > FORMAT:
            raise BenchError(f"{path} has format {state['format']}, newer than this version's {FORMAT}. Upgrade bench.")
    except (Unreadable, PermissionError, KeyError) as error:
        raise _damaged(path, error) from error
    return state


def _damaged(path: Path, error: Exception) -> BenchError:
    return BenchError(
        f"The checkpoint {path} is damaged or unreadable ({error}). Restore it from a copy, or delete it "
        "to start the stage over."
    )
