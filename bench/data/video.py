"""Videos, read from start to end. Seeking is left out: it is exact only in some containers."""

import threading
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.data.images import MAX_PIXELS
from bench.errors import BenchError

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts")
FORMATS = "mov,matroska,avi,mpegts"  # no playlist, which would name other files or addresses
OPEN_CLIPS = 4  # in each thread

_thread = threading.local()


@dataclass(frozen=True)
class Clip:
    path: Path
    frames: int
    rate: Fraction


def is_video(path: Path | str) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def frame_name(clip: str, index: int) -> str:
    return f"{clip}/{index:06d}"


@contextmanager
def opened(path: Path) -> Iterator["InputContainer"]:
    import av

    try:
        container = av.open(path.absolute(), container_options={"format_whitelist": FORMATS})
    except av.FFmpegError as error:
        raise _unreadable(path, error.strerror) from error
    with container:
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise _unreadable(path, "it has no video track that can be decoded")
        yield container


def probe(path: Path) -> Clip:
    """Count the frames without decoding any, and refuse a video that is too large or cut short."""
    with opened(path) as container:
        stream = container.streams.video[0]
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise BenchError(f"{path} has frames of more than {MAX_PIXELS:,} pixels (8192 x 8192). Scale it down.")
        stored = shown = 0
        started, end = False, 0.0
        for packet in container.demux():
            end = max(end, float(((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0)))
            if packet.stream is stream and packet.size:
                started |= packet.is_keyframe
                stored += not packet.is_corrupt
                shown += started and not packet.is_discard
        promised = {"mov": stored < len(stream.index_entries), "matroska": end + 1 < (container.duration or 0) / 1e6}
        if not shown or promised.get(container.format.name.partition(",")[0]):
            raise _unreadable(path, f"it is cut short after {stored} frames")
        return Clip(path, shown, Fraction(1) * (stream.guessed_rate or stream.average_rate or 25))


def size(path: Path) -> tuple[int, ...]:
    """The height and width of its first frame."""
    return _size(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=64)
def _size(path: Path, modified: int) -> tuple[int, ...]:
    return read_frame(path, 0).shape[:2]


def decoded(path: Path) -> Generator["VideoFrame", None, None]:
    from av import FFmpegError  # by name: an open cursor is closed at exit, when the module may be gone

    with opened(path) as container:
        try:
            yield from container.decode(container.streams.video[0])
        except FFmpegError as error:
            raise _unreadable(path, error.strerror) from error


def display_matrix(frame: "VideoFrame") -> list[int] | None:
    """How a player turns or mirrors the stored picture."""
    from av.sidedata.sidedata import SideDataContainer, Type

    # `frame.side_data` would tie the frame into a cycle, and its pixels would wait for the garbage collector.
    matrix = SideDataContainer(frame).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
    return None if matrix is None else np.frombuffer(bytes(matrix), np.int32).tolist()


def turned(photo: np.ndarray, matrix: list[int] | None, back: bool = False) -> np.ndarray:
    """A stored picture as a player shows it, or with `back` a shown one as it is stored."""
    if matrix is None:
        return photo
    swapped = abs(matrix[1]) > abs(matrix[0])
    down, across = (matrix[1], matrix[3]) if swapped else (matrix[4], matrix[0])
    flips = np.s_[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    axes = (1, 0, 2) if swapped else (0, 1, 2)
    return np.ascontiguousarray(photo[flips].transpose(axes) if back else photo.transpose(axes)[flips])


def upright(frame: "VideoFrame") -> np.ndarray:
    """uint8 RGB, H x W x 3."""
    from av.video.reformatter import Interpolation

    # The faster default is darker by a level or two.
    exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    return turned(frame.to_ndarray(format="rgb24", interpolation=exact, threads=1), display_matrix(frame))


class _Cursor:
    def __init__(self, path: Path, modified: int) -> None:
        self.path, self.frames, self.position = path, decoded(path), -1
        self.frame: VideoFrame | None = None

    def at(self, index: int) -> "VideoFrame":
        if index < self.position:
            self.frames, self.position = decoded(self.path), -1
        if index > self.position:
            self.frame, self.position = next(islice(self.frames, index - self.position - 1, None), None), index
        if self.frame is None:
            raise _unreadable(self.path, f"frame {index} is missing")
        return self.frame


def read_frame(path: Path, index: int) -> np.ndarray:
    """Each thread keeps its place in the video, so reading frames in rising order decodes each of them once."""
    if not hasattr(_thread, "cursor"):
        _thread.cursor = lru_cache(OPEN_CLIPS)(_Cursor)
    return upright(_thread.cursor(path, path.stat().st_mtime_ns).at(index))


def _unreadable(path: Path, reason: str | None) -> BenchError:
    return BenchError(f"{path} cannot be read as a video: {reason}. Replace it, or save it again as H.264 in MP4.")
