"""CycleGAN: Zhu et al., "Unpaired Image-to-Image Translation using Cycle-Consistent Adversarial Networks", 2017."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, require_at_least
from bench.nn.adversarial import ImagePool, critic_loss, fooling_loss, patch_critic
from bench.nn.generator import ResnetGenerator
from bench.nn.layers import size_multiple


class CycleGAN(Objective):
    """`identity` is relative to `cycle`, as in the paper: the identity terms weigh `cycle * identity`."""

    depth_fields = ("guide",)

    def __init__(
        self,
        setup: Setup,
        *,
        width: int,
        cycle: float,
        identity: float,
        pool: int,
        d_every: int,
        lr: float,
        betas: Sequence[float],
        **generator: Any,
    ) -> None:
        super().__init__()
        require_at_least(1, width=width, d_every=d_every)
        self.to_target = self.generator(setup, width, **generator)
        self.to_source = self.generator(setup, width, **generator)
        self.size_multiple = size_multiple(self.to_target)
        self.target_critic, self.source_critic = self.critic(width), self.critic(width)
        self.target_pool, self.source_pool = ImagePool(pool, setup.size), ImagePool(pool, setup.size)
        self.cycle, self.identity, self.d_every, self.lr, self.betas = cycle, identity, d_every, lr, betas

    def generator(self, setup: Setup, width: int, blocks: int) -> nn.Module:
        return ResnetGenerator(width, blocks)

    def critic(self, width: int) -> nn.Module:
        return patch_critic(width)

    def phases(self) -> list[Phase]:
        generators = Adam(self.to_target, self.to_source, lr=self.lr, betas=self.betas)
        critics = Adam(self.target_critic, self.source_critic, lr=self.lr, betas=self.betas)
        return [
            Phase([self.source_half, self.target_half], [generators]),
            Phase([self.criticise], [critics], every=self.d_every),
        ]

    def source_half(self, batch: Batch) -> Step:
        return self.round_trip(batch.source, "target", self.to_target, self.to_source, self.target_critic)

    def target_half(self, batch: Batch) -> Step:
        return self.round_trip(batch.target, "source", self.to_source, self.to_target, self.source_critic)

    def round_trip(self, view: View, look: str, there: nn.Module, back: nn.Module, critic: nn.Module) -> Step:
        """The terms that start from one domain's images. Its fake is kept as `fake_<look>`."""
        image, guide = view["image"], view.get("guide")
        fake = there(image, guide)
        # The way back must undo the translation and, for the identity term, leave the original alone. One pass serves.
        given = [fake, image] if self.identity else [fake]
        restored, *unchanged = back(torch.cat(given), None if guide is None else torch.cat([guide] * len(given))).chunk(
            len(given)
        )
        losses = {"adversarial": fooling_loss(critic(fake)), "cycle": self.cycle * F.l1_loss(restored, image)}
        if unchanged:
            losses["identity"] = self.cycle * self.identity * F.l1_loss(unchanged[0], image)
        return Step(losses, {f"fake_{look}": fake})

    def criticise(self, batch: Batch) -> Step:
        target = self.target_critic(torch.cat([batch.target["image"], self.target_pool(batch.kept["fake_target"])]))
        source = self.source_critic(torch.cat([batch.source["image"], self.source_pool(batch.kept["fake_source"])]))
        return Step({"critic": critic_loss(*target.chunk(2)) + critic_loss(*source.chunk(2))})

    def predict(self, view: View) -> Tensor:
        return self.to_target(view["image"], view.get("guide"))
