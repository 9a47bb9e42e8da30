"""Translators that learn nothing. They show what a score means."""

from typing import Any

from torch import Tensor

from bench.api import Objective, Setup, View
from bench.data.fog import add_fog


def fogged(view: View, visibility_m: float, airlight: float) -> Tensor:
    """The optical model of Foggy Cityscapes, applied to the view's image."""
    height, width = view["image"].shape[-2:]
    focal_x, focal_y, _ = view["camera"][:, :, None, None, None].unbind(1)
    focal: Any = (focal_x * width, focal_y * height)  # one pair for each image
    return 2 * add_fog((view["image"] + 1) / 2, view["distance"], focal, visibility_m, airlight) - 1


class Identity(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__()

    def predict(self, view: View) -> Tensor:
        return view["image"]


class PhysicalFog(Objective):
    def __init__(self, setup: Setup, *, visibility: float, airlight: float) -> None:
        super().__init__()
        self.visibility_m, self.airlight = visibility, airlight

    def predict(self, view: View) -> Tensor:
        return fogged(view, self.visibility_m, self.airlight)
