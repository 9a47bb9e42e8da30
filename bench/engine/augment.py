"""Augmentation of a whole batch on its device. The random draws come from the host, one row for each sample."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from bench.api import View
from bench.data.cache import PHOTOS, is_ids
from bench.data.dataset import IGNORE
from bench.nn.photometric import jittered
from bench.schema.methods import Recipe

DRAWS = 7
STEREO_SWAP = {"image": "right", "right": "image", "guide": "right_guide", "right_guide": "guide"}


def augment(view: View, draws: Tensor, recipe: Recipe) -> View:
    """`draws` is B x DRAWS, uniform on [0, 1). Every field with pixels is float, B x C x H x W."""
    flip, turn, angle, shift, *factors = draws[:, :, None, None, None].unbind(1)
    maps = {name: value for name, value in view.items() if value.ndim == 4}
    stereo = "right" in maps
    if recipe.flip:
        # A mirrored stereo pair is a stereo pair only with its views swapped. Maps of the left view have no twin.
        swap = STEREO_SWAP if stereo else {}
        if not stereo or maps.keys() <= swap.keys():
            maps = {name: torch.where(flip < 0.5, maps[swap.get(name, name)].flip(3), maps[name]) for name in maps}
    if recipe.rotate and not stereo:
        maps = rotated(maps, turn < 0.5, (2 * angle.flatten() - 1) * math.radians(recipe.rotate))
    if recipe.jitter:
        brightness, contrast, saturation = (1 - recipe.jitter * factor * (shift < 0.5) for factor in factors)
        maps |= {name: jittered(maps[name], brightness, contrast, saturation) for name in PHOTOS if name in maps}
    return view | maps


def rotated(maps: View, chosen: Tensor, radians: Tensor) -> View:
    """Corners that turn into view are mirrored in pictures, and unknown in depth, labels and ids."""
    batch, _, height, width = maps["image"].shape
    cos, sin, zero = radians.cos(), radians.sin(), torch.zeros_like(radians)
    matrix = torch.stack([cos, -sin * height / width, zero, sin * width / height, cos, zero], 1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, [batch, 1, height, width], align_corners=False)

    def turned(name: str, value: Tensor) -> Tensor:
        if name not in ("depth", "matches", "label") and not is_ids(name):
            return F.grid_sample(value, grid, "bilinear", "reflection", align_corners=False)
        unknown = IGNORE if name == "label" else 0
        return F.grid_sample(value - unknown, grid, "nearest", "zeros", align_corners=False) + unknown

    return {name: torch.where(chosen, turned(name, value), value) for name, value in maps.items()}
