"""Videos, read from start to end as progressive SDR frames. Nothing seeks: only some containers do so exactly."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bench.data.dataset import Field
from bench.data.images import MAX_PIXELS
from bench.data.video_ending import ends_abruptly
from bench.data.video_filters import is_hdr, progressive_sdr
from bench.errors import BenchError
from bench.support.console import notice_once

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mts")
FORMATS = "mov,matroska,avi,mpegts"  # no playlist, which would name other files or addresses
OPEN_CLIPS = 4  # in each thread
RGB_MATRICES = (0, 1, 2, 3, 4, 5, 6, 7, 9)  # those of ITU-T H.273 that FFmpeg can convert to RGB

_thread = threading.local()


@dataclass(frozen=True)
class Clip:
    path: Path
    frames: int
    rate: Fraction
    conversions: tuple[str, ...] = ()
    """What reading does to its frames, if anything."""

    def field(self, index: int) -> Field:
        """One frame's picture. The conversions are among its options, so that caches and ids depend on them."""
        return Field(read_frame, (self.path,), (index, *self.conversions))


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
        # PyAV guesses missing timestamps by default, which makes H.264 in AVI a frame late.
        container.flags &= ~av.container.Flags.gen_pts.value
        yield container


def demuxer(container: "InputContainer") -> str:
    """Which of FORMATS the file has, whatever its suffix."""
    return container.format.name.partition(",")[0]


def probe(path: Path) -> Clip:
    """Count the frames, and refuse a video that is too large, is cut short or has colours that cannot be read."""
    with opened(path) as container:
        stream = container.streams.video[0]
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise BenchError(f"{path} has frames of more than {MAX_PIXELS:,} pixels (8192 x 8192). Scale it down.")
        codec, rate = stream.codec_context.name, Fraction(1) * (stream.guessed_rate or stream.average_rate or 25)
        frames = _count_packets(path, container)
    with closing(_stored_frames(path)) as stored:
        first = next(stored, None)
    if first is None:
        raise _unreadable(path, "none of its frames can be decoded")
    if first.colorspace not in RGB_MATRICES:
        raise _unreadable(path, f"its colour matrix, {first.colorspace} in ITU-T H.273, cannot be converted to RGB")
    if first.interlaced_frame and codec == "h264":  # each field may have a packet of its own
        frames = _count_decoded(path, path.stat().st_mtime_ns)
    conversions = []
    if first.interlaced_frame:
        conversions.append("deinterlaced")
        notice_once("Interlaced video is deinterlaced, to one picture a frame.")
    if is_hdr(first):
        conversions.append("tone-mapped")
        notice_once("HDR video is tone-mapped to SDR.")
    return Clip(path, frames, rate, tuple(conversions))


def _count_packets(path: Path, container: "InputContainer") -> int:
    """The video packets that a player shows. Fewer than the header states are refused."""
    stream = container.streams.video[0]
    stored = shown = last_tick = 0
    started, seconds = False, 0.0
    for packet in container.demux():
        seconds = max(seconds, float(((packet.pts or 0) + (packet.duration or 0)) * (packet.time_base or 0)))
        if packet.stream is stream and packet.size:
            started |= packet.is_keyframe
            shown += started and not packet.is_discard
            if not packet.is_corrupt:
                stored, last_tick = stored + 1, packet.dts or 0
    abrupt = ends_abruptly(path, demuxer(container))
    cut_short = {
        "mov": stored < len(stream.index_entries),
        "matroska": seconds + (0.01 if abrupt else 1) < (container.duration or 0) / 1e6,
        "avi": stored < shown or (abrupt and last_tick + 1 < stream.frames),
        "mpegts": False,  # it states no length
    }
    if not shown or cut_short[demuxer(container)]:
        raise _unreadable(path, f"it is cut short after {stored} frames")
    if abrupt:
        notice_once(f"{path} ends abruptly, so it may be cut short. The frames that it holds are used.")
    return shown


@lru_cache(maxsize=1024)
def _count_decoded(path: Path, modified: int) -> int:
    return sum(1 for _ in _stored_frames(path))


def size(path: Path) -> tuple[int, ...]:
    """The height and width of the first frame, upright."""
    return _size(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=64)
def _size(path: Path, modified: int) -> tuple[int, ...]:
    return read_frame(path, 0).shape[:2]


def decoded(path: Path) -> Generator["VideoFrame", None, None]:
    """Every frame, progressive and SDR, but not yet upright."""
    with closing(_stored_frames(path)) as frames:
        yield from progressive_sdr(frames)


def _stored_frames(path: Path) -> Generator["VideoFrame", None, None]:
    from av import FFmpegError  # by name: an open cursor is closed at exit, when the module may be gone

    with opened(path) as container:
        try:
            for frame in container.decode(container.streams.video[0]):
                if frame.is_corrupt:
                    notice_once(f"{path} is damaged or cut short: parts of some frames are filled in.")
                yield frame
        except FFmpegError as error:
            raise _unreadable(path, error.strerror) from error


def display_matrix(frame: "VideoFrame") -> list[int] | None:
    """How a player turns or mirrors the stored picture."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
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
    """The frame as a player shows it: uint8 RGB, H x W x 3."""
    from av.video.reformatter import Interpolation

    # The faster default is darker by a level or two.
    exact = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    return turned(frame.to_ndarray(format="rgb24", interpolation=exact, threads=1), display_matrix(frame))


class _Cursor:
    """A place in an open video. Going back starts it again."""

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


def read_frame(path: Path, index: int, *conversions: str) -> np.ndarray:
    """One upright frame. `conversions` are there only to be hashed: see `Clip.field`.

    Each thread keeps its place in the video, so reading frames in rising order decodes each of them once.
    """
    if not hasattr(_thread, "cursor"):
        _thread.cursor = lru_cache(OPEN_CLIPS)(_Cursor)
    return upright(_thread.cursor(path, path.stat().st_mtime_ns).at(index))


def _unreadable(path: Path, reason: str | None) -> BenchError:
    return BenchError(f"{path} cannot be read as a video: {reason}. Replace it, or save it again as H.264 in MP4.")
