"""What is known about pictures apart from their pixels: the classes of their labels, and their camera."""

import re
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints

Classes = tuple[str, ...]
"""Names, in the order of the labels' values."""

ClassSet = Annotated[
    dict[str, Annotated[str, StringConstraints(pattern="^#[0-9a-fA-F]{6}$")] | None],
    Field(min_length=1, max_length=255),
]
"""Classes as a registry file declares them: each name with its colour, or with none."""

KITTI_CLASSES: Classes = (
    "car", "building", "guard_rail", "pole", "road", "sky",
    "terrain", "traffic_light", "traffic_sign", "truck", "van", "vegetation",
)  # fmt: skip
"""What Virtual KITTI and KITTI share. Labels that name no classes have these, and ids imply them."""


def class_key(name: str) -> str:
    """What two spellings of one class have in common: `Traffic light` is `traffic_light`."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def positions(classes: Sequence[str], among: Sequence[str]) -> list[int | None]:
    """Each class's place among the others, by name, or None."""
    places = {class_key(name): place for place, name in enumerate(among)}
    return [places.get(class_key(name)) for name in classes]


def shared(classes: Sequence[str], others: Sequence[str]) -> Classes:
    """Those of the classes that the others have too."""
    return tuple(name for name, place in zip(classes, positions(classes, others), strict=True) if place is not None)


class Camera(NamedTuple):
    """A pinhole camera in shares of the picture's sides, so that resizing does not change it."""

    focal_x: float
    """As a share of the width."""
    focal_y: float
    """As a share of the height."""
    horizon: float
    """The row of a level road's horizon, as a share of the height."""


KITTI_CAMERA = Camera(0.58, 1.92, 0.461)
TYPICAL_FOCAL = 0.58
"""Of a camera that nobody has calibrated, as a share of the width: a field of view of 82 degrees."""


Optics = Camera | float | None
"""What is known of the camera of some pictures: all, its focal length as a share of their width, or nothing."""


def typical_camera(height: int, width: int, focal: float = TYPICAL_FOCAL) -> Camera:
    """For pictures without a calibration: square pixels, and a level view."""
    return Camera(focal, focal * width / height, 0.5)


def camera_for(optics: Optics, height: int, width: int) -> Camera:
    """The camera of one picture."""
    return optics if isinstance(optics, Camera) else typical_camera(height, width, optics or TYPICAL_FOCAL)
