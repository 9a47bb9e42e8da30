"""Scoring, `translate` or `predict`, `bench.load` and `export` give one picture the same prediction."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import bench as package
from bench import registry
from bench.data.dataset import Field, Frame
from bench.data.images import read_photo
from bench.engine.build import build
from bench.engine.checkpoint import Position
from bench.engine.evaluator import FramePredictor
from bench.engine.model import CPU
from bench.engine.predictor import Predictor
from bench.engine.trainer import finish
from bench.planning import depth_maps
from bench.registry.settings import settable
from bench.schema.data import typical_camera
from bench.store import Store

VARIANTS = [(name, task) for name, method in registry.load().methods.items() for task in method.tasks]
WRITTEN = ("depth-affine", "physical-fog")
SIZE, LARGER = (32, 32), (75, 131)
SMALL = {"size": [*SIZE], "test_size": [*SIZE], "width": 4, "blocks": 1, "mapping_layers": 1, "inversion_steps": 2}


def inputs(photo, depth_m, config):
    image = torch.tensor(photo).permute(2, 0, 1)[None] / 255
    return (image, 1 / torch.tensor(depth_m)[None, None]) if config.depth else (image,)


@pytest.fixture
def picture_with_depth(scene):
    return lambda size: (scene(*size), scene(*size, seed=1)[..., 0].astype(np.float32) / 3)


@pytest.fixture
def stored(plan_of, results, picture_with_depth):
    """Stores a run whose weights are random, with none left at the zero that makes a layer the identity."""

    def store(method, task, **changes):
        known = settable(registry.load().graph(method, task))
        settings = {key: value for key, value in SMALL.items() if key in known}
        settings |= {"backbone": "test_vit", "pretrained": False} if "replay" in known else {}
        settings |= {"backbone": "test_resnet", "pretrained": False} if method == "mic" else {}
        plan = plan_of(method, task=task, **settings)
        config = plan.jobs[-1].config.model_copy(update=changes)
        objective = build(config).eval()
        for values in objective.state_dict().values():
            if values.is_floating_point() and not values.any():
                values.uniform_(-0.1, 0.1) if values.ndim else values.fill_(0.5)
        for norm in (module for module in objective.modules() if isinstance(module, nn.BatchNorm2d)):
            norm.weight.data.fill_(3)  # or each layer would fade the picture
        folder = Store(results).folder(config)
        with folder.claim(config):
            finish(folder, objective, Position(), CPU)
        Store(results).add_entry(plan.entry.model_copy(update={"stages": (config.id,)}))
        return config

    return store


def as_loaded(output, kind):
    """An export's output for one picture, in the form that `bench.load` gives."""
    (values,) = output.detach().numpy()
    return {"image": 255 * np.moveaxis(values, 0, 2), "depth": values[0], "classes": values.argmax(0)}[kind]


def assert_close(found, expected, kind, slack):
    """Within `slack` levels of a photo, hundredths of the depth's spread, or hundredths of the labelled pixels."""
    assert found.shape == expected.shape
    if kind == "classes":
        assert (found != expected).mean() <= slack / 100
    else:
        unit = 1 if kind == "image" else expected.std() / 100
        assert np.abs(found.astype(float) - expected).mean() <= slack * unit


@pytest.mark.parametrize(("method", "task"), VARIANTS)
def test_every_way_to_run_a_builtin_agrees(bench, results, stored, picture_with_depth, tmp_path, method, task):
    config, (photo, depth_m) = stored(method, task), picture_with_depth(SIZE)
    kind, own = config.kind, tmp_path / "own"
    for folder in "images", "depth":
        (own / folder).mkdir(parents=True)
    Image.fromarray(photo).save(own / "images/a.png")
    np.save(own / "depth/a.npy", depth_m)

    model = package.load(method, task=task, results=results, device="cpu")
    loaded = model(photo, depth_m)
    assert loaded.std() > 0
    assert np.array_equal(loaded, photo) == (method == registry.load().defaults.unchanged)

    fields = {"image": Field(read_photo, (own / "images/a.png",)), "depth": Field(np.load, (own / "depth/a.npy",))}
    frames = depth_maps.attach([Frame("a", fields)], config.depth) if config.depth else [Frame("a", fields)]
    (scored,) = FramePredictor(config, Store(results), CPU)(frames, typical_camera(*SIZE))
    assert_close(scored.argmax(0) if kind == "classes" else scored, loaded, kind, 0.1)

    if kind == "image":
        bench("translate", method, own, tmp_path / "out")
        written = read_photo(tmp_path / "out/images/a.png")
    else:
        bench("predict", method, own, tmp_path / "out", "--task", task, "--format", "npy")
        written = np.load(tmp_path / "out/images/a.npy")
    assert_close(written, loaded, kind, 0.1)

    # Tracing takes seconds, and `export` keeps a file only if it matches the predictor. So a few files stand for all.
    program = Predictor.load(config, Store(results))
    if method in WRITTEN:
        bench("export", method, tmp_path / "a.pt2")
        program = torch.export.load(tmp_path / "a.pt2").module()
    assert_close(as_loaded(program(*inputs(photo, depth_m, config)), kind), loaded, kind, 0.3)
    larger = picture_with_depth(LARGER)  # which Pillow rounds to 8 bits as it shrinks it, and an export does not
    assert_close(as_loaded(program(*inputs(*larger, config)), kind), model(*larger), kind, 1 if kind == "image" else 5)


def test_a_search_for_a_latent_cannot_be_exported(bench, stored, tmp_path):
    stored("dcgan", "translation")
    assert "cannot be exported" in bench("export", "dcgan", tmp_path / "a.pt2", fails=True).output
    assert not (tmp_path / "a.pt2").exists()


def test_three_classes_are_not_taken_for_a_photo(results, stored, scene, tmp_path):
    config = stored("source-only", "segmentation", classes=("road", "tree", "boat"))
    Image.fromarray(scene(*SIZE)).save(tmp_path / "a.png")
    frame = Frame("a", {"image": Field(read_photo, (tmp_path / "a.png",))})
    (logits,) = FramePredictor(config, Store(results), CPU)([frame], typical_camera(*SIZE))
    assert (logits.shape, logits.dtype) == ((3, *SIZE), np.float32)
    labels = package.load("source-only", task="segmentation", results=results)(scene(*SIZE))
    np.testing.assert_array_equal(labels, logits.argmax(0))
