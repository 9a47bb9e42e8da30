"""The segmentation benchmarks' datasets, laid out as their publishers do. Ids are from MIC's converters."""

import json
import math
import shutil

import cv2
import numpy as np
import pytest
from PIL import Image

from bench.data.catalog import Catalog
from bench.data.checks import require
from bench.data.dataset import IGNORE
from bench.data.layouts import open_dataset
from bench.errors import BenchError

LABEL_IDS = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
SYNTHIA_16 = [3, 4, 2, 21, 5, 7, 15, 9, 6, 1, 10, 17, 8, 19, 12, 11]
CONDITIONS = ("fog", "night", "rain", "snow")


def ids(*values):
    """A label of the photos' shape that starts with these values and ends with zeros."""
    return np.pad(np.uint8(values), (0, 24 - len(values))).reshape(4, 6)


def label(frame):
    return frame.fields["label"].read().ravel().tolist()


def counts(dataset):
    return [len(dataset.frames(split)) for split in ("train", "test")]


@pytest.fixture
def gta5(tree):
    root = tree("images/00001.png", "images/00002.png", {"labels/00001_labelTrainIds.png": ids(0)})
    for name, values in {"00001": ids(*LABEL_IDS, 34), "00002": ids(7)[:, :5]}.items():
        image = Image.fromarray(values)
        image.putpalette([0] * 21 + [128, 64, 128, 244, 35, 232] + [9] * 78)
        image.save(root / f"labels/{name}.png")
    return root


def test_gta5_trains_on_every_frame(gta5, tree, bench):
    tree({"train.txt": "", "test.txt": ""})
    dataset = open_dataset(gta5, "game", None)
    assert (dataset.published_as, counts(dataset)) == (("gta5",), [2, 0])
    assert label(require(dataset, "train", ["image", "label"])[0]) == [*range(19), *[IGNORE] * 5]
    report = bench("data", "check", gta5).stdout
    assert "classes (19): road, sidewalk" in report and report.endswith("No faults.\n")
    assert counts(open_dataset(tree({"test.txt": "00002.png"}), "game", None)) == [0, 1]


def test_gta5_is_told_from_own_data(gta5, tree):
    assert open_dataset(tree({"classes.txt": "a\nb"}), "gta5", "gta5").layout == "own data"
    for palette in (None, list(range(255))):
        root = tree("images/00001.png", {"labels/00001.png": ids(7)}, root="mine")
        image = Image.fromarray(ids(7, 8))
        if palette:
            image.putpalette(palette)
        image.save(root / "labels/00001.png")
        assert open_dataset(root, "mine", None).layout == "own data"
    grey = tree("images/00001.png", {"labels/00001.png": np.full((1052, 1914), 23, "u1")}, root="grey")
    assert open_dataset(grey, "game", None).layout == "GTA5"


def test_synthia_reads_sixteen_bits_of_red(tree):
    root = tree("RGB/0000000.png", "GT/COLOR/0000000.png", {"GT/LABELS/0000000_labelTrainIds.png": ids(0)})
    red = ids(*SYNTHIA_16, 16, 18, 20, 22).astype("u2")
    cv2.imwrite(str(root / "GT/LABELS/0000000.png"), np.dstack([red * 0, red * 0 + 3000, red]))
    dataset = open_dataset(root, "synthia", None)
    assert (counts(dataset), len(dataset.classes)) == ([1, 0], 16)
    assert label(dataset.frames("train")[0]) == [*range(16), *[IGNORE] * 8]
    with pytest.raises(BenchError, match=r"above a dataset's root. Give .*\(SYNTHIA\)"):
        open_dataset(root.parent, "synthia", None)
    tree({"GT/LABELS/0000000.png": np.zeros((4, 6, 3), "u1")})
    with pytest.raises(BenchError, match="not a SYNTHIA label"):
        label(dataset.frames("train")[0])


@pytest.fixture
def acdc(tree):
    for number, condition in enumerate(CONDITIONS):
        for digit, split in enumerate(("train", "val", "test")):
            recording = f"GOPR0{9 - number}{digit}0"
            for frame in (41, 42):
                shot = f"{recording}/{recording}_frame_0000{frame}"
                tree(f"rgb_anon/{condition}/{split}/{shot}_rgb_anon.png")
                tree(f"rgb_anon/{condition}/{split}_ref/{shot}_rgb_ref_anon.png")
                if split != "test":
                    gt = f"gt/{condition}/{split}/{shot}_gt"
                    tree({f"{gt}_labelIds.png": ids(26), f"{gt}_labelTrainIds.png": ids(13, *[IGNORE] * 23)})
            root = tree({f"gt/{condition}/{split}_ref/{shot}_gt_ref_labelIds.png": ids(23)})
    return root


@pytest.mark.parametrize(
    ("spec", "use", "frames", "weather", "folder"),
    [
        ("acdc", "kitti", 8, None, "snow/val"),
        ("acdc", "foggy", 2, "fog", "fog/val"),
        ("acdc:night", "foggy", 2, "night", "night/val"),
        ("acdc:clear", None, 8, "clear", "snow/val_ref"),
        ("acdc:fog-ref", "clear", 2, "clear", "fog/val_ref"),
        ("acdc:clear-labelled", None, 4, "clear", "snow/val_ref"),
    ],
)
def test_acdc_parts(acdc, results, spec, use, frames, weather, folder):
    Catalog(results).add("acdc", acdc)
    dataset = Catalog(results).open(spec, use)
    assert (counts(dataset), dataset.weather, dataset.name) == ([frames] * 2, weather, spec)
    test = require(dataset, "test", dataset.frames("test")[0].fields)
    assert test[0].name.startswith(f"rgb_anon/{folder}/") and test[0].scene is None


def test_acdc_flattened_is_the_same_data(acdc, tmp_path):
    for file in [*acdc.rglob("*_rgb_anon.png"), *acdc.rglob("*_gt_labelTrainIds.png")]:
        top, _, split, _, name = file.relative_to(acdc).parts
        (tmp_path / "flat" / top / split).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, tmp_path / "flat" / top / split / name)
    published, flat = (open_dataset(root, "acdc", None) for root in (acdc, tmp_path / "flat"))
    for split in ("train", "test"):
        for one, other in zip(published.frames(split), flat.frames(split), strict=True):
            assert one.fields["image"].read().tolist() == other.fields["image"].read().tolist()
            assert label(one) == label(other) == [13, *[IGNORE] * 23]
    shutil.copytree(tmp_path / "flat", acdc, dirs_exist_ok=True)
    assert counts(open_dataset(acdc, "acdc", None)) == [8, 8]


def test_acdc_is_checked_once_with_its_references(acdc, bench):
    assert "parts: fog, night, rain, snow" in bench("data", "add", "ACDC", acdc).stdout
    report = bench("data", "check").stdout
    titles = [line.split(" in ")[0] for line in report.splitlines() if line.startswith("ACDC")]
    assert titles == ["ACDC: ACDC (fog, night, rain, snow)", "ACDC: ACDC (clear)"]


def test_a_part_needs_no_other_part(tree, results):
    root = tree(*(f"rgb/{world}/{weather}/00000.png" for world in ("0001", "0002") for weather in ("clone", "rain")))
    rain = Catalog(results).open(f"{root}:rain", "foggy", "target")
    assert (rain.weather, rain.frames("train")[0].name) == ("rain", "rgb/0001/rain/00000.png")
    with pytest.raises(BenchError, match="Choose from: clear, clone, rain"):
        Catalog(results).open(f"{root}:snow", None)


@pytest.mark.parametrize(("folder", "car"), [("gt_labelIds", 26), ("gt_labelTrainIds", 13)])
def test_foggy_zurich_trains_on_its_lists(tree, folder, car):
    shots = {name: f"GP010229/1508040913.0_frame_00095{n}.png" for n, name in enumerate(["light", "medium", "testv2"])}
    root = tree(
        *(f"RGB/{shot}" for shot in (*shots.values(), "GP010229/1508040913.0_frame_000999.png")),
        {f"lists_file_names/RGB_{name}_filenames.txt": f"RGB/{shot}\n" for name, shot in shots.items()},
        {f"{folder}/{shots['testv2']}": ids(car)},
    )
    dataset = open_dataset(root, "zurich", "foggy")
    assert (counts(dataset), dataset.weather, label(dataset.frames("test")[0])[0]) == ([2, 1], "fog", 13)
    assert list(dataset.frames("train")[0].fields) == ["image"]
    assert [one.name for one in open_dataset(root, "zurich", "medium").frames("train")] == [f"RGB/{shots['medium']}"]


def test_foggy_driving_only_tests(tree):
    fine, coarse = "test/public/public_20161213_083206", "test_extra/web/web_fog_5"
    root = tree(
        *(f"leftImg8bit/{shot}_leftImg8bit.png" for shot in (fine, coarse)),
        {f"gtFine/{fine}_gtFine_labelIds.png": ids(26), f"gtCoarse/{coarse}_gtCoarse_labelIds.png": ids(23)},
        {"lists_file_names/leftImg8bit_testdense_filenames.txt": f"leftImg8bit/{coarse}_leftImg8bit.png\n"},
    )
    dataset = open_dataset(root, "driving", None)
    assert (counts(dataset), [label(frame)[0] for frame in dataset.frames("test")]) == ([0, 2], [13, 10])
    assert [label(frame)[0] for frame in open_dataset(root, "driving", "dense").frames("test")] == [10]


SHOTS = ("train/aachen/aachen_000001_000019", "val/lindau/lindau_000000_000019")


@pytest.mark.parametrize("size", [(1024, 2048), (256, 512)])
def test_the_cityscapes_horizon_is_where_a_level_ray_lands(tree, size):
    rig = {"extrinsic": {"pitch": 0.05}, "intrinsic": {"fx": 2200, "fy": 2250, "u0": 1090, "v0": 515}}
    picture = np.zeros((*size, 3), "u1")
    root = tree({f"leftImg8bit/{SHOTS[0]}_leftImg8bit.png": picture, f"camera/{SHOTS[0]}_camera.json": json.dumps(rig)})
    # A camera that looks down sees the ray ahead above its axis, and rows count downwards.
    ray = np.array([0, -math.sin(0.05), math.cos(0.05)])
    _, row, scale = np.array([[2200, 0, 1090], [0, 2250, 515], [0, 0, 1]]) @ ray
    expected = (2200 / 2048, 2250 / 1024, row / scale / 1024)
    assert open_dataset(root, "city", None).camera() == pytest.approx(expected, abs=1e-4)


def test_foggy_cityscapes_dbf(tree):
    root = tree(
        *(f"leftImg8bit/{shot}_leftImg8bit.png" for shot in SHOTS),
        *(f"leftImg8bit_foggyDBF/{shot}_leftImg8bit_foggy_beta_{beta}.png" for shot in SHOTS for beta in (0.01, 0.02)),
    )
    clear, foggy = (open_dataset(root, "city", part) for part in ("clear", "foggy"))
    assert (foggy.layout, counts(foggy)) == ("Foggy Cityscapes DBF (beta 0.02)", [1, 1])
    assert foggy.frames("test")[0].scene == clear.frames("test")[0].scene
    tree(*(f"leftImg8bit_foggy/{shot}_leftImg8bit_foggy_beta_0.01.png" for shot in SHOTS))
    assert [open_dataset(root, "city", part).layout for part in ("fog", "fog-dbf")] == [
        "Foggy Cityscapes (beta 0.01)",
        foggy.layout,
    ]
    with pytest.raises(BenchError, match="part of the dataset"):
        open_dataset(root / "leftImg8bit_foggyDBF", "city", None)


def test_the_lists_of_mmsegmentation_leave_the_published_split(tree):
    lists = {"train.txt": SHOTS[0][6:], "val.txt": f"{SHOTS[1][4:]}\n", "test.txt": "bonn/bonn_000000_000019\n"}
    root = tree(*(f"leftImg8bit/{shot}_leftImg8bit.png" for shot in SHOTS), lists)
    assert [frame.group for frame in open_dataset(root, "city", None).frames("test")] == ["lindau"]


def test_own_camera_needs_no_right_view(tree):
    assert open_dataset(tree("images/a.png"), "mine", None).camera is None
    assert open_dataset(tree({"camera.json": '{"focal_px": 12}'}), "mine", None).camera() == (2, 3, 0.5)
    root = tree({"camera.json": '{"focal_px": 12, "horizon_px": 1}'})
    assert open_dataset(root, "mine", None).camera() == (2, 3, 0.25)
