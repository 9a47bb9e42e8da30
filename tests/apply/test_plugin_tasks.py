"""A plugin's tasks, classes and depth sources in `translate`, `predict`, `stress` and `bench.load`."""

import json
import sys

import numpy as np
import pytest
from PIL import Image

import bench as api
from bench import registry
from bench.data.images import read_photo

CODE = """
import numpy as np
import torch
from bench.api import Objective

def wall(device):
    return lambda photo: np.full(photo.shape[:2], 1 / 64)

class Flat(Objective):
    def __init__(self, setup, *, depth, margin):
        super().__init__()
        self.metres = float(depth + margin)

    def predict(self, view):
        return torch.full_like(view["image"][:, :1], self.metres)
"""
DECLARED = """
depth_sources: {wall: {load: 'applied:wall', metric: true}}
tasks:
  dusk: {like: translation, source: day, target: dark}
  parts: {like: segmentation, source: made, target: filmed}
  range: {kind: depth, source: made, target: filmed}
methods:
  flat:
    label: Flat
    tasks:
      range:
        supervision: none
        stages:
          flat: {objective: 'applied:Flat', settings: {size: [48, 64]}, params: {depth: 4, margin: 1}}
"""
ONCE = "--preset", "tiny", "--set", "steps=1"


@pytest.fixture(autouse=True)
def plugin(tmp_path, monkeypatch):
    (tmp_path / "applied.py").write_text(CODE)
    (tmp_path / "applied.yaml").write_text(DECLARED)
    monkeypatch.setenv(registry.FILES, str(tmp_path / "applied.yaml"))
    yield
    sys.modules.pop("applied", None)


def test_a_run_keeps_a_plugin_s_depth_source(bench, picture, results, tmp_path):
    bench("train", "dabgan", *ONCE, "--set", "depth=wall")
    photo = picture(tmp_path / "a.png")
    bench("translate", "dabgan", photo, tmp_path / "own.png")
    bench("translate", "dabgan", photo, tmp_path / "named.png", "--set", "depth=wall")
    assert np.array_equal(read_photo(tmp_path / "own.png"), read_photo(tmp_path / "named.png"))
    tested = bench("stress", photo, "--translator", "dabgan", "--model", "flat", "--strength", 1, "--json")
    assert [one["depth"] for one in json.loads(tested.stdout)["conditions"]] == [None, "wall"]


def test_load_takes_the_depth_source_that_it_is_given(trained, scene, tmp_path):
    photo, at_64_m = scene(), np.full((48, 64), 64, np.float32)
    fog = api.load("physical-fog", results=trained, settings={"depth": "wall", "visibility": 64, "airlight": 0.8})
    assert fog(photo)[24, 32] == pytest.approx(0.05 * photo[24, 32] + 0.95 * 204, abs=1)
    own = api.load("dabgan", results=trained)
    assert np.array_equal(api.load("dabgan", results=trained, settings={"depth": "wall"})(photo), own(photo, at_64_m))
    with pytest.raises(api.BenchError, match="depth"):
        own(photo)
    with pytest.raises(api.BenchError, match="no dense depth"):
        api.load("dabgan", results=trained, settings={"depth": str(tmp_path)})


def test_an_untrained_method_gets_its_own_params_and_kind(bench, own_data, results, scene, tmp_path):
    model = api.load("flat", results=results, settings={"depth": 9})
    assert model.config.kind == "depth" and model(scene()) == pytest.approx(np.full((48, 64), 10))
    bench("predict", "flat", own_data, tmp_path / "out", "--format", "npy")
    assert np.load(tmp_path / "out/images/0.npy") == pytest.approx(np.full((48, 64), 5))
    # Half of each picture is at 10 m and half at 60 m, and no crop hides the top.
    tested = bench("stress", own_data, "--model", "flat", "--translator", "identity", "--json")
    assert json.loads(tested.stdout)["clear"]["abs_rel"] == pytest.approx((5 / 10 + 55 / 60) / 2)


def test_a_plugin_s_translation_task(bench, picture, tmp_path):
    bench("train", "cyclegan", "--task", "dusk", "--source", "demo", "--target", "demo", *ONCE)
    photo = picture(tmp_path / "a.png")
    assert "dusk" in bench("translate", "cyclegan", photo, tmp_path / "b.png").stderr
    assert "dusk" in bench("stress", photo, "--translator", "cyclegan", "--task", "dusk", "--model", "flat").stderr


@pytest.fixture
def labelled(picture, tmp_path):
    """Writes a dataset of sky above road, with its classes in the given order."""

    def write(name, classes, first_seed):
        root = tmp_path / name
        (root / "labels").mkdir(parents=True)
        (root / "classes.txt").write_text("\n".join(classes))
        label = np.repeat(np.uint8([classes.index("sky"), classes.index("road")]), 24 * 64).reshape(48, 64)
        for seed in range(first_seed, first_seed + 3):
            picture(root / "images" / f"{seed}.png", seed=seed)
            Image.fromarray(label).save(root / "labels" / f"{seed}.png")
        return root

    return write


def test_a_run_s_own_classes_are_matched_by_name(bench, labelled, tmp_path):
    source = labelled("source", ["sky", "Traffic light", "road", "bicycle"], 0)
    target = labelled("target", ["road", "person", "sky"], 10)
    bench("train", "source-only", "--task", "parts", "--source", source, "--target", source, *ONCE)

    written = {}
    for ids in None, "cityscapes", "cityscapes-train":
        bench("predict", "source-only", target, tmp_path / f"{ids}", *(["--ids", ids] if ids else []))
        written[ids] = np.stack([Image.open(tmp_path / f"{ids}/images/{seed}.png") for seed in (10, 11, 12)])
    assert np.array_equal(written["cityscapes"], np.uint8([23, 19, 7, 33])[written[None]])
    assert np.array_equal(written["cityscapes-train"], np.uint8([10, 6, 0, 18])[written[None]])

    true = np.broadcast_to(np.repeat([0, 2], 24)[:, None], (3, 48, 64))
    ious = [((written[None] == c) & (true == c)).sum() / ((written[None] == c) | (true == c)).sum() for c in (0, 2)]
    tested = json.loads(bench("stress", target, "--model", "source-only", "--translator", "identity", "--json").stdout)
    assert tested["clear"]["miou"] == pytest.approx(100 * np.mean(ious))
