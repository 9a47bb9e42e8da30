"""Smoothing over time that leaves no trails."""

import numpy as np
import torch
from torch import Tensor

from bench.engine.enlarge import blurred

MEMORY = 0.85  # the past's weight where nothing moves
MOTION = 12.0  # the change, in 8-bit levels, at which that weight has fallen to a third


class Steady:
    """A running mean of a map, which forgets wherever the picture changes: at moving edges, and all over at a cut."""

    def __init__(self) -> None:
        self.before: tuple[Tensor, Tensor] | None = None

    def __call__(self, photo: np.ndarray, values: Tensor, afresh: bool = False) -> Tensor:
        """`photo` is uint8 h x w x 3 and `values` 1 x C x h x w."""
        image = torch.tensor(photo, dtype=torch.float32, device=values.device)
        if not afresh and self.before is not None and self.before[1].shape == values.shape:
            motion = blurred((image - self.before[0]).abs().mean(2)[None, None], 1.2)
            values = values.lerp(self.before[1], MEMORY * torch.exp(-((motion / MOTION) ** 2)))
        self.before = image, values
        return values
