"""The checks, and which stages each applies to."""

import sysconfig
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from bench.conformance import accelerator, prediction, training
from bench.conformance.stages import Subject
from bench.conformance.trial import Fault
from bench.errors import BenchError

Check = Callable[[Subject], None]

OF_TRAINING: dict[str, Check] = {
    "finite losses": training.finite_losses,
    "gradients": training.gradients,
    "exact resume": training.exact_resume,
    "mixed precision": accelerator.mixed_precision,
    "whole graph": accelerator.whole_graph,
}
OF_BOTH: dict[str, Check] = {
    "no target labels": training.no_target_labels,
    "stays on the device": accelerator.stays_on_device,
}
OF_PREDICTING: dict[str, Check] = {
    "independent of the batch": prediction.independent_of_batch,
    "odd sizes": prediction.odd_sizes,
    "stored weights": prediction.stored_weights,
}
CHECKS = OF_TRAINING | OF_BOTH | OF_PREDICTING


def outcomes(subject: Subject) -> Iterator[tuple[str, str | None]]:
    """Each check that applies to the stage, with its fault or None."""
    checks = (OF_TRAINING if subject.config.steps else {}) | OF_BOTH | (OF_PREDICTING if subject.last else {})
    for name, check in checks.items():
        yield name, fault_of(check, subject)


def fault_of(check: Check, subject: Subject) -> str | None:
    try:
        check(subject)
    except Exception as error:
        text = str(error) if isinstance(error, Fault | BenchError) else f"{type(error).__name__}: {error}"
        return text + _place(error)
    return None


def _place(error: Exception) -> str:
    """The innermost line that is neither PyTorch's nor the harness's."""
    harness = Path(__file__).parents[1]
    others = (Path(torch.__file__).parent, harness / "conformance", harness / "engine")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        standard = path.is_relative_to(sysconfig.get_path("stdlib")) and "site-packages" not in path.parts
        if path.is_file() and not standard and not any(map(path.is_relative_to, others)):
            return f"\n{path}:{frame.lineno}: {frame.line}"
    return ""
