"""--mask: the parts of every picture that no weather reaches, such as the bonnet or a clock."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from bench.data.images import PHOTO_FORMATS, opened
from bench.errors import BenchError

SHAPE = 0.02  # by this share a mask's aspect may differ from a picture's


class Mask:
    """White is kept and black is translated. In a file with transparency, what is painted is kept."""

    def __init__(self, path: Path) -> None:
        with opened(path, PHOTO_FORMATS) as image:
            ImageOps.exif_transpose(image, in_place=True)
            values = np.asarray(image.convert("RGBA").getchannel("A"), np.float32)
            if not np.ptp(values):
                values = np.asarray(image.convert("F"))
        if not np.ptp(values):
            raise BenchError(f"The mask {path} is the same all over. Paint white on black what is to stay as it is.")
        self.path, self.image = path, Image.fromarray(np.rint(255 * (values - values.min()) / np.ptp(values)))
        self._sized = cache(lambda size: self.image.resize(size, Image.Resampling.BILINEAR).convert("L"))

    def check(self, name: str, height: int, width: int) -> None:
        if abs(self.image.width * height / (self.image.height * width) - 1) > SHAPE:
            raise BenchError(
                f"The mask {self.path} is {self.image.width} x {self.image.height} pixels, and {name} is {width} x "
                f"{height}. Draw the mask on a frame of this footage."
            )

    def over(self, translated: np.ndarray, photo: np.ndarray) -> np.ndarray:
        """The translation with the photo's own pixels where the mask is white."""
        kept = Image.fromarray(photo)
        return np.asarray(Image.composite(kept, Image.fromarray(translated), self._sized(kept.size)))
