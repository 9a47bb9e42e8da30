"""Distances between the features of a translator's outputs and those of held-out target images."""

from functools import cached_property

import numpy as np
import torch
from torch_fidelity.metric_kid import KEY_METRIC_KID_MEAN, kid_features_to_metric

from bench.data.fingerprint import fingerprint
from bench.data.resize import resize_photo
from bench.metrics import kernels
from bench.metrics.cache import remembered
from bench.metrics.extractors import Appearance, Dinov2, Extractor, Inception, Network
from bench.scoring import Result, Truth, Weights
from bench.support.console import track

MINIMUM_IMAGES = 8
BATCH = 8
KID_SUBSET, KID_SUBSETS = 1000, 100  # torch-fidelity's defaults


def frechet(first: np.ndarray, second: np.ndarray) -> float:
    """Between Gaussians fitted to two sets of rows, with covariances divided by n - 1.

    With S1 = A'A and S2 = B'B, the trace of the root of S1 S2 is the sum of the singular values of A B'. That
    matrix is no larger than the sample counts, and no root of a singular matrix is taken.
    """
    first, second = first.astype(np.float64), second.astype(np.float64)
    a, b = _covariance_factor(first), _covariance_factor(second)
    means = np.square(first.mean(0) - second.mean(0)).sum()
    return max(0.0, float(means + np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc")))


def _covariance_factor(samples: np.ndarray) -> np.ndarray:
    centred = (samples - samples.mean(0)) / np.sqrt(len(samples) - 1)
    return np.asarray(np.linalg.qr(centred, mode="r")) if len(centred) > centred.shape[1] else centred


def kid(first: np.ndarray, second: np.ndarray) -> float:
    size = min(KID_SUBSET, len(first), len(second))
    subsets = 1 if size == len(first) == len(second) else KID_SUBSETS  # the whole sets are the only subsets
    features = (torch.from_numpy(first), torch.from_numpy(second))
    found = kid_features_to_metric(*features, kid_subset_size=size, kid_subsets=subsets, verbose=False)
    return float(found[KEY_METRIC_KID_MEAN])


NETWORKS: dict[str, type[Network]] = {"inception": Inception, "dinov2": Dinov2}
SPACES = {"appearance": ("appearance",), "inception": ("fid", "kid"), "dinov2": ("fd_dinov2", "kd_dinov2")}
KERNELS = {"appearance": kernels.energy, "kid": kernels.cubic, "kd_dinov2": kernels.cubic}
FORMULAS = {"fid": frechet, "fd_dinov2": frechet, "kid": kid}
"""KID's value is torch-fidelity's, as in papers, so its kernel gives only its interval."""


class Features:
    """Collects photos' features a batch at a time, so that no more than a batch of photos is held."""

    def __init__(self, extractor: Extractor) -> None:
        self.extractor = extractor
        self.waiting: list[np.ndarray] = []
        self.batches: list[np.ndarray] = []

    def add(self, photo: np.ndarray) -> None:
        if len(self.waiting) == BATCH or (self.waiting and self.waiting[0].shape != photo.shape):
            self.batches.append(self.extractor(self.waiting))
            self.waiting = []
        self.waiting.append(photo.copy())

    def all(self) -> np.ndarray:
        return np.concatenate([*self.batches, self.extractor(self.waiting)])


class Distances:
    """The metrics of one feature space, or the reason why they cannot be had."""

    def __init__(self, name: str, weights: Weights | str | None, size: tuple[int, int], truth: Truth) -> None:
        """`weights` is None for the space that needs none."""
        self.name, self.truth = name, truth
        self.outputs: Features | str
        if min(len(truth.frames), len(truth.reference)) < MINIMUM_IMAGES:
            self.outputs = (
                f"Needs at least {MINIMUM_IMAGES} held-out images of each domain, and there are {len(truth.frames)} "
                f"inputs and {len(truth.reference)} targets. Add images, or list more in each folder's test.txt."
            )
        elif isinstance(weights, str):
            self.outputs = weights
        else:
            self.outputs = Features(NETWORKS[name](weights, size, truth.device) if weights else Appearance(size))

    @property
    def possible(self) -> bool:
        return isinstance(self.outputs, Features)

    def add(self, output: np.ndarray) -> None:
        if isinstance(self.outputs, Features):
            self.outputs.add(output)

    @cached_property
    def features(self) -> tuple[np.ndarray, np.ndarray]:
        """The outputs' and the target images', once all outputs are added."""
        assert isinstance(self.outputs, Features)
        extractor = self.outputs.extractor
        key = [extractor.recipe, extractor.size, fingerprint(self.truth.reference, "image")]
        reference = remembered("features", key, lambda: {"features": self._reference(extractor)})["features"]
        return self.outputs.all(), reference

    def result(self) -> Result:
        metrics = SPACES[self.name]
        if isinstance(self.outputs, str):
            return Result(dict.fromkeys(metrics), [], dict.fromkeys(metrics, self.outputs))
        outputs, reference = self.features
        counts = {"outputs": len(outputs), "references": len(reference)}
        result = Result({}, [], {}, {self.name: self.outputs.extractor.recipe | counts})
        units = kernels.Units.of(self.truth.frames, self.truth.reference)
        for metric in metrics:
            if metric in KERNELS:
                result.metrics[metric], jackknife = kernels.distance(KERNELS[metric], outputs, reference, units)
                if jackknife:
                    result.details[kernels.stored_as(metric)] = jackknife.model_dump()
            if metric in FORMULAS:
                result.metrics[metric] = FORMULAS[metric](outputs, reference)
        return result

    def _reference(self, extractor: Extractor) -> np.ndarray:
        features = Features(extractor)
        for frame in track(self.truth.reference, "Describing target images", len(self.truth.reference)):
            features.add(resize_photo(frame.fields["image"].read(), extractor.size))
        return features.all()
