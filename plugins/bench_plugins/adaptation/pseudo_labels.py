"""A teacher's guesses as labels, and class mixing (Tranheden et al., WACV 2021). Label maps are B x H x W."""

import torch
from torch import Tensor

from bench.data.dataset import IGNORE
from bench.tasks.segmentation import cross_entropy


def trusted_guess(logits: Tensor, confidence: float) -> tuple[Tensor, Tensor]:
    """The likeliest classes, and each image's trust (B x 1 x 1): the share of its guesses above `confidence`."""
    certainty, guess = logits.softmax(1).max(1)
    return guess, (certainty > confidence).float().mean((1, 2), keepdim=True)


def random_classes(label: Tensor, share: float = 0.5) -> Tensor:
    """For each image, the positions whose class is in a random share of the classes."""
    chosen = torch.rand(len(label), IGNORE + 1, device=label.device) < share
    return chosen.gather(1, label.flatten(1)).view_as(label) & (label != IGNORE)


def mixed_cross_entropy(logits: Tensor, pasted: Tensor, label: Tensor, guess: Tensor, trust: Tensor) -> Tensor:
    """Against the source's label where that is pasted, and elsewhere against the guess, which weighs by its trust."""
    return cross_entropy(logits, torch.where(pasted, label, guess), torch.where(pasted, 1, trust))
