"""Anyone's saved predictions: one .npy stack in the test list's order, or a folder that mirrors the images' paths."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from bench.data.dataset import Frame
from bench.data.images import MAX_PIXELS, SUFFIXES, find_names, read_depth, read_label, read_photo
from bench.errors import BenchError, some
from bench.schema.methods import Kind

Reader = Callable[[Frame], np.ndarray]
"""Gives a frame's prediction in the form that its scorer takes."""

PICTURES: dict[Kind, tuple[Callable[[Path], np.ndarray], tuple[str, ...]]] = {
    "depth": (read_depth, (".png",)),
    "classes": (read_label, (".png",)),
    "image": (read_photo, SUFFIXES),
}


def open_saved(path: Path, kind: Kind, listed: Sequence[Frame], needed: Sequence[Frame], classes: int) -> Reader:
    """Check that `path` covers the `needed` frames, which are all or some of the `listed` ones."""
    if not path.exists():
        raise BenchError(f"{path} does not exist. Give a .npy stack or a folder of predictions.")
    read = _folder(path, kind, needed) if path.is_dir() else _stack(path, listed, needed)
    return lambda frame: _arranged(read(frame), kind, frame, classes)


def _stack(path: Path, listed: Sequence[Frame], needed: Sequence[Frame]) -> Reader:
    stack = _array(path)
    if stack.ndim not in (3, 4):
        raise BenchError(
            f"{path} has the shape {stack.shape}. A stack is frames x height x width, with or without a channel axis."
        )
    if len(stack) not in (len(listed), len(needed)):
        cause = "It may be for another list, or its first axis may not be the frames."
        if len(stack) == 652:
            cause = "652 is the number of Eigen frames with improved ground truth, which `--protocol improved` scores."
        raise BenchError(
            f"{path} holds {len(stack)} predictions, and the test list has {len(listed)} frames. {cause} "
            "Give one for each frame, in the list's order."
        )
    position = {frame.name: index for index, frame in enumerate(listed if len(stack) == len(listed) else needed)}
    return lambda frame: stack[position[frame.name]]


def _folder(folder: Path, kind: Kind, frames: Sequence[Frame]) -> Reader:
    read_picture, pictures = PICTURES[kind]
    suffixes = (".npy", *pictures)
    by_stem: dict[str, list[str]] = {}
    for name in find_names(folder, suffixes):
        by_stem.setdefault(_stem(name), []).append(name)

    def choose(image: str) -> str | None:
        names = by_stem.get(image) or by_stem.get(_stem(image), [])
        # A picture beside an array is its preview.
        names = [name for name in names if name.lower().endswith(".npy")] or names
        if len(names) > 1 and image not in names:
            raise BenchError(f"{folder} has several predictions for {image}: {some(names)}. Keep one.")
        return image if image in names else next(iter(names), None)

    files = {frame.name: file for frame in frames if (file := choose(frame.name))}
    if missing := [frame.name for frame in frames if frame.name not in files]:
        namesakes = [names[0] for stem, names in by_stem.items() if Path(stem).name == Path(missing[0]).stem]
        hint = f" It has {namesakes[0]}, so it may be the wrong level." if namesakes and not files else ""
        raise BenchError(
            f"{folder} lacks predictions for {len(missing)} of {len(frames)} test frames: {some(missing, 3)}.{hint} "
            f"Save each under its image's path, as {' or '.join(suffixes[:2])}."
        )
    if shared := [file for file, count in Counter(files.values()).items() if count > 1]:
        raise BenchError(
            f"{folder / shared[0]} could belong to several test images, whose names differ only in their suffix. "
            "Keep the image's suffix in its prediction's name, as in a.jpg.png."
        )

    def read(frame: Frame) -> np.ndarray:
        file = folder / files[frame.name]
        return _array(file) if file.suffix.lower() == ".npy" else read_picture(file)

    return read


def _stem(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)


def _array(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise BenchError(
            f"{path} is not a whole .npy file of numbers ({error}). Save one array with numpy.save; "
            "predictions of different sizes go in a folder."
        ) from error
    if array.dtype.kind not in "fiu" or not array.size:
        raise BenchError(f"{path} holds {array.dtype} of shape {array.shape}. Save predictions as floats or integers.")
    return np.asarray(array)


def _arranged(saved: np.ndarray, kind: Kind, frame: Frame, classes: int) -> np.ndarray:
    """The same values, with the axes and the type that the task's scorer takes."""
    if saved.size > MAX_PIXELS * classes:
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
