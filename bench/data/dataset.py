"""What every reader returns: frames made of fields, each decoded on demand."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from bench.schema.data import KITTI_CLASSES, Camera, Classes

Split = Literal["train", "test", "val"]
"""A layout's `val` is empty unless a list or a folder names one: see `bench.data.validation`."""

PHOTOS = ("image", "right", "pair")  # the fields that are photos
IGNORE = 255  # the label of a pixel that is neither trained on nor scored


@dataclass(frozen=True, slots=True)
class Field:
    """One array of a frame. Its value depends on the files' bytes and the options alone, which are what is hashed."""

    reader: Callable[..., np.ndarray]
    files: tuple[Path, ...]
    options: tuple[str | float, ...] = ()
    weights: str = ""
    """For a stored run's estimate, its weights' hash. Caches and scores depend on it, and stage ids do not."""

    def read(self) -> np.ndarray:
        return self.reader(*self.files, *self.options)


@dataclass(frozen=True, slots=True)
class Frame:
    """One picture and what is known about it. A field's files may be absent until something needs them.

    | Field                              | Array                                                                |
    | image, right, pair                 | uint8 RGB, H x W x 3; `pair` is the aligned twin in the other domain |
    | depth                              | float32 metres from the camera plane, H x W; 0 where unknown         |
    | depth_velodyne, depth_improved     | the same, from the LiDAR's x axis or KITTI's annotated maps          |
    | label                              | uint8 index into the dataset's classes, H x W; IGNORE where unscored |
    | stereo                             | float32 scalar: focal length x baseline / image width, in metres     |
    """

    name: str
    """The image's path below the dataset's root, with forward slashes. Prediction folders mirror it."""
    fields: Mapping[str, Field]
    group: str | None = None
    """The drive, world, city or clip. Frames of one group are not independent."""
    scene: str | None = None
    """Equal for frames that are pixel-aligned twins, such as a clear image and its foggy version."""
    taken_from: str | None = None
    """The drive of another published dataset that the picture comes from, which is a `group` there."""


@dataclass
class Dataset:
    name: str
    """What tables call it: its registered name, its folder's name, or `demo`."""
    layout: str
    root: Path
    list_frames: Callable[[Split], list[Frame]]
    complete: set[tuple[Split, str]] = field(default_factory=set, repr=False)
    """The fields whose files were all found and checked. A dataset is opened anew for each command."""
    classes: Classes = KITTI_CLASSES
    """The names of its labels' values."""
    classes_assumed: bool = False
    """Whether nothing in it says so."""
    stretch_maps: bool = False
    """Whether some of the publisher's maps have another shape than their photos, and are stretched over them."""
    depth_unit_assumed: bool = False
    """Whether neither a publisher nor the user has said which unit its depth is stored in."""
    picture_folders: tuple[str, ...] = ()
    """The folders below the root, or "" for all of it, in which every file should be a picture."""
    camera: Callable[[], Camera] | None = None
    """Reads its calibration, if it has one."""
    published_as: tuple[str, ...] = ()
    """The names of the published datasets that it is, by its layout."""
    parts: tuple[str, ...] = ()
    """What may follow its name, as in `acdc:night`."""
    weather: str | None = None
    """Such as clear, fog or night, if all of it has one that is known."""
    plugin: str | None = None
    """The `module:name` of its layout, if a plugin added that."""
    _splits: dict[Split, list[Frame]] = field(default_factory=dict, repr=False)

    @cached_property
    def optics(self) -> Camera | None:
        """Its calibration, if it has one."""
        return self.camera() if self.camera else None

    def frames(self, split: Split) -> list[Frame]:
        """Listed on first use, since one split may need a download that the other does not."""
        if split == "val" and self.plugin:  # a plugin's layout is asked for the other two only
            return []
        if split not in self._splits:
            self._splits[split] = self.list_frames(split)
        return self._splits[split]
