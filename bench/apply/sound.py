"""A video's sound tracks, carried into another file: copied where it can hold them, and else encoded again."""

import heapq
from collections.abc import Generator, Iterator
from fractions import Fraction
from itertools import chain, groupby
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer

from bench.apply.containers import Container
from bench.data import video
from bench.support.console import notice, notice_once

RATE = 48_000  # every encoder takes it, and Opus none above
LAYOUTS = {1: "mono", 2: "stereo", 3: "3.0", 4: "quad", 5: "5.0", 6: "5.1", 7: "6.1", 8: "7.1"}
BITS_PER_CHANNEL = 96_000
PREROLL_SECONDS = 0.2  # an encoder's own delay is shorter
# Pad and trim by the timestamps, so that the sound stays within 40 ms of the pictures.
IN_SYNC = {"async": "1", "min_hard_comp": "0.04", "first_pts": "0"}


class Sound:
    """Adds the tracks to `target`, and says which of them change. `origin` is the source's time at the target's 0."""

    def __init__(
        self, path: Path, source: InputContainer, target: OutputContainer, container: Container, origin: Fraction
    ) -> None:
        self.path, self.target, self.container, self.origin = path, target, container, origin
        self.start = max(Fraction(source.start_time or 0, av.time_base) - origin, Fraction(0))
        self.between_avis = video.demuxer(source) == container.muxer == "avi"
        tracks = [self._add(track, number) for number, track in enumerate(source.streams.audio, 1)]
        self.packets = heapq.merge(*tracks, key=_seconds)
        self.written_until = float("-inf")

    def write_until(self, seconds: float) -> None:
        while self.written_until <= seconds and (packet := next(self.packets, None)) is not None:
            self.written_until = _seconds(packet)
            self.target.mux(packet)

    def _add(self, track: av.AudioStream, number: int) -> Iterator[av.Packet]:
        decoder, name = track.codec_context, f"Sound track {number} of {self.path}"
        if decoder is None or not decoder.sample_rate or not decoder.channels:
            notice(f"{name} is left out: FFmpeg cannot decode it.")
            return iter(())
        if self._can_copy(track):
            stream = self.target.add_stream_from_template(track)
            packets = self._copied(track.index, stream)
        else:
            stream = self._add_encoder(decoder.channels)
            notice(f"{name} is converted from {_described(decoder)} to {_described(stream.codec_context)}.")
            packets = self._encoded(track.index, stream, name)
        stream.metadata.update(track.metadata)
        stream.disposition = track.disposition
        return packets

    def _can_copy(self, track: av.AudioStream) -> bool:
        """A clip trimmed without encoding keeps sound from before its start, which only an edit list hides."""
        trimmed = len(track.index_entries) > 0 and track.index_entries[0].timestamp * track.time_base < -PREROLL_SECONDS
        if trimmed and not self.container.has_edit_list:
            return False
        return self.between_avis or track.codec_context.codec.canonical_name in self.container.copied_sound

    def _add_encoder(self, channels: int) -> av.AudioStream:
        stream = self.target.add_stream(self.container.sound_encoder, RATE)
        assert isinstance(stream, av.AudioStream)
        stream.codec_context.layout = LAYOUTS.get(channels, "stereo")
        stream.codec_context.bit_rate = BITS_PER_CHANNEL * stream.codec_context.channels
        return stream

    def _demuxed(self, index: int) -> Generator[av.Packet, None, None]:
        """A track's packets on the target's clock. Where times jump back, as in joined recordings, they run on."""
        with video.opened(self.path) as source:
            track = source.streams[index]
            shift, following = -round(self.origin / track.time_base), 0
            earliest = float("-inf")
            for packet in source.demux(track):
                if not packet.size:
                    continue
                time = following if packet.pts is None else packet.pts + shift
                if time < earliest:
                    shift, time = shift + following - time, following
                packet.pts = packet.dts = time
                following = time + (packet.duration or 0)
                earliest = min(time + 1, following)
                yield packet

    def _copied(self, index: int, stream: av.AudioStream) -> Iterator[av.Packet]:
        for packet in self._demuxed(index):
            packet.stream = stream
            yield packet

    def _decoded(self, index: int, name: str) -> Iterator[av.AudioFrame]:
        for packet in self._demuxed(index):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                notice_once(f"{name} is damaged. What cannot be decoded is silent.")

    def _encoded(self, index: int, stream: av.AudioStream, name: str) -> Iterator[av.Packet]:
        encoder, position = stream.codec_context, round(self.start * RATE)
        for _, frames in groupby(self._decoded(index, name), _coding):  # a resampler takes one coding
            resampler = av.AudioResampler(encoder.format, encoder.layout, RATE, options=IN_SYNC)
            start = Fraction(position, RATE)
            for frame in chain(frames, [None]):
                if frame is not None and frame.pts is not None:
                    frame.pts -= round(start / frame.time_base)
                for resampled in resampler.resample(frame):
                    resampled.pts, resampled.time_base = position, Fraction(1, RATE)
                    position += resampled.samples
                    yield from stream.encode(resampled)
        yield from stream.encode(None)


def _described(context: av.AudioCodecContext) -> str:
    return f"{context.channels}-channel {context.codec.canonical_name}"


def _coding(frame: av.AudioFrame) -> tuple[object, ...]:
    return frame.format.name, frame.layout.name, frame.sample_rate


def _seconds(packet: av.Packet) -> float:
    return float((packet.pts or 0) * packet.time_base)
