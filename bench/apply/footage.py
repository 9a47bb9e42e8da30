"""What INPUT stands for: a picture, a video, a folder tree of both, or a dataset."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bench.apply.mask import Mask
from bench.apply.threads import ahead, overlapped
from bench.data import images, video
from bench.data.catalog import is_demo
from bench.data.checks import require, require_photos
from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.headers import headers
from bench.data.layouts import holds_dataset
from bench.data.splits import SPLITS
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning import test_sets
from bench.planning.domains import Domains
from bench.schema.data import Optics
from bench.support.console import notice

if TYPE_CHECKING:
    from av import VideoFrame

MIN_SIDE = 16
NARROWEST, WIDEST = 5, 170  # degrees
TYPES = ", ".join([*images.SUFFIXES, *video.SUFFIXES])


class Shot(NamedTuple):
    """One picture, or one frame of a video."""

    frame: Frame
    photo: np.ndarray
    stored: "VideoFrame | None" = None
    after_gap: bool = False
    """The frame before it was skipped, so nothing may be carried over from the shot before."""


@dataclass
class Stills:
    """Pictures, each treated alone."""

    frames: list[Frame]

    def __len__(self) -> int:
        return len(self.frames)

    def shots(self) -> Iterator[Shot]:
        return overlapped(lambda frame: Shot(frame, frame.fields["image"].read()), self.frames)


@dataclass
class Movie:
    """A video, whose frames are treated in order."""

    name: str
    clip: video.Clip
    left_out: set[int] = field(default_factory=set)
    """The frames that a stress test does not measure."""
    only: set[int] | None = None
    """The frames that `shots` gives, if not all."""

    def __len__(self) -> int:
        return self.clip.frames

    def tested(self, every: int) -> set[int]:
        """The frames that a stress test of every `every`th frame measures."""
        return set(range(0, len(self), every)) - self.left_out

    def shots(self) -> Iterator[Shot]:
        only = range(len(self)) if self.only is None else self.only
        return ahead(
            Shot(
                Frame(video.frame_name(self.name, index), {}, self.name),
                video.upright(stored),
                stored,
                after_gap=index - 1 not in only,
            )
            for index, stored in enumerate(video.decoded(self.clip.path))
            if self.only is None or index in only
        )


Shots = Stills | Movie


@dataclass
class Footage:
    """The pictures and videos of INPUT, and the dataset that they are from, if any."""

    path: Path
    stills: Stills
    movies: list[Movie] = field(default_factory=list)
    dataset: Dataset | None = None
    split: str | None = None
    optics: Optics = None
    mask: Mask | None = None

    @property
    def sequences(self) -> list[Shots]:
        return [self.stills, *self.movies] if self.stills.frames else [*self.movies]

    @property
    def files(self) -> list[Path]:
        pictures = [file for frame in self.stills.frames for one in frame.fields.values() for file in one.files]
        return pictures + [movie.clip.path for movie in self.movies] + ([self.mask.path] if self.mask else [])


def open_footage(session: Session, spec: str, task: str, preset: str | None, split: str | None) -> Footage:
    """Open INPUT, and read every picture's header, so that one that cannot be used is refused before any work.

    The task picks the part of a dataset where `NAME:PART` does not, and the preset sets the size of demo scenes.
    """
    registry, path = session.registry, Path(spec).expanduser()
    name, part = session.catalog.split(spec)
    if path.exists():
        spec = str(path.resolve())
    elif not (part or is_demo(spec) or name in session.catalog.paths()):
        raise BenchError(f"{spec} does not exist. Give a picture, a video, a folder, a registered dataset or `demo`.")

    if path.is_file():
        if not path.name.lower().endswith((*images.SUFFIXES, *video.SUFFIXES)):
            raise BenchError(f"{path} is of no known type. These are: {TYPES}.")
        footage = _files(path, path.parent, [path.name])
    elif path.is_dir() and not split and not holds_dataset(path):
        footage = _tree(path)
    else:
        preset = preset if preset in registry.presets else registry.defaults.demo_preset
        footage = _frames_of(_dataset(session.domains(task, {}, str(preset)), spec), split)
    for frame in footage.stills.frames:
        if not video.is_video(file := frame.fields["image"].files[0]):
            _check_size(file)
    return footage


def as_filmed(footage: Footage, fov: float | None, mask: Path | None) -> Footage:
    """The footage with what --fov and --mask say of it."""
    if fov is not None:
        if not NARROWEST <= fov <= WIDEST:
            raise BenchError(f"--fov {fov:g} is no field of view. Give {NARROWEST} to {WIDEST} degrees, side to side.")
        footage = replace(footage, optics=0.5 / math.tan(math.radians(fov) / 2))
    if mask is None:
        return footage
    kept, photos = Mask(mask.expanduser()), {frame.name: frame.fields["image"] for frame in footage.stills.frames}
    known = headers(list(photos.values()))
    clips = {one.files[0] for one in photos.values() if one not in known} | {one.clip.path for one in footage.movies}
    for name, photo in photos.items():
        if header := known.get(photo):
            kept.check(name, header.height, header.width)
    for clip in clips:
        kept.check(clip.name, *video.read_frame(clip, 0).shape[:2])
    return replace(footage, mask=kept)


def _tree(root: Path) -> Footage:
    if not (names := images.find_names(root, (*images.SUFFIXES, *video.SUFFIXES))):
        raise BenchError(f"{root} holds no pictures or videos ({TYPES}).")
    return _files(root, root, names)


def _files(path: Path, root: Path, names: list[str]) -> Footage:
    frames = [
        Frame(name, {"image": Field(images.read_photo, (root / name,))}) for name in names if not video.is_video(name)
    ]
    require_photos(path, frames)
    movies = [Movie(name, video.probe(root / name)) for name in names if video.is_video(name)]
    return Footage(path, Stills(frames), movies)


def _dataset(domains: Domains, spec: str) -> Dataset:
    """Where a root holds several datasets, the one that the task's runs are scored on."""
    names = test_sets.benchmarks_for(domains, spec, None) if domains.declared.truth else []
    benchmarks = [domains.registry.benchmarks[name] for name in names]
    part = next((benchmark.data for benchmark in benchmarks if benchmark.takes != "any"), None)
    return domains.open(spec, domains.declared.tested_on, part)


def _frames_of(dataset: Dataset, split: str | None) -> Footage:
    """A split of a dataset. By default, the test split of a published one, and the whole of a user's own."""
    split = split or ("test" if dataset.published_as else "all")
    chosen: list[Split] = [one for one in SPLITS if split == one or (split == "all" and dataset.frames(one))]
    frames = [frame for one in chosen or SPLITS for frame in require(dataset, one, ["image"])]
    notice(f"'{dataset.name}' ({dataset.layout}): {len(frames):,} pictures, --split {split}.")
    return Footage(dataset.root, Stills(frames), dataset=dataset, split=split, optics=dataset.optics)


def _check_size(path: Path) -> None:
    with images.opened(path, images.PHOTO_FORMATS) as image:
        if min(image.size) < MIN_SIDE:
            raise BenchError(f"{path} is {image.width} x {image.height} pixels. Each side needs {MIN_SIDE} or more.")
