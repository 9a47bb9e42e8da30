"""AdaDepth: Kundu et al., "Unsupervised Content Congruent Adaptation for Depth Estimation", CVPR 2018.

A reconstruction of its feature consistency variant: there is no code, and docs/methods.md says which values are ours.
A depth network learns on the source. Then its encoder's last stage alone learns to fool critics of features and of
depth, while the features that it was given must still be recoverable from those that it makes.
"""

from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, frozen, full_precision, require_at_least
from bench.nn.adversarial import critic_loss, fooling_loss, patch_critic
from bench.nn.backbone import Backbone
from bench.tasks.depth import masked_mean


class UpProjection(nn.Module):
    """Doubles a map. Unpooling with zeros and then a 5x5 convolution is one transposed convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()

        def unpooled() -> list[nn.Module]:
            return [nn.ConvTranspose2d(inputs, outputs, 5, 2, 2, output_padding=1, bias=False), nn.BatchNorm2d(outputs)]

        refined = nn.ReLU(), nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
        self.main, self.shortcut = nn.Sequential(*unpooled(), *refined), nn.Sequential(*unpooled())

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.main(x) + self.shortcut(x))


class FCRN(nn.Module):
    """The depth network of Laina et al. (3DV 2016)."""

    def __init__(self, setup: Setup, *, backbone: str, pretrained: bool, width: int, max_depth: float) -> None:
        super().__init__()
        require_at_least(1, width=width)
        self.encoder = Backbone(backbone, setup.size, pretrained and setup.fresh)
        widths = [k * width for k in (16, 8, 4, 2, 1)]
        self.decoder = nn.Sequential(
            nn.Conv2d(self.encoder.channels[-1], widths[0], 1, bias=False),
            nn.BatchNorm2d(widths[0]),
            *(UpProjection(*pair) for pair in pairwise(widths)),
            nn.Dropout(),
        )
        self.head, self.max_depth_m = nn.Conv2d(width, 1, 3, padding=1), max_depth

    def decode(self, features: Tensor, size: Sequence[int]) -> Tensor:
        """Depth as a share of `max_depth`. The decoder's own size is half the image's."""
        x = self.decoder(features)
        with full_precision(x):
            return F.interpolate(self.head(x.float()).sigmoid(), size, mode="bilinear")

    def forward(self, image: Tensor) -> Tensor:
        """Metres, at the image's size."""
        return self.max_depth_m * self.decode(self.encoder(image)[-1], image.shape[-2:])


def reverse_huber(error: Tensor, known: Tensor) -> Tensor:
    """Linear up to a fifth of the batch's largest error, and quadratic beyond."""
    error = error.abs() * known
    knee = (error.detach().max() / 5).clamp(min=1e-6)
    return masked_mean(torch.where(error <= knee, error, (error.square() + knee.square()) / (2 * knee)), known)


class SourceDepth(Objective):
    def __init__(self, setup: Setup, *, lr: float, betas: Sequence[float], **network: Any) -> None:
        super().__init__()
        self.net, self.lr, self.betas = FCRN(setup, **network), lr, betas

    def phases(self) -> list[Phase]:
        return [Phase([self.losses], [Adam(self, lr=self.lr, betas=self.betas)])]

    def losses(self, batch: Batch) -> Step:
        depth_m = batch.source["depth"].clamp(max=self.net.max_depth_m)
        return Step({"depth": reverse_huber(self.net(batch.source["image"]) - depth_m, depth_m > 0)})

    def predict(self, view: View) -> Tensor:
        return self.net(view["image"])


class Reconstruction(nn.Module):
    """From the output of the encoder's last stage back to its input."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(inputs, outputs, 1)
        self.blocks = nn.Sequential(*(Bottleneck(outputs, outputs // 4) for _ in range(2)))

    def error(self, maps: Sequence[Tensor]) -> Tensor:
        *_, given, made = maps
        return F.l1_loss(self.blocks(F.interpolate(self.narrow(made), given.shape[-2:])).float(), given.float())


class Content(Objective):
    """Fits the reconstruction on the target, before anything is adapted."""

    def __init__(self, setup: Setup, *, encoder: Backbone, lr: float, betas: Sequence[float]) -> None:
        super().__init__()
        self.encoder, self.lr, self.betas = frozen(encoder), lr, betas
        self.reconstruction = Reconstruction(encoder.channels[-1], encoder.channels[-2])

    def phases(self) -> list[Phase]:
        return [Phase([self.losses], [Adam(self, lr=self.lr, betas=self.betas)])]

    def losses(self, batch: Batch) -> Step:
        return Step({"content": self.reconstruction.error(self.encoder(batch.target["image"]))})


@torch.enable_grad()
def last_stage(encoder: Backbone) -> list[nn.Parameter]:
    """The weights that the last map depends on and the one before does not: a ResNet's `layer4`."""
    probe = deepcopy(encoder).eval().requires_grad_()
    given, made = (
        torch.autograd.grad(level.sum(), list(probe.parameters()), retain_graph=True, allow_unused=True)
        for level in probe(probe.mean.new_zeros(1, 3, 32, 32))[-2:]
    )
    reached = zip(encoder.parameters(), given, made, strict=True)
    return [weight for weight, before, after in reached if before is None and after is not None]


def feature_critic(channels: int, width: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs in channels, width, width:
        layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(width, 1, 3, padding=1))


class AdaDepth(Objective):
    def __init__(
        self,
        setup: Setup,
        *,
        net: FCRN,
        reconstruction: Reconstruction,
        width: int,
        content: float,
        lr: float,
        critic_lr: float,
        betas: Sequence[float],
    ) -> None:
        super().__init__()
        require_at_least(1, width=width)
        self.net, self.reconstruction = frozen(net), reconstruction
        self.source_encoder = deepcopy(net.encoder)
        for weight in last_stage(net.encoder):
            weight.requires_grad_()
        self.feature_critic = feature_critic(net.encoder.channels[-1], 4 * width)
        self.depth_critic = patch_critic(width, channels=1, norm=nn.Identity)  # a norm would hide the scale
        self.content, self.lr, self.critic_lr, self.betas = content, lr, critic_lr, betas

    def phases(self) -> list[Phase]:
        adapted = Adam(self.net, self.reconstruction, lr=self.lr, betas=self.betas)
        critics = Adam(self.feature_critic, self.depth_critic, lr=self.critic_lr, betas=self.betas)
        return [Phase([self.losses], [adapted]), Phase([self.criticise], [critics])]

    def losses(self, batch: Batch) -> Step:
        maps = self.net.encoder(batch.target["image"])
        depth = self.net.decode(maps[-1], batch.target["image"].shape[-2:])
        losses = {
            "features": fooling_loss(self.feature_critic(maps[-1])),
            "depth": fooling_loss(self.depth_critic(2 * depth - 1)),
            "content": self.content * self.reconstruction.error(maps),
        }
        return Step(losses, {"features": maps[-1], "depth": depth})

    def criticise(self, batch: Batch) -> Step:
        features = self.source_encoder(batch.source["image"])[-1]
        # Holes and sharp outlines would give the true maps away, so they are filled, and enlarged as predictions are.
        truth = (batch.source["depth"][..., ::2, ::2] / self.net.max_depth_m).clamp(max=1)
        truth = torch.where(truth > 0, truth, self.net.decode(features, truth.shape[-2:]))
        truth = F.interpolate(truth, scale_factor=2, mode="bilinear")
        on_features = map(self.feature_critic, (features, batch.kept["features"]))
        on_depth = (self.depth_critic(2 * depth - 1) for depth in (truth, batch.kept["depth"]))
        return Step({"feature critic": critic_loss(*on_features), "depth critic": critic_loss(*on_depth)})

    def predict(self, view: View) -> Tensor:
        return self.net(view["image"])
