"""DACL: Shim and Kim, "Learning a Domain-Agnostic Visual Representation for Autonomous Driving via Contrastive
Loss", 2021. Momentum contrast between an image and its translation pretrains the task network's encoder.

It follows the official code's head, margin and queue; docs/methods.md lists the departures.
"""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, frozen, full_precision, require_at_least
from bench.nn.ema import ema_update
from bench.nn.layers import initialise
from bench.tasks import task_encoder


def contrastive_loss(query: Tensor, key: Tensor, queue: Tensor, own: Tensor, temperature: float, count: int) -> Tensor:
    """InfoNCE, with a margin that makes the queue weigh as much as `count` negatives; 0 means no margin.

    `own` (B x K) marks the queued keys of each query's own image, which are no negatives.
    """
    margin = temperature * math.log(count / len(queue)) if count else 0
    positive = ((query * key).sum(1, keepdim=True) - margin) / temperature
    negatives = (query @ queue.T / temperature).masked_fill(own, -math.inf)
    return (torch.cat([positive, negatives], 1).logsumexp(1, keepdim=True) - positive).mean()


class Embedding(nn.Module):
    """An image as a unit vector."""

    def __init__(self, encoder: nn.Module, channels: int, dimensions: int, head_layers: int) -> None:
        super().__init__()
        hidden = [layer for _ in range(head_layers - 1) for layer in (nn.Linear(channels, channels), nn.ReLU())]
        # The official one-layer head ends in a ReLU; the paper's deeper one, like MoCo's, does not.
        last = [nn.Linear(channels, dimensions), nn.Identity() if hidden else nn.ReLU()]
        self.encoder, self.head = encoder, initialise(nn.Sequential(*hidden, *last))

    def forward(self, image: Tensor) -> Tensor:
        features = self.encoder(image)[-1]
        with full_precision(features):
            return F.normalize(self.head(features.float().mean((2, 3))))


class Contrast(Objective):
    """The query is a translated image and its key is the original. It reads one domain, whichever that is."""

    queue: Tensor
    queued_frames: Tensor
    written: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        translator: nn.Module,
        queue: int,
        negatives: int,
        dimensions: int,
        head_layers: int,
        temperature: float,
        momentum: float,
        lr: float,
        betas: Sequence[float],
        **encoder: Any,
    ) -> None:
        super().__init__()
        require_at_least(1, queue=queue, dimensions=dimensions, head_layers=head_layers)
        require_at_least(0, negatives=negatives)
        self.translator = frozen(translator)
        self.query = Embedding(task_encoder(setup, **encoder), 8 * encoder["width"], dimensions, head_layers)
        self.key = copy.deepcopy(self.query).requires_grad_(False)  # its batch norm stays in training mode
        length = min(queue, *setup.frames.values())
        self.register_buffer("queue", F.normalize(torch.randn(length, dimensions)), persistent=False)
        self.register_buffer("queued_frames", torch.full((length,), -1), persistent=False)
        self.register_buffer("written", torch.zeros((), dtype=torch.long), persistent=False)
        self.negatives, self.temperature, self.momentum = negatives, temperature, momentum
        self.lr, self.betas = lr, betas

    def phases(self) -> list[Phase]:
        return [Phase([self.losses], [Adam(self.query, lr=self.lr, betas=self.betas)])]

    @staticmethod
    def view(batch: Batch) -> View:
        return batch.source or batch.target

    def losses(self, batch: Batch) -> Step:
        view = self.view(batch)
        query, key = self.query(self.translator(view["image"], view.get("guide"))), self.key(view["image"])
        own = view["index"][:, None] == self.queued_frames
        with full_precision(query):
            loss = contrastive_loss(query, key, self.queue, own, self.temperature, self.negatives)
        return Step({"contrast": loss}, {"keys": key, "frames": view["index"]})

    def after_step(self, batch: Batch) -> None:
        ema_update(self.key, self.query, self.momentum)
        keys, frames = batch.kept["keys"][-len(self.queue) :], batch.kept["frames"][-len(self.queue) :]
        slots = (self.written + torch.arange(len(keys), device=keys.device)) % len(self.queue)
        self.queue.index_copy_(0, slots, keys)
        self.queued_frames.index_copy_(0, slots, frames)
        self.written.add_(len(keys))
