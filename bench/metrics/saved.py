"""Anyone's saved predictions: a stack in a list's order, or a file or an array for each frame."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.data.dataset import Frame
from bench.data.images import MAX_PIXELS, SUFFIXES, find_names, read_depth, read_label, read_photo
from bench.errors import BenchError, some, unknown
from bench.metrics import saved_names
from bench.schema.methods import Kind

ARRAYS = (".npy", ".npz")
PICTURES: dict[Kind, tuple[Callable[[Path], np.ndarray], tuple[str, ...]]] = {
    "depth": (partial(read_depth, units_per_metre=1), (".png",)),
    "classes": (read_label, (".png",)),
    "image": (read_photo, SUFFIXES),
}
PNG_SCALE = 1 / 256  # KITTI's
FARTHEST_M = 1000.0  # what a disparity of zero stands for
MAX_UNPACKED_BYTES = 16e9  # of one array in an .npz file, which unlike a .npy file is read whole


@dataclass(frozen=True)
class Form:
    """What the user says about how predictions were saved."""

    scale: float | None = None
    """Metres are this times the value, or with `inverse` this over the value."""
    inverse: bool = False
    key: str | None = None
    """The array to take from .npz files."""
    order: Path | None = None
    """The list of frames that a stack or numbered files follow, if not the test list."""

    def __post_init__(self) -> None:
        if self.scale is not None and not 0 < self.scale < math.inf:
            raise BenchError(f"--scale {self.scale:g} is no factor. Give a number above zero, such as 0.001.")


@dataclass(frozen=True)
class Saved:
    """Each frame's prediction, in the form that its scorer takes."""

    kind: Kind
    classes: int
    form: Form
    loaders: Mapping[str, Callable[[], np.ndarray]]
    """By frame, its values as they were saved."""
    pngs: frozenset[str] = frozenset()
    """The frames whose values are from pictures."""
    by_position: bool = False
    """Whether only their order tells which frames they belong to."""

    def __call__(self, frame: Frame) -> np.ndarray:
        values = _arranged(self.loaders[frame.name](), self.kind, frame, self.classes)
        if self.kind != "depth":
            return values
        values, scale = values.astype(np.float32), np.float32(self.form.scale or self.usual_scale(frame))
        return scale / np.maximum(values, scale / FARTHEST_M) if self.form.inverse else values * scale

    def usual_scale(self, frame: Frame) -> float:
        return PNG_SCALE if frame.name in self.pngs and not self.form.inverse else 1.0


def open_saved(
    path: Path, kind: Kind, listed: Sequence[Frame], needed: Sequence[Frame], classes: int, form: Form
) -> Saved:
    """Check that `path` covers the `needed` frames, which are all or some of the `listed` ones."""
    if not path.exists():
        raise BenchError(f"{path} does not exist. Give a .npy or .npz stack, or a folder of predictions.")
    if kind != "depth" and (form.scale is not None or form.inverse):
        raise BenchError("--scale and --inverse are for depth. Leave them out.")
    saved = partial(Saved, kind, classes, form)
    if path.is_dir():
        names = find_names(path, (*ARRAYS, *PICTURES[kind][1]))
        files, by_position = saved_names.match(path, names, listed, needed, form.order)
        loaders = {frame: partial(_read_file, path / name, kind, form.key) for frame, name in files.items()}
        pngs = frozenset(frame for frame, name in files.items() if not name.lower().endswith(ARRAYS))
        return saved(loaders, pngs, by_position)
    if form.key is None and len(keys := _keys(path)) >= max(len(needed), 2):
        members, by_position = saved_names.match(path, [f"{key}.npy" for key in keys], listed, needed, form.order)
        loaders = {frame: partial(_array, path, name.removesuffix(".npy")) for frame, name in members.items()}
        return saved(loaders, by_position=by_position)
    stack = _array(path, form.key)
    if stack.ndim not in (3, 4):
        raise BenchError(
            f"{path} has the shape {stack.shape}. A stack is frames x height x width, with or without a channel axis."
        )
    places = saved_names.places(path, len(stack), listed, needed, form.order)
    return saved({frame: partial(stack.__getitem__, place) for frame, place in places.items()}, by_position=True)


def _read_file(path: Path, kind: Kind, key: str | None) -> np.ndarray:
    return _array(path, key) if path.suffix.lower() in ARRAYS else PICTURES[kind][0](path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise BenchError(
            f"{path} is not a whole {'.npz' if path.suffix.lower() == '.npz' else '.npy'} file of numbers ({error}). "
            "Save one array with numpy.save; predictions of different sizes go in a folder."
        ) from error


def _keys(path: Path) -> list[str]:
    """The names of an .npz file's arrays. Any other file has none."""
    if path.suffix.lower() != ".npz":
        return []
    with _reading(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def _array(path: Path, key: str | None) -> np.ndarray:
    with _reading(path):
        array = _member(path, key) if path.suffix.lower() == ".npz" else np.lib.format.open_memmap(path, mode="r")
    if array.dtype.kind not in "fiu" or not array.size:
        raise BenchError(f"{path} holds {array.dtype} of shape {array.shape}. Save predictions as floats or integers.")
    return np.asarray(array)


def _member(path: Path, key: str | None) -> np.ndarray:
    keys = _keys(path)
    if key is None and len(keys) != 1:
        raise BenchError(f"{path} holds the arrays {some(keys) or 'none'}. Name the predictions with --key.")
    if key is not None and key not in keys:
        raise unknown(f"array of {path}", key, keys)
    with zipfile.ZipFile(path) as archive:
        member = archive.getinfo(f"{key or keys[0]}.npy")
        if member.file_size > MAX_UNPACKED_BYTES:
            raise BenchError(f"{path} unpacks to over {MAX_UNPACKED_BYTES / 1e9:g} GB. Save it as a .npy file.")
        with archive.open(member) as file:
            return np.lib.format.read_array(file, allow_pickle=False)


def _arranged(saved: np.ndarray, kind: Kind, frame: Frame, classes: int) -> np.ndarray:
    """The same values, with the axes and the type that the kind's scorer takes."""
    if saved.size > MAX_PIXELS * max(classes, 3):
        raise BenchError(f"The prediction for {frame.name} has the shape {saved.shape}, beyond 8192 x 8192 pixels.")
    array = saved.squeeze() if saved.ndim > 2 else saved
    if kind == "image" and array.ndim == 3 and array.shape[0] == 3:
        return np.ascontiguousarray(array.transpose(1, 2, 0))
    if kind == "classes" and array.ndim == 3 and array.shape[0] != classes == array.shape[2]:
        return array.transpose(2, 0, 1)
    if kind == "classes" and array.ndim == 2 and array.dtype.kind == "f" and np.isin(array, range(256)).all():
        return array.astype(np.uint8)
    if kind == "depth" and array.dtype.itemsize == 1:
        raise BenchError(f"The depth for {frame.name} has 8 bits, which cannot hold metres. Save it as floats.")
    if kind == "depth" and (array <= 0).all():
        raise BenchError(
            f"The depth for {frame.name} is nowhere above zero, as in a slot that was never filled. Give metres."
        )
    return array
