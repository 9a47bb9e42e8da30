"""The 70x70 PatchGAN, the least-squares and cross-entropy GAN losses, and the pool of past fakes."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.api import require_at_least
from bench.nn.layers import initialise, instance_norm


def patch_critic(
    width: int,
    channels: int = 3,
    norm: Callable[[int], nn.Module] = instance_norm,
    activation: nn.Module | None = None,
    first_bias: bool = True,
) -> nn.Sequential:
    """One logit for each patch of the image."""
    activation = activation or nn.LeakyReLU(0.2, inplace=True)
    layers = [nn.Conv2d(channels, width, 4, stride=2, padding=1, bias=first_bias), activation]
    for inputs, stride in (width, 2), (2 * width, 2), (4 * width, 1):
        conv = nn.Conv2d(inputs, 2 * inputs, 4, stride=stride, padding=1, bias=norm is not nn.BatchNorm2d)
        layers += [conv, norm(2 * inputs), activation]
    return initialise(nn.Sequential(*layers, nn.Conv2d(8 * width, 1, 4, padding=1)))


def fooling_loss(fake_logits: Tensor) -> Tensor:
    return (fake_logits.float() - 1).square().mean()


def critic_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    return (fooling_loss(real_logits) + fake_logits.float().square().mean()) / 2


def as_real(logits: Tensor) -> Tensor:
    """The cross-entropy of calling these logits real."""
    return F.softplus(-logits.float()).mean()


def as_fake(logits: Tensor) -> Tensor:
    return F.softplus(logits.float()).mean()


class ImagePool(nn.Module):
    """Once full, swaps each fake for a stored one half of the time (Shrivastava et al., CVPR 2017)."""

    images: Tensor
    seen: Tensor

    def __init__(self, capacity: int, size: tuple[int, int]) -> None:
        super().__init__()
        require_at_least(0, pool=capacity)
        self.register_buffer("images", torch.zeros(capacity, 3, *size), persistent=False)
        self.register_buffer("seen", torch.zeros(1, dtype=torch.long), persistent=False)

    def forward(self, fakes: Tensor) -> Tensor:
        capacity = len(self.images)
        if capacity == 0:
            return fakes
        shown = []
        # Choices are tensors, not branches, so that the host never waits for the device.
        for fake in fakes.float().split(1):
            filling = self.seen < capacity
            swap = ~filling & (torch.rand(1, device=fake.device) < 0.5)
            slot = torch.where(filling, self.seen, torch.randint(capacity, (1,), device=fake.device))
            stored = self.images[slot]
            shown.append(torch.where(swap, stored, fake))
            self.images.index_copy_(0, slot, torch.where(filling | swap, fake, stored))
            self.seen.add_(1)
        return torch.cat(shown)
