import numpy as np
import pytest
import torch
import torch.nn.functional as F

from bench.api import Objective
from bench.apply.steady import Steady
from bench.engine.model import Model
from bench.engine.predictor import Predictor
from bench.pipeline.session import Session
from bench.planning import runs
from bench.planning.selection import Selection
from bench.schema.data import KITTI_CAMERA


def loaded(results, method, task=None, full_resolution=False):
    session = Session(results, "cpu")
    config = runs.config_of(session, runs.choose(session, method, Selection(task=task)))
    return Model.load(config, session.store, session.device, full_resolution)


class Veil(Objective):
    """Keeps from 20% of the contrast at the top to 80% at the bottom."""

    def __init__(self, blur):
        super().__init__()
        self.blur = blur

    def predict(self, view):
        image = view["image"]
        kept = 0.2 + 0.6 * (torch.arange(image.shape[2])[:, None] + 0.5) / image.shape[2]
        return F.avg_pool2d(kept * image + (1 - kept) * 0.6, self.blur, 1, self.blur // 2, count_include_pad=False)


@pytest.mark.parametrize("full_resolution", [False, True])
@pytest.mark.parametrize("size", [(37, 53), (16, 301)])
def test_a_prediction_has_its_photos_size(trained, scene, size, full_resolution):
    photo, depth = scene(*size), np.full(size, 9, np.float32)
    for method, task, shape, dtype in (
        ("dabgan", None, (*size, 3), np.uint8),
        ("source-only", "depth", size, np.float32),
        ("source-only", "segmentation", size, np.uint8),
    ):
        result = loaded(trained, method, task, full_resolution)(photo, depth)
        assert (result.shape, result.dtype) == (shape, dtype)


def test_at_the_networks_own_size_the_result_is_the_networks(trained, scene):
    photo = scene(64, 64)
    usual, whole = (loaded(trained, "cyclegan", full_resolution=full)(photo).astype(int) for full in (False, True))
    assert np.abs(usual - whole).max() <= 1


@pytest.mark.parametrize(("blur", "error"), [(1, 2), (7, 7)])
def test_detail_that_the_network_never_saw_comes_through_at_its_contrast(trained, scene, blur, error):
    random = np.random.default_rng(0)
    blocks = random.integers(-20, 21, (54, 96, 1)).repeat(10, 0).repeat(10, 1)
    stripes = 10 * (-1) ** np.arange(960)[:, None]
    photo = (scene(540, 960) + blocks + stripes).astype(np.uint8)
    kept = np.linspace(0.2, 0.8, 540)[:, None, None]

    result = Model(Predictor(loaded(trained, "cyclegan").config, Veil(blur)))(photo).astype(float)

    assert np.abs(result - (kept * photo + (1 - kept) * 204)).mean() < error
    assert (result[:, ::2] - result[:, 1::2]).mean() == pytest.approx(20 * kept.mean(), rel=0.25)


def test_predict_takes_the_camera_from_the_dataset(bench, tmp_path):
    bench("predict", "flat-road", "demo", tmp_path / "out", "--format", "npy", "--no-previews")
    depth = np.load(next((tmp_path / "out").rglob("*.npy")))
    below_horizon = (len(depth) - 0.5) / len(depth) - KITTI_CAMERA.horizon
    assert depth[-1, 0] == pytest.approx(KITTI_CAMERA.focal_y * 1.65 / below_horizon)


def test_steadying_damps_jitter_and_forgets_at_a_cut(scene):
    steady, one = Steady(), torch.ones(1, 1, 48, 64)
    calm = [steady(scene(), one * (-1) ** index).mean().item() for index in range(30)]
    assert max(map(abs, calm[-5:])) < 0.15
    assert steady(255 - scene(seed=1), 5 * one).median() == pytest.approx(5, abs=0.01)
