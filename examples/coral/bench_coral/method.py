"""Deep CORAL: Sun and Saenko, "Correlation Alignment for Deep Domain Adaptation", ECCV Workshops 2016.

The paper aligns a classifier's last layer. Here each position of the encoder's last map is one sample.
"""

from typing import Any

import torch
from torch import Tensor

from bench.api import Batch, Setup, Step, full_precision
from bench_plugins.adaptation.supervised import Supervised


def covariance(features: Tensor) -> Tensor:
    """B x C x H x W to C x C."""
    samples = features.float().transpose(0, 1).flatten(1)
    centred = samples - samples.mean(1, keepdim=True)
    return centred @ centred.T / (samples.shape[1] - 1)


def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """The squared Frobenius distance between the covariances, over 4 C^2."""
    with full_precision(source):
        return (covariance(source) - covariance(target)).square().mean() / 4


class Coral(Supervised):
    def __init__(self, setup: Setup, *, coral: float, **supervised: Any) -> None:
        super().__init__(setup, **supervised)
        self.coral = coral

    def losses(self, batch: Batch) -> Step:
        source = batch.source["image"]
        maps = self.net.encoder(torch.cat([source, batch.target["image"]]))
        outputs = self.net.decode([level[: len(source)] for level in maps])
        alignment = coral_loss(*maps[-1].chunk(2))
        return Step({"task": self.net.loss(outputs, batch.source), "coral": self.coral * alignment})
