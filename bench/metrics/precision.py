"""True float32. By default a recent GPU rounds the inputs of float32 convolutions to TF32, which has 10 bits."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

_BACKENDS: Any = torch.backends
OPERATORS = (
    _BACKENDS.cuda.matmul,
    _BACKENDS.cudnn.conv,
    _BACKENDS.cudnn.rnn,
    _BACKENDS.mkldnn.matmul,
    _BACKENDS.mkldnn.conv,
    _BACKENDS.mkldnn.rnn,
)


@contextmanager
def true_float32() -> Iterator[None]:
    """A block without mixed precision or TF32, whatever the caller has set. Either would move a score."""
    with without_tf32, torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


class _WithoutTF32:
    """A block in which float32 operations keep all their bits. Mixed precision is left alone.

    PyTorch's flags are the whole process's, so the first thread to enter sets them and the last to leave restores them.
    """

    def __init__(self) -> None:
        self.lock, self.entered, self.flags = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self.lock:
            if not self.entered:
                self.flags.enter_context(_ieee_flags())
            self.entered += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.entered -= 1
            if not self.entered:
                self.flags.close()


without_tf32 = _WithoutTF32()


@contextmanager
def _ieee_flags() -> Iterator[None]:
    """Set both the flags of each operator and the two older ones: torch.compile raises where they disagree."""
    precisions = [operator.fp32_precision for operator in OPERATORS]
    ieee = ["ieee"] * len(OPERATORS)
    _set_operators(ieee)
    matmul = torch.get_float32_matmul_precision()
    try:
        cudnn = torch.backends.cudnn.allow_tf32
    except RuntimeError:  # it disagrees with "ieee"
        cudnn = True
    _set_flags("highest", False, ieee)
    try:
        yield
    finally:
        _set_flags(matmul, cudnn, precisions)


def _set_flags(matmul: str, cudnn: bool, precisions: list[str]) -> None:
    torch.set_float32_matmul_precision(matmul)
    torch.backends.cudnn.allow_tf32 = cudnn
    _set_operators(precisions)  # last, since the older flags overwrite them


def _set_operators(precisions: list[str]) -> None:
    for operator, precision in zip(OPERATORS, precisions, strict=True):
        operator.fp32_precision = precision
