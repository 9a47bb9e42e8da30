"""A benchmark harness for image translation and sim-to-real adaptation."""

from importlib import import_module
from typing import TYPE_CHECKING

from bench.errors import BenchError

if TYPE_CHECKING:
    from bench.commands.python import (
        compare,
        list_runs,
        load,
        pack_run,
        remove_run,
        run,
        score,
        stress_test,
        table,
        train,
        unpack_run,
    )

# A submodule with one of these names would replace the function when it is imported.
__all__ = ["BenchError", "compare", "load", "run", "score", "stress_test", "table", "train"]
__all__ += ["list_runs", "pack_run", "remove_run", "unpack_run"]


def __getattr__(name: str) -> object:
    """The functions are imported on first use, so that importing the package costs nothing."""
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute '{name}'")
    return getattr(import_module("bench.commands.python"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
