"""GASDA: Zhao et al., "Geometry-Aware Symmetric Domain Adaptation for Monocular Depth Estimation", CVPR 2019.

Two depth networks: one is fed images with the target's look, the other images with the source's. It follows the
official code's joint updates and weights; docs/methods.md lists the departures.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, frozen
from bench.nn.layers import size_multiple
from bench.tasks import TaskNetwork
from bench.tasks.stereo import photometric, pyramid_smoothness
from bench_plugins.adaptation.supervised import Supervised
from bench_plugins.translators.cyclegan import CycleGAN


def geometry(net: TaskNetwork, outputs: Sequence[Tensor], target: View) -> Tensor:
    """How badly the right view, warped by the predicted depth, rebuilds the left. Both are untranslated."""
    disparities = (target["stereo"][:, None, None, None] / (net.prediction(output) + 1e-6) for output in outputs)
    return torch.stack([photometric(target["image"], target["right"], -shift) for shift in disparities]).sum()


class OneWay(Supervised):
    """One depth network, on a batch of both domains that a frozen translator has given one `look`."""

    def __init__(self, setup: Setup, *, look: str, geometry: float, smoothness: float, **supervised: Any) -> None:
        super().__init__(setup, **supervised)
        self.look, self.geometry, self.smoothness = look, geometry, smoothness
        if look != "target" and self.translator is not None:
            self.size_multiple = size_multiple(self.translator, self.net)

    def styled(self, view: View, domain: str) -> Tensor:
        return view["image"] if domain == self.look else self.translated(view)

    def losses(self, batch: Batch) -> Step:
        outputs = self.net(torch.cat([self.styled(batch.source, "source"), self.styled(batch.target, "target")]))
        on_source, on_target = zip(*(output.chunk(2) for output in outputs), strict=True)
        return Step(
            {
                "depth": self.net.loss(on_source, batch.source),
                "geometry": self.geometry * geometry(self.net, on_target, batch.target),
                "smoothness": self.smoothness * pyramid_smoothness(on_target, batch.target["image"]),
            }
        )

    def predict(self, view: View) -> Tensor:
        return self.net.predict(self.styled(view, "target"))


class Joint(Objective):
    """Both depth networks and the translator learn together, and the depth losses reach the translator."""

    def __init__(
        self,
        setup: Setup,
        *,
        style: CycleGAN,
        target_net: TaskNetwork,
        source_net: TaskNetwork,
        lr: float,
        betas: Sequence[float],
        style_lr: float,
        style_betas: Sequence[float],
        cycle: float,
        identity: float,
        **weights: float,
    ) -> None:
        super().__init__()
        self.style, self.target_net, self.source_net = style, target_net, source_net
        self.size_multiple = size_multiple(style.to_source, target_net, source_net)
        style.cycle, style.identity = cycle, identity
        for module in (*target_net.modules(), *source_net.modules()):
            if isinstance(module, nn.BatchNorm2d):
                frozen(module)
        self.lr, self.betas, self.style_lr, self.style_betas, self.weights = lr, betas, style_lr, style_betas, weights

    def phases(self) -> list[Phase]:
        style = self.style
        nets = Adam(self.target_net, self.source_net, lr=self.lr, betas=self.betas)
        generators = Adam(style.to_target, style.to_source, lr=self.style_lr, betas=self.style_betas)
        critics = Adam(style.target_critic, style.source_critic, lr=self.style_lr, betas=self.style_betas)
        return [Phase([self.source_half, self.target_half], [nets, generators]), Phase([style.criticise], [critics])]

    def source_half(self, batch: Batch) -> Step:
        step, source = self.style.source_half(batch), batch.source
        translated = self.target_net.loss(self.target_net(step.keep["fake_target"]), source)
        direct = self.source_net.loss(self.source_net(source["image"]), source)
        return Step(step.losses | {"depth": self.weights["supervision"] * (translated + direct)}, step.keep)

    def target_half(self, batch: Batch) -> Step:
        step, target = self.style.target_half(batch), batch.target
        direct, translated = self.target_net(target["image"]), self.source_net(step.keep["fake_source"])
        terms = {
            "geometry": geometry(self.target_net, direct, target) + geometry(self.source_net, translated, target),
            "smoothness": pyramid_smoothness(direct, target["image"]) + pyramid_smoothness(translated, target["image"]),
            "consistency": torch.stack([F.l1_loss(*pair) for pair in zip(direct, translated, strict=True)]).sum(),
        }
        return Step(step.losses | {name: self.weights[name] * term for name, term in terms.items()}, step.keep)

    def predict(self, view: View) -> Tensor:
        translated = self.style.to_source(view["image"], view.get("guide"))
        return (self.target_net.predict(view["image"]) + self.source_net.predict(translated)) / 2
