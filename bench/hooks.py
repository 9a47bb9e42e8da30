"""The hooks through which plugins, the built-in methods among them, extend bench. None runs inside a step."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pluggy

hookspec = pluggy.HookspecMarker("bench")
hookimpl = pluggy.HookimplMarker("bench")


@hookspec
def bench_registry() -> Sequence[Path]:
    """Return the registry files that declare this plugin's methods, datasets, metrics, depth sources and tables."""
    raise NotImplementedError


@hookspec
def bench_event(event: str, folder: Path, values: Mapping[str, float], settings: Mapping[str, Any]) -> None:
    """Observe the stage that trains in `folder`: `start`, `log`, `preview`, `finish` and `score`."""
