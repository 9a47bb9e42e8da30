"""The fields `guide` and `distance` for new pictures and videos."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from bench.apply.footage import Movie, Shot, Stills
from bench.apply.key_frames import with_estimates
from bench.apply.steady import Steady
from bench.data import video
from bench.data.guide import Limits, estimated_fields
from bench.engine import estimators
from bench.engine.device import Device
from bench.engine.model import Arrays
from bench.planning import depth_maps
from bench.schema.data import Optics
from bench.schema.records import DepthSource
from bench.store import Store

KEY_SECONDS, MOST_APART = 0.25, 8  # between the frames whose depth is estimated, in time and in frames
SAMPLES = 24  # frames from all along a clip, which set its range of depth
SIDE = 270  # a clip's estimates are kept with their shorter side at most this long
FARTHEST = 2  # the percentile of a relative estimate that is taken as infinitely far

WithDepth = Iterator[tuple[Shot, Callable[[], Arrays]]]
"""Each shot, and a function that makes its depth fields in any thread."""


def of_stills(
    stills: Stills, source: DepthSource, fields: Sequence[str], optics: Optics, store: Store, device: Device
) -> WithDepth:
    """The pictures, whose depth is made and cached as in training and scoring."""
    left = [
        replace(frame, fields={name: one for name, one in frame.fields.items() if name != "right"})
        for frame in stills.frames
    ]
    frames = {frame.name: frame for frame in depth_maps.attach(left, source, optics)}
    estimators.fill(source, list(frames.values()), store, device)

    def read(name: str) -> Arrays:
        return {field: frames[name].fields[field].read() for field in fields}

    return ((shot, partial(read, shot.frame.name)) for shot in stills.shots())


def of_movie(
    movie: Movie, estimate: estimators.Estimate, source: DepthSource, fields: Sequence[str], optics: Optics = None
) -> WithDepth:
    """The frames, in order, with one range: stretched one by one, all depth would jump when something came near."""
    small_estimate, steady = partial(_small_estimate, estimate, source.metric), Steady()
    limits = _limits(movie.clip, small_estimate) if "guide" in fields or not source.metric else None
    every = min(max(round(KEY_SECONDS * movie.clip.rate), 1), MOST_APART)
    for shot, inverse in with_estimates(movie.shots(), small_estimate, every):
        small = np.asarray(Image.fromarray(shot.photo).reduce(_shrinkage(shot.photo)))
        inverse = steady(small, torch.from_numpy(inverse)[None, None], shot.after_gap)[0, 0].numpy()
        yield shot, partial(estimated_fields, fields, inverse, shot.photo, source, optics, limits)


def _limits(clip: video.Clip, estimate: estimators.Estimate) -> Limits:
    sampled = islice(video.decoded(clip.path), 0, None, -(-clip.frames // SAMPLES))
    maps = (estimate(video.upright(frame)) for frame in sampled)
    far, near = np.median([(inverse.min(), inverse.max()) for inverse in maps], 0)
    return far, near


def _small_estimate(estimate: estimators.Estimate, metric: bool, photo: np.ndarray) -> np.ndarray:
    inverse = F.avg_pool2d(torch.from_numpy(estimate(photo))[None], _shrinkage(photo), ceil_mode=True)[0].numpy()
    if metric:
        return inverse
    # Each relative estimate has its own scale and shift. These two statistics move far less than its extremes.
    inverse = (inverse - np.percentile(inverse, FARTHEST)).clip(min=0)
    return inverse / max(inverse.mean(), 1e-12)


def _shrinkage(photo: np.ndarray) -> int:
    return -(-min(photo.shape[:2]) // SIDE)
