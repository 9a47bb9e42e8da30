"""From a prediction at the network's size to one at the photo's.

A translation is carried up as a smooth map of gains and offsets for the photo's own pixels, fitted by a guided filter
(He et al., 2010; He and Sun, 2015). Fog has that very form: transmittance times the scene, plus airlight.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

PRIOR = 2e-3  # the variance, on [-1, 1], below which a window says little about its gain
PASSES = (8, 2)  # window sizes as repeats of the blur, coarse to fine


def resized(values: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(values, like.shape[-2:], mode="bilinear")


def blurred(values: Tensor, passes: int) -> Tensor:
    for _ in range(passes):
        values = F.avg_pool2d(F.pad(values, [1] * 4, mode="replicate"), 3, 1)
    return values


def fit(image: Tensor, output: Tensor) -> Tensor:
    """B x 4 x h x w: a gain and three offsets for each pixel, which turn `image` into nearly `output`."""
    products = [(image * output).mean(1, keepdim=True), (image * image).mean(1, keepdim=True)]
    means = blurred(torch.cat([image, output, *products], 1), 1)
    before, after = means[:, :3], means[:, 3:6]
    covariance = means[:, 6:7] - (before * after).mean(1, keepdim=True)
    variance = means[:, 7:] - (before * before).mean(1, keepdim=True)
    moments = torch.cat([covariance, variance], 1)
    # A flat window takes the gain of its surroundings. The usual prior, 0, would wipe out the finer texture in it.
    gain = torch.ones_like(variance)
    for window in (moments.mean((2, 3), keepdim=True), *(blurred(moments, passes) for passes in PASSES)):
        gain = (window[:, :1] + PRIOR * gain) / (window[:, 1:] + PRIOR)
    return blurred(torch.cat([gain, after - gain * before], 1), 1)


def change(image: Tensor, output: Tensor, pixels: Tensor) -> Tensor:
    """The fit for a photo of so many pixels.

    What the fit misses is the network's texture at its own size and blotches far above it, so it fades with the scale.
    """
    fitted = fit(image, output)
    share = (image.shape[-2] * image.shape[-1] / pixels).sqrt().clamp(max=1)
    return torch.cat([fitted[:, :1], fitted[:, 1:] + share * (output - carried(fitted, image))], 1)


def carried(fitted: Tensor, image: Tensor) -> Tensor:
    fitted = resized(fitted, image)
    return torch.addcmul(fitted[:, 1:], fitted[:, :1], image)


def carried_to_photo(fitted: Tensor, photo: np.ndarray) -> np.ndarray:
    """The same on uint8 H x W x 3. The map is brought to that range first, which spares passes over the photo."""
    gain, offset = fitted[:, :1], fitted[:, 1:]
    levels = torch.cat([gain, 127.5 * (offset + 1 - gain) + 0.5], 1).contiguous()
    image = torch.tensor(photo, device=fitted.device).permute(2, 0, 1).contiguous()[None]
    return torch.stack(carried(levels, image.float())[0].clamp_(0, 255).byte().unbind(), -1).cpu().numpy()
