"""The fields `guide` and `distance` for new pictures and videos."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from bench.apply.footage import Shot, Stills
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

SAMPLES = 24  # frames from all along a clip, which set its range of depth
SIDE = 270  # a clip's estimates are kept with their shorter side at most this long
FARTHEST = 2  # the percentile of a relative estimate that is taken as infinitely far


def of_stills(
    stills: Stills, source: DepthSource, fields: Sequence[str], optics: Optics, store: Store, device: Device
) -> Callable[[Shot], Arrays]:
    """The depth fields of each picture, made and cached as in training and scoring."""
    left = [
        replace(frame, fields={name: one for name, one in frame.fields.items() if name != "right"})
        for frame in stills.frames
    ]
    frames = {frame.name: frame for frame in depth_maps.attach(left, source, optics)}
    estimators.fill(source, list(frames.values()), store, device)
    return lambda shot: {name: frames[shot.frame.name].fields[name].read() for name in fields}


class ClipDepth:
    """The depth fields of a clip's frames, with which it is called in order.

    The whole clip has one range: stretched frame by frame, all depth would jump whenever something came near.
    """

    def __init__(
        self,
        clip: video.Clip,
        estimate: estimators.Estimate,
        source: DepthSource,
        fields: Sequence[str],
        optics: Optics = None,
    ) -> None:
        self.estimate, self.source, self.fields, self.optics = estimate, source, fields, optics
        self.steady = Steady()
        self.limits = self._limits(clip) if "guide" in fields or not source.metric else None

    def __call__(self, shot: Shot) -> Arrays:
        small = np.asarray(Image.fromarray(shot.photo).reduce(_shrinkage(shot.photo)))
        inverse = self.steady(small, self._inverse(shot.photo), shot.after_gap)[0, 0].numpy()
        return estimated_fields(self.fields, inverse, shot.photo, self.source, self.optics, self.limits)

    def _limits(self, clip: video.Clip) -> Limits:
        sampled = islice(video.decoded(clip.path), 0, None, -(-clip.frames // SAMPLES))
        maps = (self._inverse(video.upright(frame)) for frame in sampled)
        far, near = np.median([(inverse.min().numpy(), inverse.max().numpy()) for inverse in maps], 0)
        return far, near

    def _inverse(self, photo: np.ndarray) -> torch.Tensor:
        inverse = torch.from_numpy(self.estimate(photo))[None, None]
        inverse = F.avg_pool2d(inverse, _shrinkage(photo), ceil_mode=True)
        if self.source.metric:
            return inverse
        # Each relative estimate has its own scale and shift. These two statistics move far less than its extremes.
        inverse = (inverse - float(np.percentile(inverse.numpy(), FARTHEST))).clamp(min=0)
        return inverse / inverse.mean().clamp(min=1e-12)


def _shrinkage(photo: np.ndarray) -> int:
    return -(-min(photo.shape[:2]) // SIDE)
