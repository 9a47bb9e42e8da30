"""The exponential moving average of an objective's weights, which the setting `ema` asks for."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

STATISTICS = ("running_mean", "running_var")


class WeightAverage:
    """Averages a module's parameters and its normalisation statistics. What is frozen keeps its bits.

    Other buffers, such as counters, queues and the unit vectors of spectral normalisation, have no useful mean.
    """

    def __init__(self, module: nn.Module, decay: float) -> None:
        self.module, self.decay = module, decay
        self.values: dict[str, Tensor] = {}
        """Empty before the first step, and always with a decay of 0."""

    def _live(self) -> dict[str, Tensor]:
        statistics = {name: value for name, value in self.module.named_buffers() if name.endswith(STATISTICS)}
        parameters = {name: value for name, value in self.module.named_parameters() if value.is_floating_point()}
        return statistics | parameters

    @torch.no_grad()
    def update(self, step: int) -> None:
        """Take in the weights after this step. At first it is their plain mean, so the initial ones leave no trace."""
        if not self.decay:
            return
        live = self._live()
        if not self.values:
            self.values = {name: value.clone() for name, value in live.items()}
        average = get_ema_multi_avg_fn(min(self.decay, step / (step + 1)))
        average(list(self.values.values()), [live[name] for name in self.values], step)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """A block in which the module holds the average."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def adopt(self) -> None:
        """Leave the average in the module for good."""
        self._swap()
        self.values = {}

    @torch.no_grad()
    def _swap(self) -> None:
        live = self._live()
        for name, average in self.values.items():
            held = live[name].clone()
            live[name].copy_(average)
            average.copy_(held)

    def statistics(self) -> dict[str, Tensor]:
        """The part of the average that differs between ranks."""
        return {name: value for name, value in self.values.items() if name.endswith(STATISTICS)}

    @torch.no_grad()
    def restore(self, saved: dict[str, Tensor]) -> None:
        """Load saved `values`, onto the device and into the layout of the module's own tensors."""
        if saved:
            self.values = {name: value.clone().copy_(saved[name]) for name, value in self._live().items()}
