"""Monodepth: Godard et al., "Unsupervised Monocular Depth Estimation with Left-Right Consistency", CVPR 2017.

Stereo pairs alone, with the shared task network in place of the paper's own.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View
from bench.tasks import TaskNetwork
from bench.tasks.depth import masked_mean
from bench.tasks.stereo import photometric, smoothness, warp

MAX_DISPARITY = 0.3  # as a share of the width


class Monodepth(Objective):
    stereo: Tensor
    steps: Tensor

    def __init__(
        self, setup: Setup, *, smoothness: float, consistency: float, lr: float, betas: Sequence[float], **network: Any
    ) -> None:
        super().__init__()
        self.net = TaskNetwork(setup, 2, **network)
        self.size_multiple = self.net.size_multiple
        # The training rig's mean focal length x baseline gives depth for an image that has no calibration.
        self.register_buffer("stereo", torch.zeros(()))
        self.register_buffer("steps", torch.zeros(()), persistent=False)
        self.smoothness, self.consistency, self.lr, self.betas = smoothness, consistency, lr, betas

    def phases(self) -> list[Phase]:
        return [Phase([self.losses], [Adam(self.net, lr=self.lr, betas=self.betas)])]

    def disparities(self, left: Tensor) -> list[Tensor]:
        """Of the left and the right view, both from the left image, coarse to fine."""
        return [MAX_DISPARITY * output.sigmoid() for output in self.net(left)]

    def losses(self, batch: Batch) -> Step:
        left, right = batch.target["image"], batch.target["right"]
        appearance, smooth, consistent = [], [], []
        for halvings, both in enumerate(reversed(self.disparities(left))):
            of_left, of_right = both.chunk(2, dim=1)
            for image, other, own, others, sign in (
                (left, right, of_left, of_right, -1),
                (right, left, of_right, of_left, 1),
            ):
                appearance.append(photometric(image, other, sign * own))
                smooth.append(smoothness(own, (F.interpolate(image, own.shape[-2:]) + 1) / 2) / 2**halvings)
                projected, inside = warp(others, sign * own)
                consistent.append(masked_mean((own - projected).abs(), inside))
        losses = {
            "appearance": torch.stack(appearance).sum(),
            "smoothness": self.smoothness * torch.stack(smooth).sum(),
            "consistency": self.consistency * torch.stack(consistent).sum(),
        }
        return Step(losses, {"stereo": batch.target["stereo"]})

    def after_step(self, batch: Batch) -> None:
        self.steps.add_(1)
        self.stereo.lerp_(batch.kept["stereo"].mean(), 1 / self.steps)

    def predict(self, view: View) -> Tensor:
        return self.stereo / self.disparities(view["image"])[-1][:, :1].clamp(min=1e-4)
