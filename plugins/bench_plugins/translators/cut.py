"""CUT: Park et al., "Contrastive Learning for Unpaired Image-to-Image Translation", ECCV 2020."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, full_precision, require_at_least
from bench.nn.adversarial import critic_loss, fooling_loss
from bench.nn.generator import Residual
from bench.nn.layers import Blur, Reflect, initialise, instance_norm, reflected_conv

xavier = partial(nn.init.xavier_normal_, gain=0.02)


def halve() -> nn.Module:
    return nn.Sequential(Reflect(1), Blur(3, stride=2))


class Generator(nn.Module):
    """CycleGAN's generator with anti-aliased resampling. Bilinear doubling is the [1, 3, 3, 1] filter."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()

        def activated(conv: nn.Conv2d) -> list[nn.Module]:
            return [conv, instance_norm(conv.out_channels), nn.ReLU()]

        layers = [Reflect(3), *activated(nn.Conv2d(3, width, 7))]
        self.taps = {0: 3}  # a layer's index and its channels: the padded input, both widenings, blocks 1 and 5
        for channels in width, 2 * width:
            self.taps[len(layers)] = 2 * channels
            layers += [*activated(nn.Conv2d(channels, 2 * channels, 3, padding=1)), halve()]
        self.taps |= {len(layers) + block: 4 * width for block in (0, min(4, blocks - 1))}
        layers += [Residual(4 * width) for _ in range(blocks)]
        for channels in 2 * width, width:
            layers += [
                nn.Upsample(scale_factor=2, mode="bilinear"),
                *activated(nn.Conv2d(2 * channels, channels, 3, padding=1)),
            ]
        self.layers = initialise(nn.ModuleList([*layers, reflected_conv(width, 3, 7), nn.Tanh()]), xavier)

    def forward(self, x: Tensor, encode_only: bool = False) -> tuple[Tensor, list[Tensor]]:
        """The last layer's output, and the tapped maps on the way."""
        maps = []
        for index, layer in enumerate(self.layers):
            x = layer(x)
            if index in self.taps:
                maps.append(x)
            if encode_only and len(maps) == len(self.taps):
                break
        return x, maps


def critic(width: int) -> nn.Module:
    """The PatchGAN, with a blur in place of each stride."""
    layers = [nn.Conv2d(3, width, 4, padding=1), nn.LeakyReLU(0.2), halve()]
    for channels in width, 2 * width, 4 * width:
        layers += [nn.Conv2d(channels, 2 * channels, 4, padding=1), instance_norm(2 * channels), nn.LeakyReLU(0.2)]
        layers += [halve()] if channels < 4 * width else []
    return initialise(nn.Sequential(*layers, nn.Conv2d(8 * width, 1, 4, padding=1)), xavier)


def patch_loss(queries: Tensor, keys: Tensor, temperature: float) -> Tensor:
    """Each of an image's N patches (B x N x C) must pick its own position among the N."""
    with full_precision(queries):
        logits = F.normalize(queries.float(), dim=2) @ F.normalize(keys.float(), dim=2).mT / temperature
    return -logits.log_softmax(2).diagonal(dim1=1, dim2=2).mean()


class CUT(Objective):
    size_multiple = 4

    def __init__(
        self,
        setup: Setup,
        *,
        width: int,
        blocks: int,
        patches: int,
        temperature: float,
        lr: float,
        betas: Sequence[float],
    ) -> None:
        super().__init__()
        require_at_least(1, width=width, patches=patches)
        self.generator, self.critic, wide = Generator(width, blocks), critic(width), 4 * width
        heads = (
            nn.Sequential(nn.Linear(c, wide), nn.ReLU(), nn.Linear(wide, wide)) for c in self.generator.taps.values()
        )
        self.heads = initialise(nn.ModuleList(heads), xavier)
        self.patches, self.temperature, self.lr, self.betas = patches, temperature, lr, betas

    def phases(self) -> list[Phase]:
        return [
            Phase([self.criticise], [Adam(self.critic, lr=self.lr, betas=self.betas)]),
            Phase([self.generate], [Adam(self.generator, self.heads, lr=self.lr, betas=self.betas)]),
        ]

    def generate(self, batch: Batch) -> Step:
        # The mean over both domains is the paper's half of NCE(s, G(s)) + NCE(t, G(t)).
        outputs, before = self.generator(torch.cat([batch.source["image"], batch.target["image"]]))
        _, after = self.generator(outputs, encode_only=True)
        terms = []
        for head, original, translated in zip(self.heads, before, after, strict=True):
            keys, queries = original.detach().flatten(2).mT, translated.flatten(2).mT
            places = torch.rand(keys.shape[1], device=keys.device).argsort()[: self.patches]
            terms.append(patch_loss(head(queries[:, places]), head(keys[:, places]).detach(), self.temperature))
        adversarial = fooling_loss(self.critic(outputs.chunk(2)[0]))
        return Step({"adversarial": adversarial, "contrast": torch.stack(terms).mean()})

    def criticise(self, batch: Batch) -> Step:
        both = torch.cat([batch.target["image"], self.predict(batch.source)])
        return Step({"critic": critic_loss(*self.critic(both).chunk(2))})

    def predict(self, view: View) -> Tensor:
        return self.generator(view["image"])[0]
