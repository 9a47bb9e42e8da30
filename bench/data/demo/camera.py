"""KITTI's colour camera of 2011_09_26. Space has x to the right, y up from the road and z ahead, in metres."""

from dataclasses import dataclass

import numpy as np

ELEVATION = 1.65
BASELINE = 0.5327
FAR = 655.35  # the sky's depth, as in Virtual KITTI


@dataclass(frozen=True)
class Camera:
    height: int
    width: int
    x: float = 0.0
    """0 for the left view and BASELINE for the right."""

    @property
    def focal(self) -> tuple[float, float]:
        return 721.5377 * self.width / 1242, 721.5377 * self.height / 375

    @property
    def centre(self) -> tuple[float, float]:
        """Pixel centres lie at whole numbers, so scaling is about the image's corner at -0.5."""
        return (609.5593 + 0.5) * self.width / 1242 - 0.5, (172.854 + 0.5) * self.height / 375 - 0.5

    @property
    def position(self) -> np.ndarray:
        return np.array([self.x, ELEVATION, 0], np.float32)

    def rays(self) -> tuple[np.ndarray, np.ndarray]:
        """x / z for each column (1 x W) and y / z for each row (H x 1)."""
        columns, rows = np.arange(self.width, dtype=np.float32), np.arange(self.height, dtype=np.float32)
        return (columns[None] - self.centre[0]) / self.focal[0], (self.centre[1] - rows[:, None]) / self.focal[1]
