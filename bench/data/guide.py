"""The fields `guide` and `distance` from inverse depth, as NumPy arrays or as tensors."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from bench.data.fog import Array
from bench.schema.data import Optics, camera_for
from bench.schema.records import DepthSource

NEAR_M = 5.0  # what the nearest point of a relative estimate is taken to be
FAR_M = 10_000.0  # the sky, which then keeps 5% of its contrast only at a visibility that is no fog
TRUSTED, ENDED = 0.75, 0.96  # between these shares of an estimator's range, its depth is stretched to infinity
SHORTEST_RANGE_M = 79.0  # a map that ends in a plateau beyond this was clipped there, and shows no wall
MEASURED_BLUR, ESTIMATED_BLUR = 0.007, 0.015  # how far outlines are out, as a share of the picture's mean side
PLATEAU = 0.002  # of the pixels

Limits = tuple[Any, Any]
"""The farthest and the nearest inverse depth, as arrays that broadcast against the map."""


def as_guide(inverse: Array, limits: Limits | None = None) -> Array:
    """Inverse depth stretched to [-1, 1], which is all that a relative estimate says. The limits default to its own."""
    far, near = limits or (inverse.min(), inverse.max())
    return (2 * (inverse - far) / (near - far).clip(min=1e-12) - 1).clip(-1, 1)


def as_distance(inverse: Array) -> Array:
    """Complete inverse depth in 1/m as metres."""
    return 1 / inverse.clip(min=1 / FAR_M)


def depth_fields(inverse: Array, limits: Limits | None = None) -> dict[str, Array]:
    """Both fields, by their names, from complete inverse depth in 1/m."""
    return {"guide": as_guide(inverse, limits), "distance": as_distance(inverse)}


def from_map(depth_m: np.ndarray, photo: Callable[[], np.ndarray]) -> np.ndarray:
    """Complete inverse depth in 1/m from a map. One without holes is taken as exact, and needs no photo."""
    known, farthest = depth_m > 0, depth_m.max()
    inverse = 1 / np.where(known, depth_m, np.nan).astype(np.float32)
    if farthest >= SHORTEST_RANGE_M and (clipped := depth_m == farthest).mean() >= PLATEAU:
        inverse[clipped] = 0
    if known.all():
        return inverse
    from bench.data.complete import completed  # OpenCV and SciPy are slow to import

    return completed(inverse, photo(), MEASURED_BLUR)


def from_estimate(
    inverse: np.ndarray, photo: np.ndarray, source: DepthSource, optics: Optics = None, limits: Limits | None = None
) -> np.ndarray:
    """Complete inverse depth in 1/m from what the source estimated for the photo.

    An estimator judges distance by size in the picture, so through a lens twice as long as the one that it learnt
    with, all is twice as far as it says.
    """
    from bench.data.complete import completed

    if not source.metric:
        inverse = (as_guide(inverse, limits) + 1) / 2 / NEAR_M
    if source.range_m:
        stretched = (inverse - 1 / (ENDED * source.range_m)) * ENDED / (ENDED - TRUSTED)
        inverse = np.minimum(inverse, stretched).clip(min=0)
    if source.focal_y:
        inverse = inverse * (source.focal_y / camera_for(optics, *photo.shape[:2]).focal_y)
    return completed(inverse, photo, ESTIMATED_BLUR)


def estimated_fields(
    names: Collection[str],
    inverse: np.ndarray,
    photo: np.ndarray,
    source: DepthSource,
    optics: Optics = None,
    limits: Limits | None = None,
) -> dict[str, np.ndarray]:
    """The named fields from an estimate. The guide is the estimate as it is, which is what DAB-GAN's paper uses."""
    fields = {"guide": as_guide(inverse, limits)} if "guide" in names else {}
    if "distance" in names:
        fields["distance"] = as_distance(from_estimate(inverse, photo, source, optics, limits))
    return fields
