"""Predictions as pictures, and the preview that a stage keeps up to date while it trains."""

from pathlib import Path

import numpy as np
from PIL import Image

from bench.api import Objective
from bench.data.colours import paint
from bench.engine.distributed import Ranks
from bench.engine.feed import Feed, to_photos
from bench.engine.inference import evaluating, to_arrays
from bench.support.files import atomic

SAMPLES = 4


def preview(objective: Objective, feed: Feed, path: Path, ranks: Ranks) -> None:
    """The first training images of each domain, each beside what the objective now makes of it."""
    if type(objective).predict is Objective.predict:
        return
    batches = [feed.batch(step, ranks) for step in range(-(-SAMPLES // ranks.share(feed.config)))]
    columns = []
    for domain in feed.arrays:
        views = [{name: value[:SAMPLES] for name, value in getattr(batch, domain).items()} for batch in batches]
        columns.append(np.concatenate([photo for view in views for photo in to_photos(view["image"])]))
        with evaluating(objective):
            predicted = [array for view in views for array in to_arrays(objective.predict(view))]
        # A translator's target images are only there to show the look that it aims at.
        if domain == "target" and len(columns) > 1 and predicted[0].dtype == np.uint8:
            break
        columns.append(
            np.concatenate([paint(array, feed.config.kind or "image", feed.config.classes) for array in predicted])
        )
    with atomic(path) as partial:
        Image.fromarray(np.concatenate(columns, axis=1)).save(partial)
