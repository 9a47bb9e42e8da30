"""Translators that learn nothing. They show what a score means."""

from typing import Any

import torch
from torch import Tensor

from bench.api import Objective, Setup, View
from bench.data.fog import add_fog
from bench.errors import BenchError

HORIZON_M = 500.0  # from this distance a pixel counts wholly as sky
BRIGHTEST = 0.87  # a camera exposes for the fog, so a sky that was clipped to white is no longer


def airlight_of(image: Tensor, distance: Tensor) -> Tensor:
    """Each picture's grey of fog, which is as bright as its sky, or without one as its brightest parts.

    The largest channel stands for brightness, since a blue sky gives much more light than its luma says.
    """
    brightness = image.amax(1, keepdim=True)
    weight = (distance / HORIZON_M).clamp(max=1) ** 2 + 0.02 * brightness**4 + 1e-9
    mean = (weight * brightness).sum((2, 3), keepdim=True) / weight.sum((2, 3), keepdim=True)
    return (255 * mean.clamp(max=BRIGHTEST)).round() / 255  # a whole level, which the dither leaves alone


def dither(like: Tensor) -> Tensor:
    """A fixed, even pattern of under half an 8-bit level, without which smooth fog is rounded into bands."""
    rows, columns = (torch.arange(side, device=like.device) for side in like.shape[-2:])
    return ((rows[:, None] * 0.5698403 + columns * 0.7548777).frac() - 0.5) * (0.96 / 255)


def fogged(view: View, visibility_m: float, airlight: float) -> Tensor:
    """The optical model of Foggy Cityscapes, applied to the view's image. An airlight of 0 follows each picture."""
    image, distance = (view["image"] + 1) / 2, view["distance"]
    focal_x, focal_y, _ = view["camera"][:, :, None, None, None].unbind(1)
    focal: Any = (focal_x * image.shape[-1], focal_y * image.shape[-2])  # one pair for each image
    return 2 * add_fog(image, distance, focal, visibility_m, airlight or airlight_of(image, distance)) - 1


class Identity(Objective):
    def __init__(self, setup: Setup) -> None:
        super().__init__()

    def predict(self, view: View) -> Tensor:
        return view["image"]


class PhysicalFog(Objective):
    depth_fields = ("distance",)

    def __init__(self, setup: Setup, *, visibility: float, airlight: float) -> None:
        super().__init__()
        if airlight > 1:
            raise BenchError(
                f"airlight={airlight:g} is brighter than white. Give up to 1, or 0 for each picture's own."
            )
        self.visibility_m, self.airlight = visibility, airlight

    def predict(self, view: View) -> Tensor:
        return fogged(view, self.visibility_m, self.airlight) + 2 * dither(view["image"])
