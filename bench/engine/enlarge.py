"""From a translation at the network's size to one at the photo's.

A translation is carried up as a smooth map of gains and offsets for the photo's own pixels, fitted by a guided filter
(He et al., 2010; He and Sun, 2015). Fog has that very form: transmittance times the scene, plus airlight.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# A prior is the variance, on [-1, 1], below which a window takes the gain of its surroundings.
FINE_PRIOR, BROAD_PRIOR = 2e-3, 2e-2
BLURRY, SHARP = 0.2, 0.6  # correlations between the finest detail of a network's input and of its output


def blurred(values: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur as two matrix products, which cost the same for any width and need no padding."""

    def weights(side: int) -> Tensor:
        places = torch.arange(side, dtype=values.dtype, device=values.device) / sigma
        bell = (-((places[:, None] - places) ** 2).clamp(max=40) / 2).exp()  # the clamp keeps denormals out
        return bell / bell.sum(1, keepdim=True)

    return weights(values.shape[-2]) @ values @ weights(values.shape[-1]).T


def fit(image: Tensor, output: Tensor) -> Tensor:
    """B x 4 x h x w: a gain and three offsets for each pixel, which turn `image` into nearly `output`.

    Small windows follow the edges of depth. But they would take a network's blur for dense fog and erase the detail
    that it lost, so the less of the finest detail an output follows, the more a broad fit counts.
    """
    before, after = (values - blurred(values, 0.8) for values in (image, output))
    shared, first, second = (
        product.mean((1, 2, 3), keepdim=True) for product in (before * after, before * before, after * after)
    )
    correlation = shared.abs() / (first * second + 1e-14).sqrt()
    trust = ((correlation - BLURRY) / (SHARP - BLURRY)).clamp(0, 1)
    return _broad(image, output).lerp(_fine(image, output), trust)


def _fine(image: Tensor, output: Tensor) -> Tensor:
    gain = _gain(_moments(image, output, 0.8), (2.3, 1.2), FINE_PRIOR)
    return blurred(torch.cat([gain, blurred(output, 0.8) - gain * blurred(image, 0.8)], 1), 0.8)


def _broad(image: Tensor, output: Tensor) -> Tensor:
    gain = _gain(_moments(blurred(image, 1.6), blurred(output, 1.6), 2.8), (2.8,), BROAD_PRIOR)
    return torch.cat([gain, blurred(output - gain * image, 2.5)], 1)


def _moments(image: Tensor, output: Tensor, sigma: float) -> Tensor:
    """In each window, the covariance of the two and the variance of the image."""
    mean = blurred(image, sigma)
    moments = [blurred(image * other, sigma) - mean * blurred(other, sigma) for other in (output, image)]
    return torch.cat([moment.mean(1, keepdim=True) for moment in moments], 1)


def _gain(moments: Tensor, sigmas: tuple[float, ...], prior: float) -> Tensor:
    """From the whole picture down to the smallest window. The usual prior, a gain of 0, would wipe out fine texture."""
    whole = moments.mean((2, 3), keepdim=True)
    gain = (whole[:, :1] + 1e-4) / (whole[:, 1:] + 1e-4)
    for window in (blurred(moments, sigma) for sigma in sigmas):
        gain = (window[:, :1] + prior * gain) / (window[:, 1:] + prior)
    return gain


def change(image: Tensor, output: Tensor, pixels: Tensor) -> Tensor:
    """The fit for a photo of so many pixels.

    What the fit misses is the network's texture at its own size and blotches far above it, so it fades with the scale.
    """
    image, output = image.contiguous(), output.contiguous()
    fitted = fit(image, output)
    share = (image.shape[-2] * image.shape[-1] / pixels).sqrt().clamp(max=1)
    return torch.cat([fitted[:, :1], fitted[:, 1:] + share * (output - carried(fitted, image))], 1)


def carried(fitted: Tensor, image: Tensor) -> Tensor:
    """The image under gains and offsets of any size."""
    fitted = F.interpolate(fitted, image.shape[-2:], mode="bilinear")
    return torch.addcmul(fitted[:, 1:], fitted[:, :1], image)


def carried_to_photo(fitted: Tensor, photo: np.ndarray) -> np.ndarray:
    """`carried` on uint8 H x W x 3.

    The map is brought to that range first, which spares passes over the photo. It goes one channel at a time, since
    the allocator would page the whole of a large photo's floats in afresh for every frame.
    """
    gain, offsets = fitted[:, :1], fitted[:, 1:]
    offsets = 127.5 * (offsets + 1 - gain) + 0.5

    def enlarged(plane: Tensor) -> Tensor:
        return F.interpolate(plane[None, None].contiguous(), photo.shape[:2], mode="bilinear")[0, 0]

    gain, channels = enlarged(gain[0, 0]), torch.tensor(photo, device=fitted.device).unbind(2)
    planes = [
        enlarged(offset).addcmul_(gain, channel).clamp_(0, 255).byte()
        for offset, channel in zip(offsets[0], channels, strict=True)
    ]
    return torch.stack(planes, -1).cpu().numpy()
