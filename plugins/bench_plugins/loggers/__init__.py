"""Loggers for experiment trackers. Each is off unless its variable, such as BENCH_WANDB, is 1."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

LOGGERS = ("tensorboard", "wandb", "mlflow")


def record(event: str, folder: Path, values: Mapping[str, float], settings: Mapping[str, Any]) -> None:
    """Tell each logger that is asked for, whether or not another fails."""
    with ExitStack() as stack:
        for name in LOGGERS:
            if os.environ.get(f"BENCH_{name.upper()}") == "1":
                stack.callback(_tell, name, event, folder, values, settings)


def _tell(name: str, *event: Any) -> None:
    try:
        logger = import_module(f"{__name__}.{name}")
    except ImportError as error:
        raise ImportError(f"BENCH_{name.upper()} needs its client: pip install 'drivebench[{name}]'") from error
    logger.record(*event)


def series(event: str, values: Mapping[str, float]) -> dict[str, float]:
    """An event's figures under the names that trackers group their charts by."""

    def named(name: str) -> str:
        if event == "score":
            return f"test/{name}"
        if name.startswith("val_"):
            return f"val/{name.removeprefix('val_')}"
        return name if name == "lr" else f"loss/{name}"

    return {named(name): value for name, value in values.items() if name not in ("step", "seconds")}
