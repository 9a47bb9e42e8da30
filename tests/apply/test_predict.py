import json

import numpy as np
import pytest
from PIL import Image

from bench.data.images import find_names
from bench.store import Store


@pytest.mark.parametrize(
    ("task", "table", "kind", "tolerance"),
    [
        ("depth", "kitti-depth", "npy", 1e-5),
        ("depth", "kitti-depth", "png", 1e-3),
        ("segmentation", "kitti-seg", "png", 1e-3),
    ],
)
def test_saved_predictions_score_as_the_run_does(bench, trained, tmp_path, task, table, kind, tolerance):
    bench("predict", "source-only", "demo", tmp_path / "out", "--task", task, "--format", kind)
    # After two steps the depth is so far off that it would be taken for another unit.
    scale = ["--scale", 1 if kind == "npy" else 1 / 256] if task == "depth" else []
    saved = json.loads(bench("score", table, tmp_path / "out", "--test", "demo", *scale, "--json").stdout)
    store = Store(trained)
    (entry,) = (entry for entry in store.entries() if entry.benchmark == table)
    (own,) = (score for score in store.scores(entry) if score.options == saved["options"])
    assert saved["metrics"] == pytest.approx(own.metrics, abs=tolerance)


def test_a_png_holds_metres_in_kittis_coding(bench, trained, picture, tmp_path):
    photo = picture(tmp_path / "a.jpg", 37, 53)
    bench("predict", "source-only", photo, tmp_path / "depth.png")
    bench("predict", "source-only", photo, tmp_path / "depth.npy", "--no-previews")
    coded = np.asarray(Image.open(tmp_path / "depth.png"))
    assert coded.dtype == np.uint16
    assert coded / 256 == pytest.approx(np.load(tmp_path / "depth.npy"), abs=1 / 512)
    assert Image.open(tmp_path / "depth.preview.jpg").size == (53, 37)


def test_no_two_inputs_share_an_output(bench, trained, picture, clip, tmp_path):
    for name in "a.jpg", "a.png", "b.c.jpg":
        picture(tmp_path / "in" / name)
    clip(tmp_path / "in" / "a.mp4", 2)
    bench("predict", "source-only", tmp_path / "in", tmp_path / "out", "--no-previews")
    expected = {"a.jpg.png", "a.png.png", "b.c.png", "a.mp4/000000.png", "a.mp4/000001.png"}
    assert set(find_names(tmp_path / "out")) == expected


@pytest.mark.parametrize(("ids", "lacking"), [("cityscapes", "van"), ("cityscapes-train", "guard_rail, van")])
def test_a_class_without_an_id_is_refused_before_any_work(bench, trained, tmp_path, ids, lacking):
    message = bench("predict", "source-only", "demo", tmp_path / "out", "--ids", ids, fails=True).output
    assert f"no id for {lacking}," in message and not (tmp_path / "out").exists()
