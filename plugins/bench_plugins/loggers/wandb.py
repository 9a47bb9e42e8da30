"""A Weights & Biases run for each stage. The client's own variables, such as WANDB_PROJECT, say where it goes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import wandb

from bench_plugins.loggers import series

_runs: dict[Path, wandb.Run] = {}


def record(event: str, folder: Path, values: Mapping[str, float], settings: Mapping[str, Any]) -> None:
    if folder not in _runs:
        _runs[folder] = _open(folder)
    run, figures = _runs[folder], series(event, values)
    if event in ("start", "score"):
        run.config.update(dict(settings), allow_val_change=True)
    if event == "score":
        run.summary.update(figures)
    elif event == "preview":
        run.log({"step": values["step"], "preview": wandb.Image(str(folder / "preview.png"))})
    elif figures:
        run.log({"step": values["step"], **figures})
    if event in ("finish", "score"):
        _runs.pop(folder).finish()


def _open(folder: Path) -> wandb.Run:
    """The stage's run, which a resumed stage and its scores continue."""
    known = folder / "wandb_id.txt"
    run = wandb.init(
        project=os.environ.get("WANDB_PROJECT", "bench"),
        name=folder.name,
        id=known.read_text(encoding="utf-8") if known.exists() else None,
        resume="allow",
        reinit="create_new",
        mode="offline" if os.environ.get("BENCH_OFFLINE") == "1" else None,
        settings=wandb.Settings(quiet=True, console="off"),
    )
    known.write_text(run.id, encoding="utf-8")
    run.define_metric("*", step_metric="step")  # its own count cannot go back, as a resumed stage does
    return run
