"""Loss curves for TensorBoard, in each stage's folder."""

from collections.abc import Mapping
from pathlib import Path

try:
    from torch.utils.tensorboard import SummaryWriter
except ImportError as error:
    raise ImportError("BENCH_TENSORBOARD needs TensorBoard: pip install 'drivebench[tensorboard]'") from error

_writers: dict[Path, SummaryWriter] = {}


def record(event: str, folder: Path, values: Mapping[str, float]) -> None:
    step = int(values["step"])
    if event in ("start", "finish") and folder in _writers:
        _writers.pop(folder).close()
    if event == "start":
        # A resumed stage does the steps after its checkpoint again, so their old points are hidden.
        _writers[folder] = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)
    elif event == "log":
        for name in values.keys() - {"step", "seconds"}:
            _writers[folder].add_scalar(f"loss/{name}", values[name], step)
        _writers[folder].flush()
