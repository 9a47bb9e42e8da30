import json

import numpy as np
import pytest
from PIL import Image

from bench import registry, scoring
from bench.data.dataset import Field, Frame
from bench.data.images import read_photo


@pytest.fixture(autouse=True)
def no_pretrained_weights(monkeypatch, tmp_path):
    """No test here reaches the hub, or sees weights that another has found."""
    for variable in ("BENCH_INCEPTION_WEIGHTS", "BENCH_DINOV2_WEIGHTS"):
        monkeypatch.setenv(variable, str(tmp_path / "absent"))
    scoring.weights.cache_clear()
    yield
    scoring.weights.cache_clear()


@pytest.fixture
def frames(tmp_path_factory):
    """Frames on disk, from a list of arrays for each field."""

    def save(path, array):
        if array.ndim == 3:
            Image.fromarray(array).save(path.with_suffix(".png"))
            return Field(read_photo, (path.with_suffix(".png"),))
        np.save(path, array)
        return Field(np.load, (path.with_suffix(".npy"),))

    def make(**fields):
        folder = tmp_path_factory.mktemp("frames")
        return [
            Frame(
                f"{index}.png",
                {name: save(folder / f"{name}{index}", array) for name, array in zip(fields, arrays, strict=True)},
                group="drive",
            )
            for index, arrays in enumerate(zip(*fields.values(), strict=True))
        ]

    return make


@pytest.fixture
def scored():
    """The result of one protocol, which must be fit for JSON."""

    def run(benchmark, truth, predictions, protocol=None, cap=None):
        _, chosen = scoring.protocols(registry.load().benchmarks[benchmark], protocol, cap)[0]
        (result,) = scoring.score([chosen], truth, iter(predictions))
        json.dumps(vars(result), allow_nan=False)
        assert set(result.notes) == {name for name, value in result.metrics.items() if value is None}
        return result

    return run


@pytest.fixture(scope="session")
def photos():
    """Smooth, seeded and all different."""

    def make(count, seed=0, size=(48, 64)):
        coarse = np.random.default_rng(seed).integers(0, 256, (count, 8, 8, 3), dtype=np.uint8)
        return [np.array(Image.fromarray(one).resize(size[::-1], Image.Resampling.BICUBIC)) for one in coarse]

    return make
