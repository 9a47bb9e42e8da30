"""A video with new pictures, and the timing, orientation, colour coding and sound of the old one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from bench.apply.containers import BY_SUFFIX, Container
from bench.apply.sound import Sound
from bench.data import video
from bench.errors import BenchError
from bench.support.console import notice
from bench.support.files import atomic

# FFmpeg numbers a frame's matrix in one way and a conversion's in another. The rest are BT.601, or untagged.
RGB, BT709, UNTAGGED = 0, 1, 2
MATRICES = {BT709: Colorspace.ITU709, 4: Colorspace.FCC, 7: Colorspace.SMPTE240M, 9: Colorspace.BT2020}
MPEG4_MAX_TICKS = 65_535  # a second


@contextmanager
def writing(clip: video.Clip, path: Path) -> Iterator[Callable[[np.ndarray, av.VideoFrame], None]]:
    """Gives a function to call with each upright photo and the frame that it replaces."""
    container = BY_SUFFIX[path.suffix.lower()]
    with atomic(path) as partial, video.opened(clip.path) as source:
        _announce_losses(clip, source, path, container)
        try:
            with av.open(partial.absolute(), "w", container.muxer) as target:
                encoder = Encoder(clip, source, target, container)
                yield encoder.write
                encoder.finish()
        except av.FFmpegError as error:
            raise BenchError(f"{path} could not be written: {error.strerror}. Try another disk, or .mkv.") from error
    if encoder.written < clip.frames:
        notice(f"{path} has {encoder.written:,} frames: the rest of {clip.path}'s {clip.frames:,} cannot be decoded.")


def _announce_losses(clip: video.Clip, source: InputContainer, path: Path, container: Container) -> None:
    if not container.has_timestamps and not _is_steady(clip):
        notice(f"{path} holds no timestamps, so each frame moves to a step of 1/{float(clip.rate):g} s. Use .mp4.")
    if not container.has_colour_tags and source.streams.video[0].codec_context.colorspace in MATRICES:
        notice(f"{path} holds no colour tags. It is coded as BT.601, which some players do not expect. Use .mp4.")


def _is_steady(clip: video.Clip) -> bool:
    """Whether every frame starts within a tenth of a frame of a step of the clip's rate."""
    with video.opened(clip.path) as source:
        packets = source.demux(source.streams.video[0])
        steps = np.array([float(one.pts * one.time_base * clip.rate) for one in packets if one.pts is not None])
    steps -= steps[:1]
    return np.allclose(steps, steps.round(), rtol=0, atol=0.1)


class Encoder:
    """Encodes the pictures, and writes the sound between them."""

    def __init__(self, clip: video.Clip, source: InputContainer, target: OutputContainer, container: Container) -> None:
        self.target, self.container, self.reformatter = target, container, VideoReformatter()
        original = source.streams.video[0]
        self.pixel_aspect = Fraction(1) * (original.sample_aspect_ratio or 0)
        if container.has_timestamps:
            self.clock = Fraction(1) * original.time_base
        else:
            self.clock = (1 / clip.rate).limit_denominator(MPEG4_MAX_TICKS)
        self.step = max(round(1 / clip.rate / self.clock), 1)
        # A transport stream starts at any time of day, which another container would show as a pause.
        same_clock = video.demuxer(source) == container.muxer
        self.origin = Fraction(0 if same_clock else max(source.start_time or 0, 0), av.time_base)
        stream = target.add_stream(container.video_encoder, clip.rate, container.video_options)
        assert isinstance(stream, av.VideoStream)
        self.pictures = stream
        self.pictures.time_base = self.pictures.codec_context.time_base = self.clock
        self.pictures.codec_context.thread_type = "FRAME"
        self.sound = Sound(clip.path, source, target, container, self.origin)
        self.written = self.last_time = 0
        self.durations: dict[int, int] = {}

    def write(self, photo: np.ndarray, old: av.VideoFrame) -> None:
        if not self.written:
            self._describe(photo, old)
        context = self.pictures.codec_context
        frame = self.reformatter.reformat(
            av.VideoFrame.from_ndarray(np.ascontiguousarray(video.turned(photo, self.matrix, back=True)), "rgb24"),
            context.width,
            context.height,
            context.pix_fmt,
            dst_colorspace=MATRICES.get(context.colorspace, Colorspace.ITU601),
            dst_color_range=ColorRange.JPEG if context.color_range == ColorRange.JPEG else ColorRange.MPEG,
            interpolation=Interpolation.BILINEAR | Interpolation.ACCURATE_RND,  # the default tints full-range grey
            threads=1,
        )
        time = self._time(old)
        frame.pts, frame.time_base = time, self.clock
        self.durations[time] = round(old.duration * old.time_base / self.clock) or self.step
        self.written, self.last_time = self.written + 1, time
        self._mux(frame)
        self.sound.write_until(float(time * self.clock))

    def finish(self) -> None:
        self._mux(None)
        self.sound.write_until(float("inf"))

    def _describe(self, photo: np.ndarray, first: av.VideoFrame) -> None:
        """Set the size, orientation and colour tags. Where no display matrix can be stored, pictures are upright."""
        context = self.pictures.codec_context
        self.matrix = video.display_matrix(first) if self.container.has_display_matrix else None
        self.pictures.set_display_matrix(self.matrix)
        context.height, context.width = video.turned(photo, self.matrix, back=True).shape[:2]
        if self.pixel_aspect:
            on_its_side = self.matrix is None and abs(first.rotation) == 90
            context.sample_aspect_ratio = 1 / self.pixel_aspect if on_its_side else self.pixel_aspect
        odd = context.width % 2 or context.height % 2
        context.pix_fmt = "yuv444p" if odd and context.name == "libx264" else "yuv420p"  # its 4:2:0 needs even sides
        context.color_primaries, context.color_trc = first.color_primaries, first.color_trc
        if not self.container.has_colour_tags:
            context.colorspace, context.color_range = UNTAGGED, ColorRange.MPEG
        elif first.colorspace == RGB:
            context.colorspace, context.color_range = BT709, ColorRange.MPEG
        else:
            context.colorspace, context.color_range = first.colorspace, first.color_range

    def _time(self, old: av.VideoFrame) -> int:
        """The frame's time in ticks of the clock. One that is missing, or not later than the last, follows the last."""
        following = self.last_time + self.step if self.written else 0
        if old.best_effort_timestamp is None:
            return following
        time = round((old.best_effort_timestamp * old.time_base - self.origin) / self.clock)
        return following if self.written and time <= self.last_time else time

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self.pictures.encode(frame):
            packet.duration = self.durations.pop(packet.pts or 0, 0)
            self.target.mux(packet)
