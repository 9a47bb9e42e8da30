"""Curves, previews and scores for TensorBoard, in each stage's folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from torch.utils.tensorboard import SummaryWriter

from bench_plugins.loggers import series

_writers: dict[Path, SummaryWriter] = {}


def record(event: str, folder: Path, values: Mapping[str, float], settings: Mapping[str, Any]) -> None:
    step = int(values["step"])
    if event == "start" or folder not in _writers:
        # A resumed stage does the steps after its checkpoint again, so their old points are hidden.
        _writers[folder] = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)
    writer = _writers[folder]
    for name, value in series(event, values).items():
        writer.add_scalar(name, value, step)
    if event == "preview":
        writer.add_image("preview", np.asarray(Image.open(folder / "preview.png")), step, dataformats="HWC")
    writer.flush()
    if event in ("finish", "score"):
        _writers.pop(folder).close()
