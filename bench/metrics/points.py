"""Ground-truth depth as a list of known pixels, since LiDAR hits about one pixel in twenty-five."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.data.calibration import read_lidar_depth
from bench.data.dataset import Field, Frame
from bench.data.fingerprint import field_digests
from bench.metrics.cache import remembered
from bench.schema.scoring import Protocol

VERSION = 1  # of the cached points; raise it when the projection changes


@dataclass(frozen=True)
class Points:
    size: np.ndarray
    """The height and width of the map."""
    rows: np.ndarray
    columns: np.ndarray
    depth: np.ndarray

    @classmethod
    def of(cls, depth: np.ndarray) -> "Points":
        rows, columns = np.nonzero(depth > 0)
        return cls(np.array(depth.shape), rows.astype(np.uint16), columns.astype(np.uint16), depth[rows, columns])

    def sample(self, values: np.ndarray) -> np.ndarray:
        """What a bilinear resize of `values` to the map's size gives at these pixels, as OpenCV and torch do it."""
        height, width = values.shape
        above, below, down = _neighbours(height, self.size[0], self.rows, stride=width)
        left, right, across = _neighbours(width, self.size[1], self.columns, stride=1)

        def along(row: np.ndarray) -> np.ndarray:
            return values.take(row + left) * (1 - across) + values.take(row + right) * across

        return along(above) * (1 - down) + along(below) * down


def _neighbours(source: int, target: int, pixels: np.ndarray, stride: int) -> list[np.ndarray]:
    """On one axis, the offsets of the two source pixels around each of these target pixels, and the second's weight."""
    position = np.clip((np.arange(target) + 0.5) * (source / target) - 0.5, 0, source - 1)
    first = position.astype(np.intp)
    tables = (first * stride, np.minimum(first + 1, source - 1) * stride, (position - first).astype(np.float32))
    pixels = pixels.astype(np.intp)
    return [table.take(pixels) for table in tables]


class TruePoints:
    """Reads the frames' ground truth. Projecting a LiDAR scan is slow, so its points are cached by content."""

    def __init__(self, frames: Sequence[Frame], protocols: Sequence[Protocol]) -> None:
        self.keys: dict[Field, object] = {}
        for field in {protocol.reads[0] for protocol in protocols}:
            scanned = [frame for frame in frames if _is_scan(frame.fields.get(field))]
            for frame, content in zip(scanned, field_digests(scanned, field), strict=True):
                self.keys[frame.fields[field]] = [content, VERSION]

    def read(self, frame: Frame, name: str) -> Points:
        field = frame.fields[name]
        if field not in self.keys:
            return Points.of(field.read())
        return Points(**remembered("lidar", self.keys[field], lambda: vars(Points.of(field.read()))))


def _is_scan(field: Field | None) -> bool:
    return field is not None and field.reader is read_lidar_depth
