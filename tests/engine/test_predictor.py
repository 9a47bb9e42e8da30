"""The predictor's declarations: kinds, size multiples and cameras."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn

from bench.api import Objective, Setup
from bench.apply.export import export
from bench.data.colours import palette
from bench.data.fog import add_fog
from bench.engine.build import build
from bench.engine.distributed import ALONE
from bench.engine.model import CPU, Model
from bench.engine.predictor import Predictor
from bench.engine.preview import preview
from bench.engine.rehearsal import noise_feed
from bench.errors import BenchError
from bench.pipeline import gallery
from bench.report.pictures import RIGHT_CLASS, WRONG_CLASS
from bench.schema.data import KITTI_CAMERA, Camera
from bench.schema.methods import Recipe
from bench.schema.records import Reads, StageConfig
from bench_plugins.adaptation.flat_road import FlatRoad
from bench_plugins.translators.controls import fogged

PHOTO = np.random.default_rng(0).integers(256, size=(37, 75, 3), dtype=np.uint8)


def config(kind, size=(96, 160), fields=("image",), **more):
    reads = {"source": Reads(frames=2, fields=dict.fromkeys(fields, ""))}
    recipe = Recipe(size=size, batch=4, steps=1)
    return StageConfig(
        name="own", objective="a:B", version="1", params={}, recipe=recipe, seed=0, reads=reads, kind=kind, **more
    )


class Halving(Objective):
    """Takes sides that are multiples of 32, and notes its views."""

    def __init__(self, channels=1):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.views = nn.Conv2d(3, channels, 1), []

    def predict(self, view):
        self.views.append(view)
        return self.layer(view["image"] + F.interpolate(F.avg_pool2d(view["image"], 32), scale_factor=32))


@pytest.mark.parametrize(("declared", "padded"), [(None, (64, 96)), (64, (64, 128))])
def test_a_photo_is_padded_to_the_size_multiple_in_one_pass(declared, padded):
    objective = Halving()
    objective.size_multiple = declared
    camera = Camera(0.5, 1.0, 0.4)
    assert Model(Predictor(config("depth"), objective, True), optics=camera)(PHOTO).shape == (37, 75)
    (view,) = objective.views
    assert view["image"].shape[2:] == padded
    in_pixels = view["camera"][0] * torch.tensor([padded[1], padded[0], padded[0]])
    assert in_pixels.tolist() == pytest.approx([0.5 * 75, 37, 0.4 * 37])


def test_a_wrong_size_multiple_is_named():
    objective = Halving()
    objective.size_multiple = 4
    with pytest.raises(BenchError, match=r"75 x 37 pixels.*size_multiple"):
        Model(Predictor(config("depth"), objective, True))(PHOTO)


def test_padding_is_exported(tmp_path):
    objective = Halving()
    objective.full_resolution, objective.size_multiple = True, 32
    assert export(Predictor(config("depth"), objective), tmp_path / "a.pt2") < 1e-5


def test_an_export_names_its_classes_and_its_output(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    predictor = Predictor(config("classes", classes=("road", "tree", "boat")), Halving(3))
    for file in "a.onnx", "a.pt2":
        export(predictor, tmp_path / file)
    session, extra = onnxruntime.InferenceSession(tmp_path / "a.onnx"), {"classes": ""}
    torch.export.load(tmp_path / "a.pt2", extra_files=extra)
    for metadata in session.get_modelmeta().custom_metadata_map, extra:
        assert json.loads(metadata["classes"]) == ["road", "tree", "boat"]
    assert [(one.name, one.shape) for one in session.get_outputs()] == [("logits", ["batch", 3, "height", "width"])]
    (logits,) = session.run(None, {"image": np.float32(PHOTO.transpose(2, 0, 1)[None] / 255)})
    assert (logits[0].argmax(0) == Model(predictor)(PHOTO)).mean() > 0.98


@pytest.mark.parametrize(
    ("method", "task", "multiple"),
    [("cyclegan", "translation", 4), ("dabgan", "translation", 4), ("depth-affine", "translation", 1),
     ("pix2pix", "translation", 64), ("gasda", "depth", 16), ("flat-road", "depth", 1)],
)  # fmt: skip
def test_builtins_pad_no_more_than_they_must(plan_of, method, task, multiple):
    last = plan_of(method, task=task).jobs[-1].config
    assert Predictor(last, build(last)).size_multiple == multiple


def test_three_channels_that_are_no_photo_are_refused_and_do_not_stop_training(tmp_path):
    with pytest.raises(BenchError, match=r"returns \(1, 3, 96, 160\), but the kind `depth` is 1 x 1 x H x W"):
        Model(Predictor(config("depth"), Halving(3)))(PHOTO)
    preview(Halving(3), noise_feed(config("depth"), CPU), tmp_path / "preview.png", ALONE)
    assert not (tmp_path / "preview.png").exists()


def test_running_out_of_memory_names_the_picture_and_the_option():
    objective = Halving()
    objective.predict = lambda view: torch.empty(2**60, dtype=torch.uint8)
    with pytest.raises(BenchError, match=r"out of memory on a picture of 75 x 37 .* leave out --full-resolution"):
        Model(Predictor(config("depth"), objective, True))(PHOTO)


def test_a_rehearsal_and_a_preview_use_the_stages_classes(tmp_path):
    classes = ("road", "tree", "boat")
    feed = noise_feed(config("classes", fields=("image", "label"), classes=classes), CPU)
    assert feed.batch(0).source["label"].unique().tolist() == [0, 1, 2]
    preview(Halving(3), feed, tmp_path / "preview.png", ALONE)
    painted = np.asarray(Image.open(tmp_path / "preview.png"))[:, 160:].reshape(-1, 3)
    assert set(map(tuple, painted)) <= set(map(tuple, palette(classes)[:3]))


def test_the_gallery_matches_classes_by_name():
    true, channels = np.uint8([[0, 1, 2, 255]]), [2, 2, 0, 0]
    logits = np.eye(3, dtype=np.float32)[channels].T[:, None]
    pictures = gallery.segmentation(true, ("Road", "sky", "rider"), logits, ("car", "sky", "road"), (1, 4))
    assert pictures["error"][0].tolist() == [[*RIGHT_CLASS], [*WRONG_CLASS], [*WRONG_CLASS], [0, 0, 0]]
    assert (pictures["output"][0, 0] == pictures["truth"][0, 0]).all()


def test_training_gets_the_stages_camera():
    source = noise_feed(config("image", camera=Camera(0.5, 1.0, 0.25)), CPU).batch(0).source
    assert source["camera"].tolist() == [[0.5, 1.0, 0.25]] * 4


def test_without_a_calibration_the_camera_follows_the_photos_shape():
    objective = Halving()
    Model(Predictor(config("depth"), objective))(PHOTO)
    assert objective.views[0]["camera"].tolist() == [pytest.approx([0.58, 0.58 * 75 / 37, 0.5])]


def test_fog_and_the_flat_road_follow_each_pictures_camera():
    view = {"image": torch.rand(2, 3, 64, 128), "distance": 80 * torch.rand(2, 1, 64, 128)}
    view["camera"] = torch.tensor([KITTI_CAMERA, Camera(1.0, 2.5, 0.25)])
    road = FlatRoad(Setup((64, 128), 1, {}, False, True), camera_height=1.65, wall=20.0).predict(view)
    rows = (torch.arange(64) + 0.5) / 64
    for at, (focal_x, focal_y, horizon) in enumerate([(0.58, 1.92, 0.461), (1.0, 2.5, 0.25)]):
        fog = add_fog((view["image"][at] + 1) / 2, view["distance"][at], (128 * focal_x, 64 * focal_y), 150.0)
        assert torch.equal(fogged(view, 150.0, 0.8)[at], 2 * fog - 1)
        assert torch.equal(road[at, 0, :, 0], 1 / ((rows - horizon) / (focal_y * 1.65)).clamp(min=1 / 20))
