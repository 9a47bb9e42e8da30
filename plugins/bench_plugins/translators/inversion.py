"""An output that depends on the input, from a generator that takes no image."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.errors import BenchError

CANDIDATES = 64
RATE = 0.1


def square_side(size: tuple[int, int]) -> int:
    side = size[0]
    if size[1] != side or side & (side - 1):
        raise BenchError(
            f"size={size[0]}x{size[1]} does not suit this generator. Give a square whose side is a power of 2."
        )
    return side


def invert(generate: Callable[[Tensor], Tensor], image: Tensor, candidates: Tensor, steps: int) -> Tensor:
    """The latent whose picture is nearest to each image, in L1 + L2: Adam, from the nearest of the fixed candidates.

    Each image's search is its own, so its result does not depend on the batch.
    """
    pictures = generate(candidates)
    image = resized(image, pictures)
    latent = candidates[(image.flatten(1)[:, None] - pictures.flatten(1)).square().sum(2).argmin(1)].requires_grad_()
    optimiser = torch.optim.Adam([latent])
    for step in range(steps):
        with torch.enable_grad():
            error = generate(latent) - image
            (latent.grad,) = torch.autograd.grad((error.abs() + error.square()).mean((1, 2, 3)).sum(), latent)
        optimiser.param_groups[0]["lr"] = RATE * (1 - step / steps)
        optimiser.step()
    return latent.detach()


def resized(image: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(image, like.shape[-2:], mode="bilinear", antialias=True)
