"""The fields `guide` and `distance` that a depth source gives a frame, and where estimates are cached."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from threading import Lock

import numpy as np

from bench.data.dataset import Field, Frame
from bench.data.fingerprint import field_digests
from bench.data.guide import as_distance, as_guide, from_estimate, from_map
from bench.data.images import find_names, read_depth
from bench.errors import BenchError, some
from bench.planning.depth_models import MODEL_VERSION, outdated
from bench.schema.data import Optics
from bench.schema.records import DepthSource
from bench.support.files import cache_folder, digest

FIELDS = {"guide": "image", "distance": "image", "right_guide": "right"}
"""Each field, and the picture that it belongs to."""
DENSE = 0.1  # the least share of known pixels; LiDAR has less
VERSION = "complete-1"  # raise it when `bench.data.guide` completes the same depth in another way

_naming = Lock()


def attach(frames: Sequence[Frame], source: DepthSource, optics: Optics = None) -> list[Frame]:
    """The frames with the guide's fields. An estimator's can be read once `engine.estimators.fill` has run."""
    added = _estimated(frames, source, optics) if source.estimated else _mapped(frames, source)
    return [replace(frame, fields={**frame.fields, **fields}) for frame, fields in zip(frames, added, strict=True)]


def _estimated(frames: Sequence[Frame], source: DepthSource, optics: Optics) -> list[dict[str, Field]]:
    added: list[dict[str, Field]] = [{} for _ in frames]
    for name, picture in ("guide", "image"), ("right_guide", "right"):
        photos = {index: frame.fields[picture] for index, frame in enumerate(frames) if picture in frame.fields}
        estimates, identity = CachedEstimates(source, photos), _estimates_id(source)
        calibration = digest([source.range_m, source.focal_y and [source.focal_y, optics]])
        for index, photo in photos.items():
            inverse = partial(estimates.read, index)
            guide = Field(partial(_read, as_guide, inverse), photo.files, (*photo.options, identity), source.weights)
            added[index][name] = guide
            if picture == "image":
                reader = partial(_read, as_distance, partial(_complete_estimate, inverse, photo, source, optics))
                added[index]["distance"] = replace(guide, reader=reader, options=(*guide.options, calibration, VERSION))
    return added


def _mapped(frames: Sequence[Frame], source: DepthSource) -> list[dict[str, Field]]:
    """Maps cover only the left view."""
    maps = _maps_in_folder(frames, Path(source.spec)) if source.kind == "folder" else {}

    def field(frame: Frame, convert: Callable[[np.ndarray], np.ndarray]) -> Field:
        depth, photo = maps.get(frame.name) or frame.fields["depth"], frame.fields["image"]
        reader = partial(_read, convert, partial(_complete_map, depth, photo))
        return Field(reader, (*depth.files, *photo.files), (*depth.options, *photo.options, VERSION))

    return [{"guide": field(frame, as_guide), "distance": field(frame, as_distance)} for frame in frames]


@dataclass(eq=False)
class CachedEstimates:
    """Reads the estimates of many photos. The first read finds all their files, as each look-up opens a database."""

    source: DepthSource
    photos: dict[int, Field]
    names: dict[int, str] | None = None

    def read(self, index: int) -> np.ndarray:
        with _naming:
            if self.names is None:
                self.names = dict(zip(self.photos, _estimate_names(list(self.photos.values())), strict=True))
        return np.load(estimate_folder(self.source) / self.names[index]).astype(np.float32)


def _read(convert: Callable[[np.ndarray], np.ndarray], inverse: Callable[[], np.ndarray], *_: object) -> np.ndarray:
    return convert(inverse())


def _complete_estimate(
    inverse: Callable[[], np.ndarray], photo: Field, source: DepthSource, optics: Optics
) -> np.ndarray:
    return from_estimate(inverse(), photo.read(), source, optics)


def _complete_map(depth: Field, photo: Field) -> np.ndarray:
    metres = depth.read()
    if not is_dense(metres):
        raise BenchError(
            f"The depth from {depth.files[0]} is too sparse to guide a translator. Give --set depth= a folder of "
            "dense maps, or a depth estimator."
        )
    return from_map(metres, photo.read)


def is_dense(depth_m: np.ndarray) -> bool:
    """Whether enough of a map is known for it to guide a translator."""
    return bool(np.mean(depth_m > 0) >= DENSE)


def _maps_in_folder(frames: Sequence[Frame], folder: Path) -> dict[str, Field]:
    """Each image's map, at the image's path below its dataset or at any ending of that path."""
    found = {PurePosixPath(name).with_suffix(""): name for name in find_names(folder, (".png", ".npy"))}
    maps, taken = {}, set()
    for frame in frames:
        parts = PurePosixPath(frame.name).with_suffix("").parts
        name = next((found[end] for i in range(len(parts)) if (end := PurePosixPath(*parts[i:])) in found), None)
        if name and name not in taken:
            maps[frame.name] = Field(read_depth, (folder / name,))
            taken.add(name)
    if missing := [frame.name for frame in frames if frame.name not in maps]:
        raise BenchError(f"{folder} has no depth map of its own for {some(missing)}. Mirror the images' paths in it.")
    return maps


def _estimates_id(source: DepthSource) -> str:
    """What the estimates, and all that is made from them, are cached under."""
    return f"{source.id}-as-{MODEL_VERSION}" if outdated(source) else source.id


def estimator_id(source: DepthSource) -> str:
    """An id of the estimator that changes whenever its estimates do."""
    return "-".join(filter(None, [_estimates_id(source), source.weights]))


def estimate_folder(source: DepthSource) -> Path:
    return cache_folder("depth", estimator_id(source))


def estimate_files(source: DepthSource, pictures: Sequence[Field]) -> list[Path]:
    """Where the cache keeps each picture's inverse depth."""
    folder = estimate_folder(source)
    return [folder / name for name in _estimate_names(pictures)]


def _estimate_names(pictures: Sequence[Field]) -> list[str]:
    frames = [Frame("", {"image": picture}) for picture in pictures]
    return [f"{key[:24]}.npy" for key in field_digests(frames, "image")]
