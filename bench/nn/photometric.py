"""Changes of colour and sharpness. Images are B x 3 x H x W in [-1, 1], and each has its own amount, B x 1 x 1 x 1."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

BLUR_RADIUS = 4  # pixels


def jittered(image: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor) -> Tensor:
    """Factors of at most 1 blend towards black, the mean grey and the grey picture. Only larger ones need clipping."""
    image = (image + 1) * brightness - 1
    grey = 0.299 * image[:, :1] + 0.587 * image[:, 1:2] + 0.114 * image[:, 2:]
    return torch.lerp(grey.mean((2, 3), keepdim=True), torch.lerp(grey, image, saturation), contrast)


def hue_shifted(image: Tensor, turns: Tensor) -> Tensor:
    """Rotate the colours about the grey axis: a third of a turn takes red to green. The result is not clipped."""
    angle = 2 * math.pi * turns
    across = (image.roll(1, 1) - image.roll(-1, 1)) / math.sqrt(3)
    return torch.lerp(image.mean(1, keepdim=True), image, angle.cos()) + angle.sin() * across


def blurred(image: Tensor, sigma_px: Tensor) -> Tensor:
    """A Gaussian blur with mirrored edges, for a sigma of up to about a third of BLUR_RADIUS."""
    offsets = torch.arange(-BLUR_RADIUS, BLUR_RADIUS + 1, device=image.device)
    kernel = (-0.5 * (offsets / sigma_px[..., None]).square()).softmax(4)
    image = F.pad(image, [BLUR_RADIUS] * 4, mode="reflect")
    for axis in 2, 3:
        image = (image.unfold(axis, len(offsets), 1) * kernel).sum(4)
    return image
