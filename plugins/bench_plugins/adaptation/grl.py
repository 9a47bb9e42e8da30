"""Domain-adversarial training through a gradient reversal layer (Ganin and Lempitsky, ICML 2015)."""

from typing import Any

import torch
from torch import Tensor, nn

from bench.api import Batch, Setup, Step
from bench.nn.adversarial import as_fake, as_real
from bench.nn.layers import initialise
from bench_plugins.adaptation.supervised import Supervised


def reverse_gradient(x: Tensor, strength: Tensor) -> Tensor:
    """The identity going forward; going back, it multiplies the gradient by -strength."""
    return x.detach() - strength * (x - x.detach())


class GRL(Supervised):
    def __init__(self, setup: Setup, *, domain_weight: float, **supervised: Any) -> None:
        super().__init__(setup, **supervised)
        channels = self.net.feature_channels
        self.domain_head = initialise(
            nn.Sequential(nn.Conv2d(channels, channels // 2, 1), nn.ReLU(), nn.Conv2d(channels // 2, 1, 1))
        )
        self.domain_weight = domain_weight

    def losses(self, batch: Batch) -> Step:
        source = batch.source["image"]
        # One pass for both domains, so that batch norm treats them alike.
        maps = self.net.encoder(torch.cat([source, batch.target["image"]]))
        outputs = self.net.decode([level[: len(source)] for level in maps])
        strength = 2 / (1 + torch.exp(-10 * batch.progress)) - 1
        on_source, on_target = self.domain_head(reverse_gradient(maps[-1], strength)).chunk(2)
        confusion = (as_fake(on_source) + as_real(on_target)) / 2
        return Step({"task": self.net.loss(outputs, batch.source), "domain": self.domain_weight * confusion})
