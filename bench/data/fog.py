"""The optical model of Foggy Cityscapes (Sakaridis et al., 2018)."""

from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import numpy as np
    import torch

Array = TypeVar("Array", "np.ndarray", "torch.Tensor")

VISIBLE_CONTRAST = 0.05  # visibility is the distance at which this share of an object's contrast is left


def add_fog(
    image: Array,
    depth: Array,
    focal: float | tuple[float, float],
    visibility: float | Array,
    airlight: float | Array = 0.8,
    centre: tuple[float, float] | None = None,
) -> Array:
    """Fog an image in [0, 1] of shape (..., 3, H, W), as numpy arrays or as tensors on any device.

    `depth` is (..., 1, H, W) or (H, W), in metres from the camera plane; a depth of 0 gets no fog. `visibility` is in
    metres. `focal` and `centre` are in pixels, as (x, y); the centre defaults to the middle of the image.
    """
    height, width = depth.shape[-2:]
    focal_x, focal_y = focal if isinstance(focal, tuple) else (focal, focal)
    centre_x, centre_y = centre or ((width - 1) / 2, (height - 1) / 2)
    ones: Any = depth**0  # counted along an axis, these give pixel indices in the depth's own library and device
    x = (ones[..., :1, :].cumsum(-1) - 1 - centre_x) / focal_x
    y = (ones[..., :, :1].cumsum(-2) - 1 - centre_y) / focal_y
    transmittance = VISIBLE_CONTRAST ** (depth * (1 + x**2 + y**2) ** 0.5 / visibility)
    return transmittance * image + (1 - transmittance) * airlight
