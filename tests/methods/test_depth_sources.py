"""Where DAB-GAN's depth comes from, with a small local model of Depth Anything's architecture."""

import json
import pickle
import shutil
import sqlite3
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

from bench import registry
from bench.data import demo
from bench.data.dataset import Field, Frame
from bench.data.layouts import open_dataset
from bench.engine import estimators
from bench.engine.device import Device
from bench.planning import depth_maps, depth_sources
from bench.schema.records import DepthSource
from bench.store import Store

QUICK = ("--preset", "tiny", "--set", "steps=1")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config, DPTImageProcessor

    torch.manual_seed(0)
    backbone = Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    sizes = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "head_hidden_size": 8}
    network = DepthAnythingForDepthEstimation(
        DepthAnythingConfig(backbone_config=backbone, initializer_range=0.2, **sizes)
    )
    network.head.conv3.weight.data.abs_()
    folder = tmp_path_factory.mktemp("model") / "small-depth"
    network.save_pretrained(folder)
    DPTImageProcessor(size=518, keep_aspect_ratio=True, ensure_multiple_of=14).save_pretrained(folder)
    return folder


@pytest.fixture
def folders(tmp_path):
    """Two plain folders, which have neither depth nor pairs."""
    root = demo.ensure("clear", (48, 160), 16, 8)
    for role in "clear", "foggy":
        (tmp_path / role).mkdir()
        for index, frame in enumerate(open_dataset(root, "demo", role).frames("train")[:4]):
            shutil.copy(frame.fields["image"].files[0], tmp_path / role / f"{role}{index}.png")
    return "--source", tmp_path / "clear", "--target", tmp_path / "foggy"


def test_the_estimate_is_that_of_the_transformers_pipeline(model, results):
    from transformers import pipeline

    photo = np.array(Image.effect_mandelbrot((800, 600), (-2, -1, 1, 1), 20).convert("RGB"))
    source = depth_sources.resolve(registry.load(), Store(results), str(model))
    ours = estimators.estimator(source, Store(results), Device.choose("cpu"))(photo)
    theirs = pipeline("depth-estimation", str(model), device="cpu")(Image.fromarray(photo))["predicted_depth"]
    assert ours.shape == (600, 800)
    assert np.corrcoef(ours.ravel(), theirs.numpy().ravel())[0, 1] > 0.97  # it enlarges by another filter


def test_estimates_are_made_once_and_recorded(bench, results, model, folders, monkeypatch):
    bench("train", "dabgan", *folders, *QUICK, "--set", f"depth={model}", "--estimator", model)
    (entry,) = Store(results).entries()
    assert entry.supervision.endswith("depth: small-depth")
    assert Store(results).find(entry.stages[-1]).config().depth.spec == str(model)
    assert Store(results).scores(entry)[0].metrics["depth_agreement"] is not None

    monkeypatch.setattr(estimators, "estimator", None)
    bench("train", "pix2pix", *folders, *QUICK, "--set", f"depth={model}", "--set", "size=32x32")
    assert Store(results).entries()[-1].supervision == "fog-model pairs; depth: small-depth"


def test_without_the_default_model_the_other_sources_are_named(bench, results, folders):
    message = bench("train", "dabgan", *folders, *QUICK, fails=True).stderr
    assert all(text in message for text in ("Depth-Anything-V2-Small", "`dataset`", "folder of depth maps", "no-depth"))
    assert not Store(results).stages()


def test_a_folder_of_maps(bench, tmp_path, folders):
    (maps := tmp_path / "maps").mkdir()
    for image in sorted(tmp_path.glob("*/*.png")):
        np.save(last := maps / f"{image.stem}.npy", np.linspace(5, 50, 48 * 160, dtype=np.float32).reshape(48, 160))
    assert "depth: maps" in " ".join(
        bench("train", "dabgan", *folders, *QUICK, "--set", f"depth={maps}").stdout.split()
    )
    last.unlink()
    maps.joinpath("clear0.npy").unlink()
    assert "no depth map" in bench("train", "dabgan", *folders, *QUICK, "--set", f"depth={maps}", fails=True).stderr


def test_adaptation_on_dabgan_uses_estimated_depth_only(bench, tmp_path, results):
    command = ("train", "gasda", *QUICK, "--set", "translator=DAB-GAN", "--set")
    for true_depth in "dataset", tmp_path:
        assert "true depth" in bench(*command, f"depth={true_depth}", fails=True).stderr
    assert "both ways" in bench("train", "dacl", "--set", "translator=cut", fails=True).stderr

    bench("train", "source-only", *QUICK)
    bench(*command, "depth=source-only")
    entry = Store(results).entries()[-1]
    assert entry.settings["translator"] == "dabgan"
    assert "depth: source-only" in entry.supervision
    style = json.loads((Store(results).find(entry.stages[0]).path / "config.json").read_text())
    assert (style["params"]["cycle"], style["recipe"]["size"]) == (100, [48, 160])


def test_an_ablation_is_advised_only_where_the_method_has_one(bench, folders):
    message = bench("train", "depth-affine", *folders, *QUICK, fails=True).stderr
    assert "--set depth=" in message and "--ablation" not in message


def test_without_depth_the_fog_model_is_left_out_or_refused(bench, results, folders, tmp_path):
    compared = bench("compare", "dabgan", *QUICK, "--set", "depth=none")
    assert "Leaving out the control physical-fog" in compared.stderr
    assert {entry.method for entry in Store(results).entries()} == {"identity", "plasma-fog", "patch-fog", "dabgan"}
    commands = [
        ("train", "physical-fog"),
        ("train", "pix2pix", *folders),
        ("translate", "physical-fog", "demo", tmp_path / "out"),
    ]
    for command in commands:
        assert "cannot work without depth" in bench(*command, "--set", "depth=none", fails=True).stderr


def test_reading_estimates_opens_the_hash_database_once(monkeypatch):
    source = DepthSource(kind="model", spec="counted", label="counted", id="counted", metric=True)
    photos = [Field(np.zeros, (), (index,)) for index in range(5)]
    for index, file in enumerate(depth_maps.estimate_files(source, photos)):
        np.save(file, np.array([[0, 1 / 2**index, 1]], np.float16))
    frames = depth_maps.attach([Frame("", {"image": photo}) for photo in photos], source)
    connect = Mock(wraps=sqlite3.connect)
    monkeypatch.setattr(sqlite3, "connect", connect)
    guides = [frame.fields["guide"].read()[0, 1] for frame in pickle.loads(pickle.dumps(frames))]
    assert guides == [1, 0, -0.5, -0.75, -0.875] and connect.call_count == 1
