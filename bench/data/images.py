"""Photographs, depth maps and label maps. Each has its own reader, because what suits one ruins another."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from natsort import natsort_keygen, ns
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from bench.errors import BenchError

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".ppm", ".pgm")
PHOTO_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "PPM")
MAX_PIXELS = 8192 * 8192
# What archivers, systems and file servers add, in lower case. Several hold thumbnails or deleted pictures.
SYSTEM_FOLDERS = frozenset({
    "__macosx", "@eadir", "@tmp", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "~snapshot", "recycler",
    "$recycle.bin", "system volume information", "lost+found", "network trash folder", "temporary items", "__pycache__",
})  # fmt: skip

# Whatever Pillow would warn of is past MAX_PIXELS, and gets an error that names the file.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
natural = natsort_keygen(alg=ns.IGNORECASE)


def read_photo(path: Path) -> np.ndarray:
    """uint8 RGB, H x W x 3: upright, 16 bits scaled to 8, and transparency laid over white."""
    with opened(path, PHOTO_FORMATS) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F" or image.mode.startswith("I"):
            grey = np.asarray(image)
            if image.mode == "F" or grey.min() < 0 or grey.max() > 65535:
                raise BenchError(f"{path} holds 32-bit values of unknown range. Save it with 8 or 16 bits a channel.")
            return np.repeat(np.rint(grey / 257).astype(np.uint8)[..., None], 3, axis=2)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            return np.array(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_depth(path: Path, units_per_metre: float = 256) -> np.ndarray:
    """float32 metres, H x W, 0 where unknown: from a 16-bit grey PNG, or from a .npy file in metres."""
    if Path(path).suffix.lower() == ".npy":
        return _read_metres(path)
    with opened(path, ("PNG",)) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if not image.mode.startswith("I"):
            raise BenchError(
                f"{path} is not a 16-bit grey PNG (its mode is {image.mode}), and 8 bits cannot hold depth. "
                "Use the original 16-bit file, or a .npy file in metres."
            )
        return np.asarray(image).astype(np.float32) / np.float32(units_per_metre)


def read_label(path: Path) -> np.ndarray:
    """uint8 H x W: a grey PNG's values, or a palette PNG's indices."""
    with opened(path, ("PNG",)) as image:
        ImageOps.exif_transpose(image, in_place=True)
        values = np.asarray(image)
        if values.ndim != 2 or values.max() > 255:
            raise BenchError(
                f"{path} is not a label map (its mode is {image.mode}). "
                "Save it as a grey or palette PNG with one class number, up to 255, for each pixel."
            )
        return values.astype(np.uint8)


def find_names(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[str]:
    """Every picture's path below `folder`, with forward slashes and in natural order. An absent folder has none."""
    names = [name for name, _ in walk(folder) if name.lower().endswith(suffixes)]
    step_order = cache(lambda step: (natural(step), step))
    return sorted(names, key=lambda name: [step_order(step) for step in name.split("/")])


def walk(folder: Path | str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything below `folder` that is no folder, with its path from there after `prefix`. Links are followed."""
    real = os.path.realpath(folder)
    if real in above:  # a link back to a folder that is being walked
        return
    for entry in entries(folder):
        if entry.is_dir():
            yield from walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
        else:
            yield prefix + entry.name, entry


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's contents, without hidden files and system folders. An absent folder has none."""
    try:
        with os.scandir(folder) as found:
            return [one for one in found if not one.name.startswith(".") and one.name.lower() not in SYSTEM_FOLDERS]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _too_large(path: Path) -> BenchError:
    return BenchError(f"{path} has more than {MAX_PIXELS:,} pixels (8192 x 8192), the limit. Scale it down.")


@contextmanager
def opened(path: Path, formats: tuple[str, ...]) -> Iterator[ImageFile.ImageFile]:
    """Pillow decodes lazily, so this also covers what goes wrong inside the block."""
    try:
        with Image.open(path, formats=formats) as image:
            if image.width * image.height > MAX_PIXELS:
                raise _too_large(path)
            yield image
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except FileNotFoundError as error:
        raise BenchError(f"{path} does not exist.") from error
    except UnidentifiedImageError as error:
        raise BenchError(f"{path} is empty, broken or not a {'/'.join(formats)} image. Replace it.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BenchError(f"{path} cannot be decoded ({error}). Replace it.") from error


def _read_metres(path: Path) -> np.ndarray:
    try:
        stored = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise BenchError(f"{path} cannot be read as a NumPy array ({error}). Save it with numpy.save.") from error
    if stored.size > MAX_PIXELS:
        raise _too_large(path)
    values = stored if stored.ndim == 2 else stored.squeeze()
    if values.ndim != 2 or values.dtype.kind != "f":
        raise BenchError(f"{path} holds {stored.dtype} of shape {stored.shape}. Depth is H x W floats, in metres.")
    depth = np.array(values, dtype=np.float32, order="C")
    depth[~(np.isfinite(depth) & (depth > 0))] = 0
    return depth
