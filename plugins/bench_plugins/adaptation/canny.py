"""Canny's edges as OpenCV finds them, for a whole batch on its device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

REACH = 32  # pixels; OpenCV follows a weak edge any distance from a strong one, which no fixed graph can


def canny(image: Tensor, low: float, high: float) -> Tensor:
    """B x 3 x H x W in [-1, 1] to B x 1 x H x W, True on edges. The thresholds are in levels of 8 bits."""
    across, down = sobel(((image.float() + 1) * 127.5).round())
    strength = across.abs() + down.abs()
    channel = strength.argmax(1, keepdim=True)
    across, down, strength = (values.gather(1, channel) for values in (across, down, strength))

    padded, (height, width) = F.pad(strength, [1] * 4), strength.shape[-2:]

    def beside(rows: int, columns: int) -> Tensor:
        return padded[..., 1 + rows : 1 + rows + height, 1 + columns : 1 + columns + width]

    level = (strength > beside(0, -1)) & (strength >= beside(0, 1))
    upright = (strength > beside(-1, 0)) & (strength >= beside(1, 0))
    falling, rising = ((strength > beside(-1, -way)) & (strength > beside(1, way)) for way in (1, -1))
    ridge = torch.where(across * down < 0, rising, falling)
    ridge = torch.where(down.abs() < math.tan(math.pi / 8) * across.abs(), level, ridge)
    ridge = torch.where(down.abs() > math.tan(3 * math.pi / 8) * across.abs(), upright, ridge)

    weak, edges = ridge & (strength > low), ridge & (strength > high)
    for _ in range(REACH):
        edges = weak & dilated(edges)
    return edges


def sobel(levels: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's gradient across and down."""
    x = F.pad(levels, [1] * 4, mode="replicate")
    rows, columns = x[..., :-2, :] + 2 * x[..., 1:-1, :] + x[..., 2:, :], x[..., :-2] + 2 * x[..., 1:-1] + x[..., 2:]
    return rows[..., 2:] - rows[..., :-2], columns[..., 2:, :] - columns[..., :-2, :]


def dilated(mask: Tensor) -> Tensor:
    return F.max_pool2d(mask.float(), 3, stride=1, padding=1) > 0
