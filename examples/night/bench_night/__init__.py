"""Every `bench` command imports this file, so keep torch out of it."""

from pathlib import Path

from bench.hooks import hookimpl


@hookimpl
def bench_registry() -> list[Path]:
    return [Path(__file__).with_name("registry.yaml")]
