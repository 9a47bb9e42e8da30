"""Translators that learn nothing. They show what a score means."""

from torch import Tensor

from bench.api import Objective, Setup, View


class Identity(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__()

    def predict(self, view: View) -> Tensor:
        return view["image"]
