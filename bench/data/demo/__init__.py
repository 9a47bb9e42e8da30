"""Generated street scenes, written to the cache in the real datasets' layouts so that the real readers read them."""

import shutil
from pathlib import Path

from bench.errors import BenchError, unknown
from bench.support.files import cache_folder
from bench.support.locks import locked

VERSION = 3  # raise it with any change to what is written, or old caches will go on being used
NAMES = ("vkitti", "kitti", "kitti-stereo", "kitti-semantics", "clear", "foggy")


def ensure(name: str, size: tuple[int, int], train: int, test: int) -> Path:
    """The root of a demo dataset with frames of `size` (height, width), generated on first use."""
    if name not in NAMES:
        raise unknown("demo dataset", name, NAMES)
    height, width = size
    if min(size) < 1 or min(train, test) < 0:
        raise BenchError(
            f"Cannot generate {train} training and {test} test scenes of {height}x{width}. "
            "Give a positive size, and counts of 0 or more."
        )
    layout = "cityscapes" if name in ("clear", "foggy") else name
    if name in ("kitti-stereo", "kitti-semantics"):
        train = 0
    root = cache_folder("demo") / f"{layout}-{height}x{width}-{train}-{test}-v{VERSION}"
    if root.is_dir():
        return root
    with locked(root.with_name(f".{root.name}.lock")):
        if not root.is_dir():
            from bench.data.demo.layouts import write

            partial = root.with_name(f".{root.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)  # left by an interrupted process
            partial.mkdir()
            write(layout, partial, size, train, test)
            partial.rename(root)
    return root
