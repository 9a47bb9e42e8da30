"""What a finished stage records about where it came from."""

import platform
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from bench.engine.checkpoint import Position
from bench.engine.device import Device
from bench.schema.records import Run
from bench.store import StageFolder
from bench.support.files import file_digest

PACKAGES = ("drivebench", "torch", "numpy", "pillow", "timm")


def record(folder: StageFolder, position: Position, parameters: int, device: Device, world_size: int) -> Run:
    return Run(
        steps=position.step,
        weights_sha256=file_digest(folder.weights),
        parameters=parameters,
        seconds=round(position.seconds, 2),
        peak_memory_mb=device.peak_memory_mb() if position.step else None,
        device=device.label,
        precision=device.precision,
        world_size=world_size,
        commit=_commit(),
        versions={"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    )


def _commit() -> str | None:
    """Of the checkout that bench runs from, if it does."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
            return subprocess.run(command, cwd=checkout, capture_output=True, text=True, check=True).stdout.strip()
    return None
