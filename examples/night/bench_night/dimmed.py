"""A control for day-to-night translation. A translator that does not beat it has learnt nothing about lamps."""

from torch import Tensor

from bench.api import Objective, Setup, View

GAMMA = 2.2


class Dimmed(Objective):
    def __init__(self, setup: Setup, *, stops: float) -> None:
        super().__init__()
        self.gain = 0.5 ** (stops / GAMMA)

    def predict(self, view: View) -> Tensor:
        return (view["image"] + 1) * self.gain - 1
