"""What a finished stage records about where it came from."""

import platform
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from bench.engine import cpu
from bench.engine.checkpoint import Position
from bench.engine.device import Device
from bench.engine.stepper import Stepper
from bench.schema.records import Run
from bench.store import StageFolder
from bench.support.files import file_digest

PACKAGES = ("drivebench", "torch", "numpy", "pillow", "timm")


def record(
    folder: StageFolder, position: Position, device: Device, stepper: Stepper | None, imported: dict[str, str]
) -> Run:
    """The stage's `run.json`. Imported weights have no stepper."""
    training = stepper if position.step else None
    return Run(
        steps=position.step,
        weights_sha256=file_digest(folder.weights),
        parameters=sum(parameter.numel() for parameter in stepper.parameters) if stepper else 0,
        seconds=round(position.seconds, 2),
        peak_memory_mb=device.peak_memory_mb() if training else None,
        device=device.label,
        precision=device.precision,
        world_size=stepper.ranks.size if stepper else 1,
        compiled=training is not None and training.compiled,
        cpu_kernels=training is not None and cpu.is_accelerated(training.objective),
        commit=_commit(),
        versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        imported=imported,
    )


def _commit() -> str | None:
    """The commit of the checkout that bench runs from, if it does."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
            return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
    return None
