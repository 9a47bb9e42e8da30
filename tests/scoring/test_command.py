import json
import shutil

import numpy as np
import pytest
from PIL import Image

from bench.data.catalog import Catalog
from bench.data.dataset import IGNORE
from bench.data.labels import read_cityscapes_ids
from bench.schema.data import KITTI_CLASSES

ROWS, COLUMNS = np.indices((192, 640))
RAMP = (600 / (np.maximum(ROWS - 80, 0) + 7) + 2 * np.sin(COLUMNS / 40)).astype(np.float32)
DEPTHS = np.stack([np.linspace(60, near, 24, dtype=np.float32)[:, None].repeat(48, 1) for near in (3, 4, 5)])
NAMES = ("a/1", "b/1", "b/é 2")


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, array)
    else:
        Image.fromarray(array).save(path)
    return path


def values(score):
    return score["metrics"] | score["details"] | {"frames": score["frames"]}


@pytest.fixture
def score(bench):
    return lambda *arguments: json.loads(bench("score", *arguments, "--json").stdout)


@pytest.fixture
def expected(real_data):
    return json.loads((real_data / "expected.json").read_text())


@pytest.mark.parametrize("folder", ["native/kitti_raw", "mini/kitti_raw"])
def test_real_lidar_scores(bench, score, real_data, expected, tmp_path, folder):
    bench("data", "add", "kitti", real_data / folder)
    arguments = {
        "default_cap80": [],
        "default_cap50": ["--cap", 50],
        "velodyne_x_resize_inverse_cap80": ["--protocol", "monodepth"],
    }
    for case, wanted in expected[folder].items():
        stack = save(tmp_path / "depth.npy", np.stack([RAMP] * wanted["frames"]))
        assert values(score("kitti-depth", stack, *arguments[case])) == pytest.approx(wanted, abs=1e-4)


def test_real_stereo_scores(bench, score, real_data, expected, tmp_path):
    bench("data", "add", "kitti-stereo", real_data / "native/kitti_stereo_2015")
    found = score("kitti-stereo", save(tmp_path / "depth.npy", np.stack([RAMP] * 4)))
    wanted = expected["native/kitti_stereo_2015"]
    assert found["metrics"] | {"frames": found["frames"]} == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("folder", ["native/kitti_semantics", "mini/kitti_semantics"])
def test_real_segmentation_scores(bench, score, real_data, expected, results, tmp_path, folder):
    bench("data", "add", "kitti-semantics", real_data / folder)
    for frame in Catalog(results).open("kitti-semantics", None).frames("test"):
        label = np.roll(read_cityscapes_ids(*frame.fields["label"].files), 16, axis=1)
        label[label == IGNORE] = KITTI_CLASSES.index("road")
        save((tmp_path / "saved" / frame.name).with_suffix(".png"), label)
    found = score("kitti-seg", tmp_path / "saved")
    assert found["metrics"] | {"frames": found["frames"]} == pytest.approx(expected[folder], abs=0.01)


def test_all_protocols_and_the_improved_subset(bench, score, real_data, results, tmp_path):
    bench("data", "add", "kitti", shutil.copytree(real_data / "native/kitti_raw", tmp_path / "kitti"))
    stack = save(tmp_path / "depth.npy", np.stack([RAMP] * 6))
    shown = bench("score", "kitti-depth", stack, "--all-protocols")
    assert shown.stdout.splitlines()[1].split()[:4] == ["default", "80", "6", "0.6977"]
    assert "median-scaled (fitted)" in shown.stdout
    assert "Leaving out the protocol 'improved'" in shown.stderr
    assert "proj_depth" in bench("score", "kitti-depth", stack, "--protocol", "improved", fails=True).stderr

    for frame in Catalog(results).open("kitti", None).frames("test")[2:4]:
        save(frame.fields["depth_improved"].files[0], np.rint(RAMP.clip(0, 100) * 256).astype(np.uint16))
    scores = {one["protocol"]: one for one in score("kitti-depth", stack, "--all-protocols")}
    assert (scores["default"]["frames"], scores["improved"]["frames"], scores["improved"]["metrics"]["d1"]) == (6, 2, 1)
    for given in (stack, save(tmp_path / "two.npy", np.stack([RAMP] * 2))):
        assert score("kitti-depth", given, "--protocol", "improved") == scores["improved"]


def test_the_psnr_and_ssim_test_vector(score, tmp_path, monkeypatch):
    monkeypatch.setattr("bench.pipeline.ground_truth.geometry_estimator", lambda *_: "The default comes from the hub.")
    y, x, c = np.indices((64, 96, 3))
    first = (3 * x + 5 * y + 40 * c + x * y % 17) % 256
    second = (3 * first // 5 + 80 + (7 * x + 13 * y) % 11).astype(np.uint8)
    data = tmp_path / "data"
    save(data / "images/1.png", first.astype(np.uint8))
    save(data / "foggy/1.png", second)
    (data / "test.txt").write_text("1.png\n")
    save(tmp_path / "saved/images/1.bmp", second)
    for saved in (tmp_path / "saved", save(tmp_path / "planes.npy", second.transpose(2, 0, 1)[None])):
        found = score("translation", saved, "--test", data, "--target", data)
        metrics = found["metrics"]
        assert (metrics["psnr_input"], metrics["ssim_input"]) == pytest.approx((15.055591, 0.781526), abs=1e-5)
        assert found["notes"]["psnr_pair"] == "identical"


@pytest.fixture
def own(tmp_path):
    root = tmp_path / "own"
    for name, depth in zip(NAMES, DEPTHS, strict=True):
        save(root / f"images/{name}.jpg", np.zeros((24, 48, 3), np.uint8))
        save(root / f"depth/{name}.npy", depth)
        save(root / f"labels/{name}.png", (depth // 6).astype(np.uint8))
    (root / "test.txt").write_text("\n".join(f"{name}.jpg" for name in NAMES), encoding="utf-8")
    return root


def test_every_form_of_depth_scores_the_same(score, own, tmp_path):
    coded = np.rint(DEPTHS * 1.1 * 256).astype(np.uint16)
    metres = coded / 256
    for name, one in zip(NAMES, coded, strict=True):
        save(tmp_path / f"png/images/{name}.png", one)
        save(tmp_path / f"npy/images/{name}.jpg.npy", one[None, None] / 256)
        save(tmp_path / f"npy/images/{name}.png", np.zeros((4, 4, 3), np.uint8))
    stacks = (metres, metres[:, None], metres[..., None].astype(">f4"), np.asfortranarray(metres))
    forms = [tmp_path / "png", tmp_path / "npy", *(save(tmp_path / f"{i}.npy", one) for i, one in enumerate(stacks))]
    first, *others = (score("kitti-depth", form, "--test", own) for form in forms)
    assert first["metrics"]["abs_rel"] == pytest.approx(0.1, abs=1e-4)
    assert all(other == first for other in others)


def test_every_form_of_classes_scores_the_same(bench, score, own, tmp_path):
    classes = (DEPTHS // 6).astype(int)
    logits = np.eye(12)[classes]
    for stack in (classes, classes[:, None].astype(float), logits, logits.transpose(0, 3, 1, 2)):
        assert score("kitti-seg", save(tmp_path / "classes.npy", stack), "--test", own)["metrics"]["miou"] == 100
    assert (
        "miou_pooled" in bench("score", "kitti-seg", tmp_path / "classes.npy", "--test", own, "--all-protocols").stdout
    )


@pytest.mark.parametrize(
    ("stack", "message"),
    [
        (DEPTHS[:2], "holds 2 predictions, and the test list has 3"),
        (np.ones((652, 2, 2)), "improved ground truth"),
        (DEPTHS[0], "frames x height x width"),
        (DEPTHS[..., None].repeat(3, -1), "not height x width"),
        (np.where(DEPTHS == 4, np.nan, DEPTHS), "b/1.jpg holds NaN"),
        (DEPTHS * [[[1]], [[1]], [[0]]], "never filled"),
        (DEPTHS.transpose(0, 2, 1), "Swap its axes"),
        (1 / DEPTHS, "inverse depth"),
        (400 / DEPTHS, "inverse depth"),
        (DEPTHS * 100, "centimetres"),
        ((DEPTHS * 256).astype(np.uint16), "256 to the metre"),
        (DEPTHS / 80, "normalised"),
        (DEPTHS * 1000, "--scale 0.001"),
        (DEPTHS * 3.28, "feet"),
        (DEPTHS / 5.4, "--scale 5.4"),
        (DEPTHS.astype(np.uint8), "8 bits"),
        (np.array([{}, {}, {}]), "not a whole .npy file of numbers"),
    ],
)
def test_a_wrong_stack_gets_its_likely_cause(bench, own, tmp_path, stack, message):
    assert message in bench("score", "kitti-depth", save(tmp_path / "a.npy", stack), "--test", own, fails=True).stderr


def test_a_model_without_a_scale_has_its_diagnostic(score, own, tmp_path):
    found = score("kitti-depth", save(tmp_path / "a.npy", DEPTHS / 80), "--test", own, "--protocol", "median-scaled")
    assert (found["diagnostic"], found["details"]["median_scale"]) == (True, pytest.approx(80))


def test_wrong_files_and_options_are_named(bench, own, tmp_path):
    def error(path, *arguments):
        return bench("score", "kitti-depth", path, "--test", own, *arguments, fails=True).stderr

    for name in NAMES[:2]:
        save(tmp_path / f"saved/images/{name}.npy", DEPTHS[0])
        save(tmp_path / f"above/saved/x/images/{name}.npy", DEPTHS[0])
    assert "1 of 3 test frames: images/b/é 2.jpg" in error(tmp_path / "saved")
    assert "wrong level" in error(tmp_path / "above")
    assert "does not exist" in error(tmp_path / "nothing")
    stack = save(tmp_path / "a.npy", DEPTHS)
    assert "Only KITTI raw has it" in error(stack, "--protocol", "monodepth")
    assert "Give one" in error(stack, "--protocol", "monodepth", "--all-protocols")
    for kept in (500, 20, 0):
        stack.write_bytes(stack.read_bytes()[:kept])
        assert "not a whole .npy file" in error(stack)
