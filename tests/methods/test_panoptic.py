"""DESC's annotator, on small DETRs with random weights."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from bench.errors import BenchError
from bench.store import Store
from bench_plugins.adaptation import panoptic

CPU = torch.device("cpu")
PHOTO = np.array(Image.effect_mandelbrot((80, 48), (-2, -1, 1, 1), 20).convert("RGB"))
CAR, ROAD = 3, 149


def saved(folder, kind, category):
    """A model whose one query is sure of this category, over the whole picture or in its middle."""
    backbone = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[1, 2, 3, 4])
    layers = {f"{half}_{key}": n for half in ("encoder", "decoder") for key, n in (("layers", 1), ("ffn_dim", 8))}
    model = kind(hf.DetrConfig(backbone_config=backbone, d_model=128, num_queries=1, num_labels=250, **layers))
    detector = getattr(model, "detr", model)
    with torch.no_grad():
        detector.class_labels_classifier.bias[category] = 50
        detector.bbox_predictor.layers[-1].weight.zero_()
        if kind is hf.DetrForSegmentation:
            [*model.mask_head.parameters()][-1].fill_(50)
    model.save_pretrained(folder)
    hf.DetrImageProcessor().save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def small_input(monkeypatch):
    monkeypatch.setattr(panoptic, "SHORTER_SIDE", 96)


@pytest.fixture(scope="module")
def cars(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("models") / "cars", hf.DetrForSegmentation, CAR)


def test_a_panoptic_model_gives_things_and_stuff(cars, tmp_path):
    for folder, category, instance in (cars, CAR, 1), (saved(tmp_path, hf.DetrForSegmentation, ROAD), ROAD, 0):
        maps = panoptic.load(folder, CPU)(PHOTO)
        assert maps["class_ids"].shape == (96, 160)
        assert (maps["class_ids"] == category).all() and (maps["instance_ids"] == instance).all()


@pytest.mark.parametrize("kind", [hf.DetrForSegmentation, hf.DetrForObjectDetection])
def test_a_picture_in_which_nothing_is_found(tmp_path, kind):
    maps = panoptic.load(saved(tmp_path, kind, -1), CPU)(PHOTO)
    assert all(values.shape == (96, 160) and not values.any() for values in maps.values())


def test_a_detector_stands_in_with_its_boxes(tmp_path):
    maps = panoptic.load(saved(tmp_path, hf.DetrForObjectDetection, CAR), CPU)(PHOTO)
    expected = np.zeros((2, 96, 160))
    expected[0, 24:72, 40:120], expected[1, 24:72, 60:100] = CAR, 1
    np.testing.assert_array_equal([maps["class_ids"], maps["instance_ids"]], expected)


def test_instances_are_numbered_by_score_and_the_lower_box_is_in_front():
    segments = [{"id": n, "label_id": label, "score": 0.8 + n / 100} for n, label in enumerate([CAR, ROAD, 1], 1)]
    maps = panoptic.of_segments(np.array([[0, 1, 2, 3]]), segments)
    assert maps["class_ids"].tolist() == [[0, CAR, ROAD, 1]] and maps["instance_ids"].tolist() == [[0, 2, 0, 1]]

    boxes = np.array([[0.0, 1, 4, 3], [-1, 0, 4, 2]])
    maps = panoptic.of_boxes(boxes, np.array([CAR, 1]), np.array([0.85, 0.9]), (3, 4))
    assert maps["class_ids"].tolist() == [[1] * 4, [CAR] * 4, [CAR] * 4]
    assert maps["instance_ids"].tolist() == [[0, 1, 1, 0], [0, 2, 2, 0], [0, 2, 2, 0]]


@pytest.mark.parametrize(
    ("architecture", "said"), [("DPTModel", "Its architecture is DPTModel"), ("DetrForSegmentation", "no weights for")]
)
def test_other_models_are_refused(tmp_path, architecture, said):
    config = saved(tmp_path, hf.DetrForObjectDetection, CAR) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"architectures": [architecture]}))
    with pytest.raises(BenchError, match=said):
        panoptic.load(tmp_path, CPU)


def test_desc_s_row_names_its_model_and_is_scored_both_ways(bench, results, cars):
    bench("train", "desc", "--set", "steps=2", "--set", f"panoptic={cars}")
    store = Store(results)
    scored = {}
    for entry in store.entries():
        assert entry.supervision == "source labels, target images; panoptic: cars"
        scored[entry.benchmark] = {score.slot for score in store.scores(entry)}
    both = {(protocol, cap) for protocol in ("default", "median-scaled") for cap in (80, 50)}
    assert scored == {"kitti-depth": both, "kitti-stereo": {("default", 80)}}
    logged = json.loads((store.find(entry.stages[-1]).path / "log.jsonl").read_text().splitlines()[-1])
    assert logged["height"] > 0 and logged["instances"] > 0


def test_the_model_s_weights_are_in_the_ids_of_the_stages_that_read_it(plan_of, cars, tmp_path):
    def ids(folder):
        return [job.config.id for job in plan_of("desc", panoptic=str(folder)).jobs]

    assert ids(shutil.copytree(cars, tmp_path / "moved")) == ids(cars)
    other = ids(saved(tmp_path / "cars", hf.DetrForSegmentation, ROAD))
    assert [one == two for one, two in zip(ids(cars), other, strict=True)] == [False, True, False]


def test_a_model_that_cannot_be_had_is_named_before_anything_trains(bench):
    said = bench("train", "desc", "--preset", "small", fails=True).stderr
    assert "facebook/detr-resnet-101-panoptic" in said and "--set panoptic=" in said
    assert "is no folder" in bench("train", "desc", "--set", "panoptic=/models/detr", fails=True).stderr


def test_only_the_stages_that_predict_are_validated(plan_of):
    assert [bool(job.config.validation) for job in plan_of("desc", validate_every=1).jobs] == [False, True, True]
