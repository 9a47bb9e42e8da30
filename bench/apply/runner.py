"""A chosen run on a stream of shots."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from PIL import Image
from torch import Tensor

from bench.apply import depth
from bench.apply.choice import Choice
from bench.apply.footage import Footage, Movie, Shot, Shots
from bench.apply.steady import Steady
from bench.apply.threads import batches, overlapped
from bench.engine.estimators import Estimate, estimator
from bench.engine.inference import BATCH
from bench.engine.model import Arrays, Model
from bench.pipeline.session import Session


class Outcome(NamedTuple):
    shot: Shot
    finish: Callable[..., np.ndarray]
    """From a translation's strength to the result at the photo's size. It may be called in any thread."""
    distance: np.ndarray | None = None
    """float32 metres at the size that the network saw. None without metric depth."""


class Runner:
    """Runs a model on some footage's pictures and clips, in batches, while other threads decode and resize."""

    def __init__(self, session: Session, choice: Choice, footage: Footage, full_resolution: bool = False) -> None:
        self.session, self.choice, self.mask = session, choice, footage.mask
        self.model = Model.load(choice.config, session.store, session.device, full_resolution, footage.optics)
        self.depth_fields = self.model.predictor.depth_fields

    def run(self, sequence: Shots) -> Iterator[Outcome]:
        moving, steady = isinstance(sequence, Movie), Steady()

        def prepare(item: tuple[Shot, Callable[[], Arrays]]) -> tuple[Shot, Arrays]:
            shot, maps = item
            return shot, self.model.prepare(shot.photo, maps())

        prepared = overlapped(prepare, self._with_depth(sequence))
        for batch in batches(prepared, 1 if self.model.full_resolution else BATCH):
            if self.choice.visibility_m is not None:
                for shot, arrays in batch:
                    yield Outcome(shot, partial(self._fogged, shot, arrays), self._distance(arrays))
                continue
            predictions = self.model.predict([arrays for _, arrays in batch], [shot.photo for shot, _ in batch])
            for (shot, arrays), prediction in zip(batch, predictions, strict=True):
                if moving and self.model.predictor.fits_gains:
                    prediction = steady(arrays["image"], prediction, shot.after_gap)
                whole = cache(partial(self._finished, shot, prediction))  # once for all strengths
                yield Outcome(shot, partial(self._blended, shot, whole), self._distance(arrays))

    def _distance(self, arrays: Arrays) -> np.ndarray | None:
        if "distance" not in arrays or not (self.choice.depth and self.choice.depth.metric):
            return None
        return arrays["distance"][..., 0]

    @staticmethod
    def _blended(shot: Shot, whole: Callable[[], np.ndarray], strength: float = 1) -> np.ndarray:
        if strength == 1:
            return whole()
        return np.asarray(Image.blend(Image.fromarray(shot.photo), Image.fromarray(whole()), strength))

    def _finished(self, shot: Shot, prediction: Tensor) -> np.ndarray:
        result = self.model.finish(shot.photo, prediction)
        return self.mask.over(result, shot.photo) if self.mask else result

    def _fogged(self, shot: Shot, arrays: Arrays, strength: float = 1) -> np.ndarray:
        """The photo in fog of this relative density. Twice the density is the same fog over twice the distance."""
        denser = {**arrays, "distance": arrays["distance"] * strength}
        return self._finished(shot, self.model.predict([denser], [shot.photo])[0])

    def _with_depth(self, sequence: Shots) -> depth.WithDepth:
        if (source := self.choice.depth) is None or not self.depth_fields:
            return ((shot, dict) for shot in sequence.shots())
        if isinstance(sequence, Movie):
            return depth.of_movie(sequence, self._estimate, source, self.depth_fields, self.model.optics)
        store, device = self.session.store, self.session.device
        return depth.of_stills(sequence, source, self.depth_fields, self.model.optics, store, device)

    @cached_property
    def _estimate(self) -> Estimate:
        assert self.choice.depth
        return estimator(self.choice.depth, self.session.store, self.session.device)
