"""Depth for every frame of a clip from estimates of a few, carried along by optical flow from both sides."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from bench.apply.footage import Shot
from bench.engine.estimators import Estimate

FLOW_SIDE = 135  # flow is found with the shorter side at most this long, since estimates are no sharper
MATCH_LEVELS = 12.0  # a pixel that flow misses by so many 8-bit levels counts for 1/e
LOST = 0.05  # a frame in which neither key frame matches this share of the pixels is estimated itself


@dataclass
class _Frame:
    shot: Shot
    estimate: Estimate

    @cached_property
    def inverse(self) -> np.ndarray:
        return self.estimate(self.shot.photo)

    @cached_property
    def grey(self) -> np.ndarray:
        height, width = self.shot.photo.shape[:2]
        scale = min(FLOW_SIDE / min(height, width), 1)
        size = max(round(scale * width), 32), max(round(scale * height), 32)
        return cv2.resize(cv2.cvtColor(self.shot.photo, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)


def with_estimates(shots: Iterable[Shot], estimate: Estimate, every: int) -> Iterator[tuple[Shot, np.ndarray]]:
    """Each shot with its inverse depth. Every `every`th is estimated, and the first and last of an unbroken stretch."""
    frames: list[_Frame] = []  # a key frame, and those after it
    for shot in shots:
        if frames and shot.after_gap:
            yield from _after_the_first(frames)
            frames = []
        frames.append(_Frame(shot, estimate))
        if len(frames) == 1:
            yield shot, frames[0].inverse
        elif len(frames) > every:
            yield from _after_the_first(frames)
            frames = frames[-1:]
    yield from _after_the_first(frames)


def _after_the_first(frames: list[_Frame]) -> Iterator[tuple[Shot, np.ndarray]]:
    """From one key frame alone, the road would be carried towards the camera with its depth. The two errors cancel."""
    for place, frame in enumerate(frames[1:-1], start=1):
        (earlier, match), (later, later_match) = (_carried(key, frame) for key in (frames[0], frames[-1]))
        if np.mean(np.maximum(match, later_match) < 1 / np.e) > LOST:
            yield frame.shot, frame.inverse
            continue
        later_weight = place * later_match
        share = later_weight / (later_weight + (len(frames) - 1 - place) * match)
        yield frame.shot, earlier + cv2.resize(share, earlier.shape[::-1]) * (later - earlier)
    if len(frames) > 1:
        yield frames[-1].shot, frames[-1].inverse


def _carried(key: _Frame, frame: _Frame) -> tuple[np.ndarray, np.ndarray]:
    """The key frame's depth where the frame shows it, and how well the two pictures match there, from 0 to 1."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    finder.setFinestScale(1)
    flow = finder.calc(frame.grey, key.grey, np.empty(0))

    def warped(values: np.ndarray) -> np.ndarray:
        height, width = values.shape
        shift = cv2.resize(flow, (width, height))
        across = shift[..., 0] * (width / flow.shape[1]) + np.arange(width, dtype=np.float32)
        down = shift[..., 1] * (height / flow.shape[0]) + np.arange(height, dtype=np.float32)[:, None]
        return cv2.remap(values, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    missed = cv2.blur(cv2.absdiff(warped(key.grey), frame.grey).astype(np.float32), (5, 5))
    return warped(key.inverse), np.exp(-missed / MATCH_LEVELS)
