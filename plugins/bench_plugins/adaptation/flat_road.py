"""Depth without a look at the image. A method that does not beat this has learnt nothing about the scene."""

import torch
from torch import Tensor

from bench.api import Objective, Setup, View
from bench_plugins.translators.controls import FOCAL

HORIZON = 0.461  # KITTI's principal point, as a share of the height


class FlatRoad(Objective):
    """A level road under KITTI's camera, which ends in a wall."""

    def __init__(self, setup: Setup, *, camera_height: float, wall: float) -> None:
        super().__init__()
        self.camera_height_m, self.wall_m = camera_height, wall

    def predict(self, view: View) -> Tensor:
        canvas = torch.ones_like(view["image"][:, :1])
        rows = (canvas.cumsum(2) - 0.5) / canvas.shape[2]
        return 1 / ((rows - HORIZON) / (FOCAL[1] * self.camera_height_m)).clamp(min=1 / self.wall_m)
