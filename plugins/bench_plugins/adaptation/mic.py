"""MIC: masked image consistency (Hoyer et al., CVPR 2023), on DAFormer's self-training (Hoyer et al., CVPR 2022).

A student learns from source labels, from target images with source classes pasted in, and from target images that are
mostly hidden. Its running average labels the whole target image for both. Rare-class sampling and the optimiser are
settings of the trainer. HRDA's crops are left out; docs/methods.md lists the other departures.
"""

import copy
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import Adam, Batch, Objective, Phase, Setup, Step, View, frozen, require_at_least
from bench.errors import BenchError
from bench.nn.ema import ema_update
from bench.nn.photometric import blurred, hue_shifted, jittered
from bench.tasks.depth import masked_mean
from bench.tasks.segmentation import cross_entropy, object_classes
from bench_plugins.adaptation.daformer import DAFormer
from bench_plugins.adaptation.pseudo_labels import mixed_cross_entropy, random_classes, trusted_guess

JITTERED_SHARE = 0.8
BLUR_SIGMAS_PX = (0.15, 1.15)


def distorted(image: Tensor, colour_jitter: float, blur: float) -> Tensor:
    """Most images get colours that are off by up to `colour_jitter`, and the share `blur` of them are blurred."""
    jitters, blurs, sigma, *draws = torch.rand(7, len(image), 1, 1, 1, device=image.device)
    brightness, contrast, saturation, hue = (colour_jitter * (2 * x - 1) * (jitters < JITTERED_SHARE) for x in draws)
    image = hue_shifted(jittered(image, 1 + brightness, 1 + contrast, 1 + saturation), hue).clamp(-1, 1)
    least, most = BLUR_SIGMAS_PX
    return torch.where(blurs < blur, blurred(image, least + (most - least) * sigma), image)


def random_blocks(image: Tensor, side_px: int, share: float) -> Tensor:
    """B x 1 x H x W: the pixels of a random share of the image's squares."""
    grid = [max(round(side / side_px), 1) for side in image.shape[2:]]
    return F.interpolate(torch.rand(len(image), 1, *grid, device=image.device), image.shape[2:]) < share


def feature_distance(features: Tensor, reference: Tensor, label: Tensor, objects: Tensor, coverage: float) -> Tensor:
    """The mean Euclidean distance, over the positions of which one of the classes `objects` covers enough."""
    shares = F.interpolate((label[:, None] == objects[:, None, None]).float(), features.shape[2:], mode="area")
    distance = torch.linalg.vector_norm(features.float() - reference.float(), dim=1)
    return masked_mean(distance, shares.amax(1) >= coverage)


def inside(size: tuple[int, int], top: float, bottom: float, sides: float) -> Tensor:
    """H x W: the pixels within borders that are given as shares of the height and the width."""
    height, width = size
    mask = torch.zeros(size, dtype=torch.bool)
    rows = slice(round(top * height), height - round(bottom * height))
    mask[rows, round(sides * width) : width - round(sides * width)] = True
    return mask


def teacher_of(student: nn.Module) -> nn.Module:
    """A copy without dropout. Its batch norm follows the target batch, as only parameters are averaged."""
    teacher = frozen(copy.deepcopy(student))
    for layer in teacher.modules():
        if hasattr(layer, "running_mean"):
            layer.training = True
    return teacher


class MIC(Objective):
    size_multiple = 1
    objects: Tensor
    inside: Tensor
    steps_done: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        backbone: str,
        pretrained: bool,
        width: int,
        dropout: float,
        lr: float,
        betas: Sequence[float],
        momentum: float,
        confidence: float,
        borders: Sequence[float],
        mixed: float,
        pasted: float,
        colour_jitter: float,
        blur: float,
        masked: float,
        hidden: float,
        block: int,
        distance: float,
        objects: str,
        coverage: float,
    ) -> None:
        super().__init__()
        require_at_least(1, width=width, block=block)
        require_shares(dropout=dropout, momentum=momentum, confidence=confidence, pasted=pasted, hidden=hidden)
        require_shares(colour_jitter=colour_jitter, blur=blur, coverage=coverage)
        top, bottom, sides = borders
        if top + bottom >= 1 or 2 * sides >= 1:
            raise BenchError(f"borders={borders} leave no pixel. Give the top, the bottom and each side as shares.")
        held = object_classes(setup, objects) if distance else []

        self.net = DAFormer(setup, backbone=backbone, pretrained=pretrained, width=width, dropout=dropout)
        self.teacher = teacher_of(self.net) if mixed or masked else None
        self.reference = frozen(copy.deepcopy(self.net.encoder)) if held else None
        self.register_buffer("objects", torch.tensor(held, dtype=torch.long), persistent=False)
        self.register_buffer("inside", inside(setup.size, top, bottom, sides), persistent=False)
        self.register_buffer("steps_done", torch.zeros((), dtype=torch.long), persistent=False)
        self.lr, self.betas, self.momentum, self.confidence = lr, betas, momentum, confidence
        self.mixed, self.pasted, self.colour_jitter, self.blur = mixed, pasted, colour_jitter, blur
        self.masked, self.hidden, self.block = masked, hidden, block
        self.distance, self.coverage = distance, coverage

    def phases(self) -> list[Phase]:
        weights = {self.on_source: 1, self.on_mixed: self.mixed, self.on_masked: self.masked}
        losses = [function for function, weight in weights.items() if weight]
        return [Phase(losses, [Adam(self.net, lr=self.lr, betas=self.betas)])]

    def on_source(self, batch: Batch) -> Step:
        image, label = batch.source["image"], batch.source["label"]
        maps = self.net.encoder(image)
        losses = {"source": cross_entropy(self.net.decoder(maps, image.shape[2:]), label)}
        if self.reference is not None:
            apart = feature_distance(maps[-1], self.reference(image)[-1], label, self.objects, self.coverage)
            losses["distance"] = self.distance * apart
        return Step(losses)

    def on_mixed(self, batch: Batch) -> Step:
        label, (guess, trust) = batch.source["label"], self.pseudo_labels(batch)
        pasted = random_classes(label, self.pasted)
        image = torch.where(pasted[:, None], batch.source["image"], batch.target["image"])
        logits = self.net(distorted(image, self.colour_jitter, self.blur))
        loss = mixed_cross_entropy(logits, pasted, label, guess, trust)
        return Step({"mixed": self.mixed * loss}, keep={"guess": guess, "trust": trust})

    def on_masked(self, batch: Batch) -> Step:
        guess, trust = self.pseudo_labels(batch)
        image = distorted(batch.target["image"], self.colour_jitter, self.blur)
        blank = 2 * self.net.encoder.mean - 1  # which the encoder normalises to zero
        logits = self.net(torch.where(random_blocks(image, self.block, self.hidden), blank, image))
        return Step({"masked": self.masked * cross_entropy(logits, guess, trust)})

    def pseudo_labels(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The teacher's guesses for the target images and their weights, both B x H x W. It runs once a step."""
        if "guess" in batch.kept:
            return batch.kept["guess"], batch.kept["trust"]
        assert self.teacher is not None
        guess, trust = trusted_guess(self.teacher(batch.target["image"]), self.confidence)
        return guess, trust * self.inside

    def after_step(self, batch: Batch) -> None:
        """The teacher starts as the plain mean of the students so far, so that it soon forgets the untrained one."""
        self.steps_done.add_(1)
        if self.teacher is not None:
            ema_update(self.teacher, self.net, (self.steps_done / (self.steps_done + 1)).clamp(max=self.momentum))

    def predict(self, view: View) -> Tensor:
        return self.net(view["image"])


def require_shares(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value <= 1:
            raise BenchError(f"{name}={value:g} is not a share. Give 0 to 1.")
