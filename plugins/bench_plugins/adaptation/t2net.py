"""T2Net: Zheng et al., "Synthetic-to-Realistic Translation for Solving Single-Image Depth Estimation Tasks", 2018.

One stage: a one-way translator and the depth network learn together, against critics of images and of features.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, require_at_least
from bench.nn import unet
from bench.nn.adversarial import ImagePool, critic_loss, fooling_loss, patch_critic
from bench.nn.layers import initialise, reflected_conv
from bench.tasks import TaskNetwork, task_network
from bench.tasks.stereo import pyramid_smoothness

CLIP = 0.01  # the feature critic's weights stay within this


def translator(width: int) -> nn.Module:
    activation, wide = nn.PReLU(), 2 * width
    return nn.Sequential(
        unet.stem(width, activation),
        unet.down(width, wide, activation),
        unet.down(wide, wide, activation),
        *(unet.Context(wide, 1, activation) for _ in range(7)),
        unet.up(wide, wide, wide, activation),
        unet.up(wide, wide, width, activation),
        reflected_conv(width, 3, 7),
        nn.Tanh(),
    )


def feature_critic(channels: int, grid: Sequence[int]) -> nn.Module:
    """Pooling to a fixed grid changes nothing at the paper's size, and allows any other."""
    activation = nn.PReLU()
    return nn.Sequential(
        nn.AdaptiveAvgPool2d((grid[0], grid[1])),
        nn.Flatten(),
        *(nn.Linear(channels * grid[0] * grid[1], channels), activation),
        *(nn.Linear(channels, channels), activation),
        nn.Linear(channels, 1),
    )


def kaiming(net: TaskNetwork) -> None:
    """Draw a task network's weights as T2Net does. A timm encoder keeps its own."""
    initialise(net if isinstance(net.encoder, unet.Encoder) else net.decoder, nn.init.kaiming_normal_)


class ImageAdaptation(Objective):
    """T2Net without its feature critic, which is also how DESC begins."""

    def __init__(
        self,
        setup: Setup,
        *,
        pool: int,
        d_every: int,
        supervision: float,
        identity: float,
        smoothness: float,
        lr: float,
        betas: Sequence[float],
        style_lr: float,
        style_betas: Sequence[float],
        **network: Any,
    ) -> None:
        super().__init__()
        require_at_least(1, d_every=d_every)
        self.net = task_network(setup, **network)
        self.size_multiple = self.net.size_multiple
        self.to_target = translator(network["width"])
        self.image_critic = patch_critic(network["width"], norm=nn.BatchNorm2d, activation=nn.PReLU(), first_bias=False)
        self.pool = ImagePool(pool, setup.size)
        self.supervision, self.identity, self.smoothness = supervision, identity, smoothness
        self.d_every, self.lr, self.betas, self.style_lr, self.style_betas = d_every, lr, betas, style_lr, style_betas

    def critics(self) -> list[nn.Module]:
        return [self.image_critic]

    def phases(self) -> list[Phase]:
        net = Adam(self.net, lr=self.lr, betas=self.betas)
        generator = Adam(self.to_target, lr=self.style_lr, betas=self.style_betas)
        critics = Adam(*self.critics(), lr=self.style_lr, betas=self.style_betas)
        return [Phase([self.losses], [net, generator]), Phase([self.criticise], [critics], every=self.d_every)]

    def losses(self, batch: Batch) -> Step:
        real = batch.target["image"]
        fake, unchanged = self.to_target(torch.cat([batch.source["image"], real])).chunk(2)
        # A pass for each. In one batch, the real half has next to no loss and drifts to where it suits the batch norm.
        fake_maps, real_maps = self.net.encoder(fake), self.net.encoder(real)
        on_fake, on_real = self.net.decode(fake_maps), self.net.decode(real_maps)
        losses = {
            "adversarial": fooling_loss(self.image_critic(fake)),
            "identity": self.identity * F.l1_loss(unchanged, real),
            "depth": self.supervision * self.net.loss(on_fake, batch.source),
            "smoothness": self.smoothness * pyramid_smoothness(on_real, real),
        }
        return Step(losses, {"fake": fake, "fake_features": fake_maps[-1], "real_features": real_maps[-1]})

    def criticise(self, batch: Batch) -> Step:
        images = map(self.image_critic, (batch.target["image"], self.pool(batch.kept["fake"])))
        return Step({"image critic": critic_loss(*images)})

    def predict(self, view: View) -> Tensor:
        return self.net.predict(view["image"])


class T2Net(ImageAdaptation):
    def __init__(self, setup: Setup, *, grid: Sequence[int], features: float, **images: Any) -> None:
        require_at_least(1, grid=min(grid))
        super().__init__(setup, **images)
        self.feature_critic, self.features = feature_critic(self.net.feature_channels, grid), features
        initialise(nn.ModuleList([self.to_target, *self.critics()]), nn.init.kaiming_normal_)
        kaiming(self.net)

    def critics(self) -> list[nn.Module]:
        return [self.image_critic, self.feature_critic]

    def losses(self, batch: Batch) -> Step:
        step = super().losses(batch)
        step.losses["features"] = self.features * fooling_loss(self.feature_critic(step.keep["fake_features"]))
        return step

    def criticise(self, batch: Batch) -> Step:
        features = map(self.feature_critic, (batch.kept["real_features"], batch.kept["fake_features"]))
        return Step(super().criticise(batch).losses | {"feature critic": critic_loss(*features)})

    def after_step(self, batch: Batch) -> None:
        for parameter in self.feature_critic.parameters():
            parameter.clamp_(-CLIP, CLIP)
