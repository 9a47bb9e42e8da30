"""The preview that a stage keeps up to date while it trains."""

import math
from pathlib import Path

import numpy as np
from PIL import Image

from bench.api import Objective
from bench.data.colours import paint
from bench.engine.distributed import Ranks
from bench.engine.feed import Feed, to_photos, with_camera
from bench.engine.inference import evaluating, to_arrays
from bench.engine.predictor import Predictor, WrongKind
from bench.schema.data import typical_camera
from bench.support.console import notice_once
from bench.support.files import atomic

SAMPLES = 4


def preview(objective: Objective, feed: Feed, path: Path, ranks: Ranks) -> bool:
    """Save the first training images of each domain, each beside what the objective now makes of it, if it can."""
    if type(objective).predict is Objective.predict:
        return False
    try:
        columns = _columns(Predictor(feed.config, objective), feed, ranks)
    except WrongKind as error:  # an earlier stage of a method may predict anything
        notice_once(f"There is no preview. {error}")
        return False
    with atomic(path) as partial:
        Image.fromarray(np.concatenate(columns, axis=1)).save(partial)
    return True


def _columns(predictor: Predictor, feed: Feed, ranks: Ranks) -> list[np.ndarray]:
    config, kind = feed.config, predictor.kind
    batches = [feed.batch(step, ranks) for step in range(math.ceil(SAMPLES / ranks.share(config)))]
    columns = []
    for domain in feed.arrays:
        views = [{name: value[:SAMPLES] for name, value in getattr(batch, domain).items()} for batch in batches]
        columns.append(np.concatenate([photo for view in views for photo in to_photos(view["image"])]))
        # A translator's target images are only there to show the look that it aims at.
        if kind == "image" and domain == "target" and "source" in feed.arrays:
            continue
        views = [with_camera(view, typical_camera(*config.recipe.size), feed.device) | view for view in views]
        with evaluating(predictor):
            predicted = [array for view in views for array in to_arrays(predictor.network(view), kind)]
        columns.append(np.concatenate([paint(array, kind, config.classes) for array in predicted]))
    return columns
