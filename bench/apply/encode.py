"""A video with new pictures, and the timing, orientation, colour coding and sound of the old one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from bench.data import video
from bench.errors import BenchError
from bench.support.files import atomic

H264 = "libx264", {"crf": "18", "preset": "veryfast"}
OTHER_CODECS = {
    ".webm": ("libvpx-vp9", {"crf": "24", "b": "0", "cpu-used": "5", "row-mt": "1"}),
    ".avi": ("mpeg4", {"qmin": "2", "qmax": "2"}),
}
# FFmpeg numbers a frame's matrix in one way and a conversion's in another. The rest are BT.601, or untagged.
MATRICES = {1: Colorspace.ITU709, 7: Colorspace.SMPTE240M, 9: Colorspace.BT2020}
RGB, BT601 = 0, 6


@contextmanager
def writing(clip: video.Clip, path: Path) -> Iterator[Callable[[np.ndarray, av.VideoFrame], None]]:
    """Gives a function to call with each upright photo and the frame that it replaces."""
    with atomic(path) as partial, video.opened(clip.path) as source:
        try:
            with av.open(partial.absolute(), "w") as target:
                encoder = Encoder(clip, source, target, path)
                yield encoder.write
                encoder.finish()
        except av.FFmpegError as error:
            raise BenchError(
                f"{path} could not be written: {error.strerror}. An .mkv file can hold the most."
            ) from error


class Encoder:
    def __init__(self, clip: video.Clip, source: InputContainer, target: OutputContainer, path: Path) -> None:
        self.target, self.rate, self.reformatter = target, clip.rate, VideoReformatter()
        original, suffix = source.streams.video[0], path.suffix.lower()
        codec, options = OTHER_CODECS.get(suffix, H264)
        # AVI has no timestamps, only a rate.
        self.clock = 1 / clip.rate if suffix == ".avi" else original.time_base or 1 / clip.rate
        stream = target.add_stream(codec, clip.rate, options)
        assert isinstance(stream, av.VideoStream)
        self.pictures = stream
        self.pictures.time_base = self.pictures.codec_context.time_base = self.clock
        self.pictures.codec_context.thread_type = "FRAME"
        if original.sample_aspect_ratio:
            self.pictures.codec_context.sample_aspect_ratio = original.sample_aspect_ratio
        try:
            self.tracks = {track.index: target.add_stream_from_template(track) for track in source.streams.audio}
        except ValueError as error:
            raise BenchError(f"{path} cannot hold the sound of {clip.path} ({error}). End its name in .mkv.") from error
        for index, track in self.tracks.items():
            track.metadata.update(source.streams[index].metadata)
        packets = source.demux(*source.streams.audio) if self.tracks else ()
        self.sound = (packet for packet in packets if packet.size)
        self.sound_until = float("-inf")
        self.last: int | None = None
        self.durations: dict[int, int] = {}

    def write(self, photo: np.ndarray, old: av.VideoFrame) -> None:
        matrix = video.display_matrix(old)
        if self.last is None:
            self._describe(old, matrix)
        context = self.pictures.codec_context
        frame = self.reformatter.reformat(
            av.VideoFrame.from_ndarray(np.ascontiguousarray(video.turned(photo, matrix, back=True)), "rgb24"),
            context.width,
            context.height,
            context.pix_fmt,
            dst_colorspace=MATRICES.get(old.colorspace, Colorspace.ITU601),
            dst_color_range=ColorRange.JPEG if old.color_range == ColorRange.JPEG else ColorRange.MPEG,
            threads=1,
        )
        ticks, step = (old.time_base or self.clock) / self.clock, max(round(1 / self.rate / self.clock), 1)
        time = None if old.best_effort_timestamp is None else round(old.best_effort_timestamp * ticks)
        if time is None or (self.last is not None and time <= self.last):
            time = 0 if self.last is None else self.last + step
        frame.pts, frame.time_base, self.last = time, self.clock, time
        self.durations[time] = round(old.duration * ticks) or step
        self._mux(frame)
        self._copy_sound(float(time * self.clock))

    def finish(self) -> None:
        self._mux(None)
        self._copy_sound(float("inf"))

    def _describe(self, first: av.VideoFrame, matrix: list[int] | None) -> None:
        context = self.pictures.codec_context
        context.width, context.height = first.width, first.height
        odd = first.width % 2 or first.height % 2
        context.pix_fmt = "yuv444p" if odd and context.name == H264[0] else "yuv420p"  # H.264's 4:2:0 needs even sides
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        context.colorspace = BT601 if first.colorspace == RGB else first.colorspace
        context.color_range = first.color_range
        self.pictures.set_display_matrix(matrix)

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self.pictures.encode(frame):
            packet.duration = self.durations.pop(packet.pts or 0, 0)
            self.target.mux(packet)

    def _copy_sound(self, seconds: float) -> None:
        while self.sound_until <= seconds and (packet := next(self.sound, None)):
            self.sound_until = float((packet.pts or 0) * (packet.time_base or 0))
            packet.stream = self.tracks[packet.stream_index]
            self.target.mux(packet)
