"""DESC: Lopez-Rodriguez and Mikolajczyk, "Domain Adaptation for Depth Estimation via Semantic Consistency", BMVC 2020.

A depth network that began as T2Net's gets two teachers on the target: a second one that sees only classes and edges,
and the apparent size of objects. It follows the official code; docs/methods.md lists the departures.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, frozen, full_precision, require_at_least
from bench.tasks import task_network
from bench.tasks.depth import DepthNetwork, masked_mean
from bench.tasks.stereo import pyramid_smoothness
from bench_plugins.adaptation.canny import canny
from bench_plugins.adaptation.t2net import ImageAdaptation, kaiming

IDS = 256


def classes_and_edges(view: View) -> Tensor:
    """The class's id as a plain number, and edges as -1 or 1. A third, empty channel lets any encoder take it."""
    edges = 2.0 * canny(view["image"], 100, 200) - 1
    return torch.cat([view["class_ids"], edges, torch.zeros_like(edges)], 1)


class Instances(NamedTuple):
    """A fixed number of places for each picture's instances, some of them empty."""

    masks: Tensor
    """B x N x H x W."""
    depth_m: Tensor
    """B x N: how far away each is, if it is as tall as predicted."""
    magnification: Tensor
    """B x N: its height in metres for each metre of depth."""


class Heights(nn.Module):
    """Predicts how tall each instance is from its shape, its class and its box."""

    def __init__(self, width: int, instances: int, mask_size: Sequence[int], box_scale: Sequence[float]) -> None:
        super().__init__()
        require_at_least(1, instances=instances)
        require_at_least(31, mask_size=min(mask_size))
        self.shape = nn.Sequential(
            *(nn.Conv2d(1, width // 2, 3, stride=2), nn.ReLU()),
            *(nn.Conv2d(width // 2, width, 3, stride=2), nn.ReLU()),
            *(nn.Conv2d(width, width, 3, stride=2), nn.ReLU()),
            nn.Conv2d(width, width, 3, stride=2),
        )
        self.embedding = nn.Embedding(IDS, width // 2)
        self.head = nn.Sequential(
            nn.Linear(width + width // 2 + 4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)
        )
        self.instances, self.mask_size, self.box_scale = instances, mask_size, box_scale

    def forward(self, view: View) -> Instances:
        ids = view["instance_ids"]
        masks = ids == torch.arange(1, self.instances + 1, device=ids.device)[:, None, None]
        (top, bottom), (left, right) = extent(masks.any(3)), extent(masks.any(2))
        rows, columns = steps(top, bottom, self.mask_size[0]), steps(left, right, self.mask_size[1])
        cut = masks.take_along_dim(rows[..., None], 2).take_along_dim(columns[..., None, :], 3)
        shape = self.shape(cut.flatten(0, 1)[:, None].float()).amax((2, 3)).unflatten(0, masks.shape[:2])
        category = self.embedding((view["class_ids"] * masks).amax((2, 3)).long())
        down, across = self.box_scale[0] / ids.shape[2], self.box_scale[1] / ids.shape[3]
        box = torch.stack([left * across, top * down, right * across, bottom * down], 2)
        with full_precision(box):
            height_m = self.head(torch.cat([shape.float(), category, box], 2))[..., 0]
        magnification = (bottom - top) / (ids.shape[2] * view["focal"][:, None])
        return Instances(masks, height_m / magnification, magnification)


def extent(present: Tensor) -> tuple[Tensor, Tensor]:
    """The first place along the last axis that is set, and the one after the last. The whole axis if none is."""
    return present.byte().argmax(-1), present.shape[-1] - present.flip(-1).byte().argmax(-1)


def steps(start: Tensor, end: Tensor, count: int) -> Tensor:
    """The places that resizing from `start` to `end` by nearest neighbour reads."""
    return start[..., None] + torch.arange(count, device=start.device) * (end - start)[..., None] // count


def height_loss(found: Instances, depth_m: Tensor, max_depth_m: float) -> Tensor:
    """Metres from the heights that the instances' median depths imply. 0 if none is within range."""
    median_m = torch.where(found.masks & (depth_m > 0), depth_m, torch.nan).flatten(2).nanmedian(2).values
    return masked_mean(found.magnification * (found.depth_m - median_m.nan_to_num()).abs(), median_m < max_depth_m)


def instance_loss(found: Instances, output: Tensor, net: DepthNetwork, scale: Tensor) -> Tensor:
    """The output's error on instances, whose sizes may all be `scale` times the source's. 0 if there are none.

    Without the factor in front, the scale could grow until every object is at the camera.
    """
    depth_m = torch.minimum(found.depth_m.clamp(min=0), net.max_depth_m * scale.detach()) / scale
    prior = ((2 * depth_m / net.max_depth_m - 1)[..., None, None] * found.masks).sum(1, keepdim=True)
    return scale * masked_mean((output - prior).abs(), found.masks.any(1, keepdim=True))


class Semantic(Objective):
    """The two teachers learn on the source."""

    def __init__(
        self,
        setup: Setup,
        *,
        instances: int,
        mask_size: Sequence[int],
        box_scale: Sequence[float],
        supervision: float,
        lr: float,
        betas: Sequence[float],
        **network: Any,
    ) -> None:
        super().__init__()
        self.net = task_network(setup, **network)
        kaiming(self.net)
        self.heights = Heights(network["width"], instances, mask_size, box_scale)
        self.max_depth_m, self.supervision, self.lr, self.betas = network["max_depth"], supervision, lr, betas

    def phases(self) -> list[Phase]:
        return [Phase([self.losses], [Adam(self, lr=self.lr, betas=self.betas)])]

    def losses(self, batch: Batch) -> Step:
        source = batch.source
        terms = {
            "semantic depth": self.net.loss(self.net(classes_and_edges(source)), source),
            "height": height_loss(self.heights(source), source["depth"], self.max_depth_m),
        }
        return Step({name: self.supervision * term for name, term in terms.items()})


class Images(ImageAdaptation):
    """The depth network and the translator learn as T2Net's do, but the critic too starts as PyTorch draws it."""

    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup, **settings)
        kaiming(self.net)
        for module in self.image_critic.modules():
            if isinstance(module, nn.Conv2d | nn.BatchNorm2d):
                module.reset_parameters()


class DESC(Objective):
    """The depth network and both its teachers learn together."""

    def __init__(
        self,
        setup: Setup,
        *,
        net: DepthNetwork,
        translator: nn.Module,
        semantic_net: DepthNetwork,
        heights: Heights,
        supervision: float,
        smoothness: float,
        consistency: float,
        prior: float,
        lr: float,
        betas: Sequence[float],
    ) -> None:
        super().__init__()
        self.net, self.to_target, self.semantic_net, self.heights = net, frozen(translator), semantic_net, heights
        self.size_multiple = net.size_multiple
        self.scale = nn.Parameter(torch.ones(()))
        self.supervision, self.smoothness, self.consistency, self.prior = supervision, smoothness, consistency, prior
        self.lr, self.betas = lr, betas

    def phases(self) -> list[Phase]:
        return [Phase([self.losses], [Adam(self, lr=self.lr, betas=self.betas)])]

    def losses(self, batch: Batch) -> Step:
        source, target = batch.source, batch.target
        on_source, on_target = unrecorded(self.net, self.to_target(source["image"])), self.net(target["image"])
        semantic = self.semantic_net(torch.cat([classes_and_edges(source), classes_and_edges(target)]))
        semantic_source, semantic_target = semantic[-1].chunk(2)
        return Step(
            {
                "depth": self.supervision * self.net.loss(on_source, source),
                "semantic depth": self.supervision * self.semantic_net.loss([semantic_source], source),
                "height": self.supervision * height_loss(self.heights(source), source["depth"], self.net.max_depth_m),
                "smoothness": self.smoothness * pyramid_smoothness(on_target, target["image"]),
                "consistency": self.consistency * F.l1_loss(semantic_target, on_target[-1]),
                "instances": self.prior * instance_loss(self.heights(target), on_target[-1], self.net, self.scale),
            }
        )

    def predict(self, view: View) -> Tensor:
        return self.net.predict(view["image"])


def unrecorded(net: nn.Module, image: Tensor) -> list[Tensor]:
    """A pass with the batch's own statistics that leaves the running ones as they are."""
    momenta = [(module, module.momentum) for module in net.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm, _ in momenta:
        norm.momentum = 0.0
    outputs = net(image)
    for norm, momentum in momenta:
        norm.momentum = momentum
    return outputs
