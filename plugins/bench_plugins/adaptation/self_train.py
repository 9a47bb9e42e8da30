"""Self-training on a frozen, pretrained encoder. This is bench's own method, not one of the papers'.

A small head learns from the source's labels and from pseudo-labels on the target: checked stereo matches for depth, and
for segmentation a mean teacher with class mixing (Tranheden et al., WACV 2021). Encoding costs many times what the
head does, so a step encodes its few new images once, and then updates the head several times on recent ones.
"""

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, frozen, full_precision, require_at_least
from bench.nn.ema import ema_update
from bench.tasks.depth import masked_mean
from bench.tasks.segmentation import cross_entropy
from bench_plugins.adaptation.pseudo_labels import mixed_cross_entropy, random_classes, trusted_guess

TYPICAL_DEPTH_M = 15.0  # where an untrained head starts
MEASURED = 0.75  # of max_depth; depth beyond that is only known to be far


class Head(nn.Module):
    """From features to maps four times as fine. It is told each position, which on a road says much about depth."""

    def __init__(self, channels: int, width: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Dropout2d(dropout), nn.Conv2d(channels, width, 1))
        self.position = nn.Conv2d(2, width, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.GroupNorm(1, width),
                nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation),
                nn.GELU(),
                nn.Conv2d(width, width, 1),
            )
            for dilation in (1, 2, 4, 1)
        )
        self.up = nn.Sequential(nn.Conv2d(width, width // 2, 1), nn.Upsample(None, 2, "bilinear"), nn.GELU())
        self.out = nn.Sequential(nn.Conv2d(width // 2, 4 * outputs, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, features: Tensor) -> Tensor:
        down, across = (torch.linspace(-1, 1, side, device=features.device) for side in features.shape[2:])
        position = torch.stack(torch.meshgrid(2 * down, across.abs(), indexing="ij"))
        x = self.features(features) + self.position(position[None])
        for block in self.blocks:
            x = x + block(x)
        x = self.up(x)
        with full_precision(x):
            return self.out(x.float())


class Replay(nn.Module):
    """One domain's most recent features, and the maps that belong to them."""

    features: Tensor
    maps: Tensor
    seen: Tensor

    def __init__(self, capacity: int, channels: int, grid: tuple[int, int]) -> None:
        super().__init__()
        features = torch.zeros(capacity, *grid, channels, dtype=torch.float16)
        self.register_buffer("features", features.flatten(1), persistent=False)
        self.register_buffer("maps", torch.zeros(capacity, 4 * grid[0], 4 * grid[1]), persistent=False)
        self.register_buffer("seen", torch.zeros((), dtype=torch.long), persistent=False)
        self.grid = grid

    def add(self, features: Tensor, maps: Tensor | None) -> None:
        slots = (self.seen + torch.arange(len(features), device=features.device)) % len(self.features)
        self.features.index_copy_(0, slots, features.permute(0, 2, 3, 1).flatten(1).half())
        if maps is not None:
            self.maps.index_copy_(0, slots, F.interpolate(maps, self.maps.shape[1:], mode="nearest-exact")[:, 0])
        self.seen.add_(len(features))

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        drawn = (torch.rand(count, device=self.seen.device) * self.seen.clamp(max=len(self.features))).long()
        return self.features[drawn].unflatten(1, (*self.grid, -1)).permute(0, 3, 1, 2).float(), self.maps[drawn]


class FrozenEncoder(Objective):
    """What both tasks share. A stage that does not read the target is the source-only control."""

    size_multiple = 1

    def __init__(
        self,
        setup: Setup,
        outputs: int,
        *,
        backbone: str,
        pretrained: bool,
        width: int,
        dropout: float,
        memory: int,
        replay: int,
        updates: int,
        lr: float,
        betas: Sequence[float],
    ) -> None:
        from bench.nn.backbone import Backbone  # timm takes seconds to import

        super().__init__()
        require_at_least(2, width=width)
        self.encoder = frozen(Backbone(backbone, setup.size, pretrained and setup.fresh))
        self.patch = min(self.encoder.stride, 16)
        channels = sum(self.encoder.channels)
        self.head = Head(channels, width, outputs, dropout)
        self.source = Replay(max(memory, setup.batch), channels, self.grid(setup.size))
        self.target = copy.deepcopy(self.source) if "target" in setup.frames else None
        self.replay, self.updates, self.lr, self.betas = max(replay, 1), max(updates, 1), lr, betas

    def phases(self) -> list[Phase]:
        adam = Adam(self.head, lr=self.lr, betas=self.betas)
        return [Phase([self.remember], [adam]), *[Phase([self.rehearse], [adam])] * (self.updates - 1)]

    def remember(self, batch: Batch) -> Step:
        self.source.add(self.encode(batch.source["image"]), self.truth(batch.source))
        if self.target is not None:
            self.target.add(self.encode(batch.target["image"]), batch.target.get("matches"))
        return self.rehearse(batch)

    def rehearse(self, batch: Batch) -> Step:
        losses = self.losses(self.replay * len(batch.source["image"]))
        return Step({name: term / self.updates for name, term in losses.items()})

    def truth(self, source: View) -> Tensor:
        raise NotImplementedError

    def losses(self, samples: int) -> dict[str, Tensor]:
        raise NotImplementedError

    def grid(self, size: Sequence[int]) -> tuple[int, int]:
        return math.ceil(size[0] / self.patch), math.ceil(size[1] / self.patch)

    def encode(self, image: Tensor) -> Tensor:
        """The encoder's maps, each normalised at every position."""
        maps = (F.interpolate(x.float(), self.grid(image.shape[2:]), mode="bilinear") for x in self.encoder(image))
        return torch.cat([F.layer_norm(x.movedim(1, 3), x.shape[1:2]) for x in maps], 3).movedim(3, 1)

    def outputs(self, image: Tensor) -> Tensor:
        return F.interpolate(self.head(self.encode(image)), image.shape[2:], mode="bilinear")


class Depth(FrozenEncoder):
    """The head gives the logarithm of depth, so that its error is relative."""

    def __init__(self, setup: Setup, *, max_depth: float, source_weight: float, **shared: Any) -> None:
        super().__init__(setup, 1, **shared)
        self.max_depth_m, self.source_weight = max_depth, source_weight

    def error(self, features: Tensor, depth_m: Tensor, penalty: Callable[[Tensor], Tensor]) -> Tensor:
        """The mean penalty of the log ratio to the given depth. What is far need only be put beyond the range."""
        far = depth_m > MEASURED * self.max_depth_m
        wanted_m = torch.where(far, self.max_depth_m, depth_m.clamp(min=1))
        log_ratio = self.head(features)[:, 0] - (wanted_m / TYPICAL_DEPTH_M).log()
        return masked_mean(torch.where(far, F.relu(-log_ratio), penalty(log_ratio)), depth_m > 0)

    def truth(self, source: View) -> Tensor:
        return source["depth"]

    def losses(self, samples: int) -> dict[str, Tensor]:
        losses = {"source": self.source_weight * self.error(*self.source.draw(samples), torch.abs)}
        if self.target is not None:
            losses["matches"] = self.error(*self.target.draw(samples), lambda log_ratio: log_ratio.expm1().abs())
        return losses

    def predict(self, view: View) -> Tensor:
        return TYPICAL_DEPTH_M * self.outputs(view["image"]).exp()


class Segmentation(FrozenEncoder):
    teacher: Head | None

    def __init__(self, setup: Setup, *, momentum: float, confidence: float, **shared: Any) -> None:
        super().__init__(setup, len(setup.classes), **shared)
        # A module that is registered as None takes no weights, and lets a file that has some for it load.
        self.register_module("teacher", None if self.target is None else frozen(copy.deepcopy(self.head)))
        self.momentum, self.confidence = momentum, confidence

    def truth(self, source: View) -> Tensor:
        return source["label"][:, None].float()

    def losses(self, samples: int) -> dict[str, Tensor]:
        source, label = self.source.draw(samples)
        label = label.long()
        losses = {"source": cross_entropy(self.head(source), label)}
        if self.target is not None and self.teacher is not None:
            target, _ = self.target.draw(samples)
            guess, trust = trusted_guess(self.teacher(target), self.confidence)
            pasted = random_classes(label[:, 2::4, 2::4])  # as coarse as the features
            fine = pasted.repeat_interleave(4, 1).repeat_interleave(4, 2)
            logits = self.head(torch.where(pasted[:, None], source, target))
            losses["mixed"] = mixed_cross_entropy(logits, fine, label, guess, trust)
        return losses

    def after_step(self, batch: Batch) -> None:
        if self.teacher is not None:
            ema_update(self.teacher, self.head, self.momentum)

    def predict(self, view: View) -> Tensor:
        return self.outputs(view["image"])
