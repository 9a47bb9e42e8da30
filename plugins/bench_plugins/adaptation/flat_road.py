"""Depth without a look at the image. A method that does not beat this has learnt nothing about the scene."""

import torch
from torch import Tensor

from bench.api import Objective, Setup, View


class FlatRoad(Objective):
    """A level road under the view's camera, which ends in a wall."""

    def __init__(self, setup: Setup, *, camera_height: float, wall: float) -> None:
        super().__init__()
        self.camera_height_m, self.wall_m = camera_height, wall

    def predict(self, view: View) -> Tensor:
        canvas = torch.ones_like(view["image"][:, :1])
        rows = (canvas.cumsum(2) - 0.5) / canvas.shape[2]
        _, focal_y, horizon = view["camera"][:, :, None, None, None].unbind(1)
        return 1 / ((rows - horizon) / (focal_y * self.camera_height_m)).clamp(min=1 / self.wall_m)
