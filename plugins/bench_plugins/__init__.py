"""The built-in methods. They use only what an outside plugin may use."""

import os
from collections.abc import Mapping
from pathlib import Path

from bench.hooks import hookimpl


@hookimpl
def bench_registry() -> list[Path]:
    package = Path(__file__).parent
    # A wheel carries registry.yaml inside this package; a checkout keeps it at the top.
    methods = package / "registry.yaml"
    if not methods.exists():
        methods = package.parents[1] / "registry.yaml"
    return [methods, package / "benchmarks.yaml", package / "tables.yaml"]


@hookimpl
def bench_event(event: str, folder: Path, values: Mapping[str, float]) -> None:
    if os.environ.get("BENCH_TENSORBOARD") == "1":
        from bench_plugins.tensorboard_log import record

        record(event, folder, values)
