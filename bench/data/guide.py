"""The fields `guide` and `distance` from inverse depth, as NumPy arrays or as tensors."""

from typing import Any

from bench.data.fog import Array

NEAR_M, FAR_M = 5.0, 1000.0  # what the ends of a relative estimate are taken to be; unknown depth counts as far

Limits = tuple[Any, Any]
"""The farthest and the nearest inverse depth, as arrays that broadcast against the map."""


def as_guide(inverse: Array, limits: Limits | None = None) -> Array:
    """Inverse depth stretched to [-1, 1], which is all that a relative estimate says. The limits default to its own."""
    far, near = limits or (inverse.min(), inverse.max())
    return (2 * (inverse - far) / (near - far).clip(min=1e-12) - 1).clip(-1, 1)


def as_distance(inverse: Array, metric: bool, limits: Limits | None = None) -> Array:
    """Inverse depth as metres. A relative estimate is taken to run from NEAR_M to FAR_M."""
    if not metric:
        inverse = (as_guide(inverse, limits) + 1) / 2 / NEAR_M
    return 1 / inverse.clip(min=1 / FAR_M)


def depth_fields(inverse: Array, metric: bool, limits: Limits | None = None) -> dict[str, Array]:
    """Both fields, by their names."""
    return {"guide": as_guide(inverse, limits), "distance": as_distance(inverse, metric, limits)}
