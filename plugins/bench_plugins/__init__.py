"""The built-in methods. They use only what an outside plugin may use."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bench.hooks import hookimpl
from bench_plugins import loggers


@hookimpl
def bench_registry() -> list[Path]:
    package = Path(__file__).parent
    # A wheel carries registry.yaml inside this package; a checkout keeps it at the top.
    methods = package / "registry.yaml"
    if not methods.exists():
        methods = package.parents[1] / "registry.yaml"
    return [methods, package / "benchmarks.yaml", package / "tables.yaml"]


@hookimpl
def bench_event(event: str, folder: Path, values: Mapping[str, float], settings: Mapping[str, Any]) -> None:
    loggers.record(event, folder, values, settings)
