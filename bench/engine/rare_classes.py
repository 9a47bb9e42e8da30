"""Rare-class sampling (Hoyer et al., CVPR 2022): draw a class, the rarer the likelier, then a frame that shows it."""

import numpy as np

from bench.data.cache import Rows
from bench.data.dataset import IGNORE
from bench.errors import BenchError
from bench.support.console import track

LEAST_SHARE = 0.0015  # of a frame's pixels, for it to show a class: the authors' 3,000 of GTA5's 1052 x 1914


class RareClassSampler:
    """Frames by their labels. A class with the share f of all labelled pixels is drawn as exp(-f / temperature)."""

    def __init__(self, labels: np.ndarray | Rows, temperature: float) -> None:
        numbers = track(range(len(labels)), "Counting classes", len(labels))
        counts = np.stack([np.bincount(labels[number].ravel(), minlength=IGNORE + 1) for number in numbers])
        shows = counts[:, :IGNORE] > LEAST_SHARE * counts[0].sum()
        classes = np.flatnonzero(shows.any(0))
        if not classes.size:
            raise BenchError(
                f"No class covers {LEAST_SHARE:.2%} of any source frame, so frames cannot be drawn by class. "
                "Check the labels with `bench data check`, or set rare_class_temperature=none."
            )
        frequency = counts[:, classes].sum(0) / counts[:, :IGNORE].sum()
        odds = np.exp((frequency.min() - frequency) / temperature)
        self.chances = odds / odds.sum()
        self.frames = [np.flatnonzero(shows[:, one]) for one in classes]

    def frame_numbers(self, seed: int, samples: range) -> np.ndarray:
        """The frame of each sample, which depends on the seed and the sample's number alone."""
        # The key's last number keeps these draws apart from the feed's.
        generators = (np.random.default_rng([seed, 0, sample, 2]) for sample in samples)
        return np.array([own.choice(self.frames[own.choice(len(self.frames), p=self.chances)]) for own in generators])
