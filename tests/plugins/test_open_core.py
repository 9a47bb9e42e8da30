"""Tasks, classes, benchmarks and settings that the core has never heard of."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.data import demo
from bench.store import Store

QUICK = ("--preset", "tiny", "--set", "steps=2")
NIGHT = ("--registry", Path(__file__).parents[2] / "examples/night/bench_night/registry.yaml")


def table(bench, *arguments, before=()):
    printed = csv.DictReader(io.StringIO(bench(*before, "table", *arguments, "--format", "csv").stdout))
    return [row for row in printed if row["origin"] == "measured"]


def save(values, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def dataset(root, seed, classes=None, light=1.0):
    """Six blotchy photos. With classes, each has labels in equal bands from the top, and depth."""
    for number in range(6):
        name = f"{'train' if number < 4 else 'test'}/{'abcdef'[number]}.png"
        coarse = np.random.default_rng([seed, number]).integers(0, 256, (6, 10, 3)) * light
        save(np.array(Image.fromarray(coarse.astype(np.uint8)).resize((160, 48))), root / "images" / name)
        if classes:
            save((np.arange(48) * len(classes) // 48).astype(np.uint8)[:, None].repeat(160, 1), root / "labels" / name)
            save((np.linspace(60, 4, 48)[:, None].repeat(160, 1) * 256).astype(np.uint16), root / "depth" / name)
    if classes:
        (root / "classes.txt").write_text("\n".join(classes))
    return root


@pytest.fixture
def night():
    yield NIGHT
    for module in [name for name in sys.modules if name.startswith("bench_night")]:
        del sys.modules[module]


def test_the_example_adds_a_task_with_its_own_datasets_and_table(bench, night, results, tmp_path):
    assert "bench data add day PATH" in bench(*night, "train", "cyclegan", "--task", "night", fails=True).stderr
    assert "Leaving out night" in bench(*night, "compare", "--table", "efficiency", *QUICK, "--dry-run").stderr
    bench(*night, "data", "add", "day", dataset(tmp_path / "a", 0))
    bench(*night, "data", "add", "dark", dataset(tmp_path / "b", 1, light=0.2))

    assert "Day to night" in bench(*night, "compare", "cyclegan", "--task", "night", *QUICK).stdout
    rows = {row["method"]: row for row in table(bench, "night", before=night)}
    assert list(rows) == ["identity", "cyclegan", "dimmed"]
    assert {row["data"] for row in rows.values()} == {"day -> dark"} and not table(bench, "translation", before=night)
    assert "and 2 targets" in Store(results).scores(Store(results).entries()[-1])[0].notes["fd_dinov2"]
    assert "Day to night" in (results / "report/index.html").read_text()

    photo = tmp_path / "a/images/test/e.png"
    bench(*night, "translate", "dimmed", photo, tmp_path / "dim.png")
    ratio = np.asarray(Image.open(tmp_path / "dim.png")).mean() / np.asarray(Image.open(photo)).mean()
    assert ratio == pytest.approx(0.5 ** (4 / 2.2), abs=0.005)
    bench(*night, "translate", "cyclegan", photo, tmp_path / "night.png", "--task", "night")
    assert "passes all" in bench(*night, "plugin", "check", "dimmed").stdout


def test_three_classes_of_one_s_own_go_all_the_way(bench, results, tmp_path):
    root = dataset(tmp_path / "farm", 0, ["sky", "Crop row", "soil"])
    bench("train", "source-only", "--task", "segmentation", "--source", root, "--target", root, *QUICK)
    (row,) = table(bench, "segmentation")
    ious = {key: float(value) for key, value in row.items() if key.startswith("iou_") and not key.endswith("_std")}
    assert list(ious) == ["iou_sky", "iou_Crop row", "iou_soil"]
    assert float(row["miou"]) == pytest.approx(np.mean(list(ious.values())))

    bench("predict", "source-only", root, tmp_path / "saved", "--split", "test")
    labels = np.asarray(Image.open(tmp_path / "saved/images/test/e.png"))
    assert labels.shape == (48, 160) and labels.max() <= 2
    saved = json.loads(bench("score", "segmentation", tmp_path / "saved", "--test", root, "--json").stdout)
    assert saved["metrics"]["miou"] == pytest.approx(float(row["miou"]), abs=0.05)

    import torch

    bench("export", "source-only", tmp_path / "farm.pt2")
    photo = torch.tensor(np.asarray(Image.open(root / "images/test/e.png"))).permute(2, 0, 1)[None] / 255
    logits = torch.export.load(tmp_path / "farm.pt2").module()(photo)[0]
    assert len(logits) == 3 and (logits.argmax(0).numpy() == labels).mean() > 0.99
    page = Path(bench("report").stdout.strip()).read_text()
    assert "Crop row" in page and "Guard rail" not in page and list(results.glob("scores/*/*/pictures.zip"))


def test_classes_are_matched_by_name_and_the_rest_is_said(bench, tmp_path):
    source = dataset(tmp_path / "source", 0, ["Traffic Light", "road", "tractor"])
    target = dataset(tmp_path / "target", 1, ["road", "person", "traffic_light"])
    command = ("train", "source-only", "--task", "segmentation", "--source", source, *QUICK)
    said = bench(*command, "--target", target, "--dry-run").stderr
    assert "The source lacks its person" in said and "not scored on the source's tractor" in said
    bench(*command, "--target", target)
    assert [key for key in table(bench, "segmentation")[0] if key.startswith("iou_") and "_std" not in key] == [
        "iou_road",
        "iou_traffic_light",
    ]
    strange = dataset(tmp_path / "strange", 2, ["cat", "dog"])
    assert "matched by name" in bench(*command, "--target", strange, fails=True).stderr
    (source / "classes.txt").unlink()
    assert "no classes.txt" in bench(*command, "--target", target, "--dry-run").stderr


BENCHMARKS = """
    benchmarks:
      whole:
        task: depth
        data: kitti
        protocols:
          default: &whole
            description: W
            scorer: bench.metrics.depth:Depth
            reads: [depth]
            options: {cap: 80, crop: none, minimum: 0.001, beyond_cap: drop, resize: depth, scale: none}
      mine: {task: depth, data: my-rig, protocols: {default: *whole}}
"""


def test_a_plugin_s_benchmarks_displace_none_and_need_no_demo(bench, workshop, results, tmp_path):
    def scored(*data):
        before = {entry.id for entry in Store(results).entries()}
        bench(*own, "train", "flat-road", "--preset", "tiny", "--source", "demo", *data)
        return {entry.benchmark for entry in Store(results).entries() if entry.id not in before}

    own = ("--registry", workshop.write("more.yaml", BENCHMARKS))
    kitti, rig = demo.ensure("kitti", (48, 160), 16, 8), dataset(tmp_path / "rig", 0, ["road"])
    assert scored() == {"kitti-depth", "kitti-stereo", "whole"}
    assert scored("--target", kitti) == {"kitti-depth", "whole"}
    assert scored("--target", rig) == {"depth", "whole"}
    assert scored("--target", rig, "--test", kitti) == {"kitti-depth", "whole"}
    bench(*own, "data", "add", "my-rig", rig)
    assert scored("--target", kitti) == {"mine"}


def test_kitti_s_crop_is_for_kitti_alone(bench, results, tmp_path):
    bench("data", "add", "kitti", dataset(tmp_path / "rig", 0, ["road"]))
    bench("train", "flat-road", "--preset", "tiny", "--source", "demo")
    (entry,) = Store(results).entries()
    assert {score.details["scored_pixels"] for score in Store(results).scores(entry)[:1]} == {2 * 48 * 160}


@pytest.mark.parametrize(("folder", "joins"), [("night_drive", False), ("other", False), ("foggy_roads", True)])
def test_the_fog_controls_join_only_where_the_target_is_fog(bench, tmp_path, folder, joins):
    data = ("--source", dataset(tmp_path / "a", 0, ["road"]), "--target", dataset(tmp_path / folder, 1, ["road"]))
    options = (*data, *QUICK, "--set", "depth=dataset", "--dry-run")
    said = bench("compare", "--task", "translation", *options).stderr
    assert ("Physical fog, seed" in said) == ("Pix2Pix, seed" in said) == joins
    assert ("Plasma fog, seed" in said) == ("Patch fog, seed" in said) == joins
    named = bench("train", "pix2pix", *options, fails=folder == "night_drive").stderr
    assert ("can make only fog" in named) == (folder == "night_drive")


CODE = """
    from bench_plugins.translators.cyclegan import CycleGAN

    class Mine(CycleGAN):
        def __init__(self, setup, *, depth, margin=0.0, **rest):
            super().__init__(setup, **rest)
"""
METHOD = """
    methods:
      mine:
        extends: cyclegan
        label: Mine
        tasks: {{translation: {{stages: {{cyclegan: {{objective: "mine:Mine", {fields}}}}}}}}}
"""


def test_a_plugin_s_settings_are_its_own(bench, workshop, results):
    workshop.write("mine.py", CODE)
    inherited = workshop.write("inherited.yaml", METHOD.format(fields="settings: {depth: 4}"))
    assert "`params:`" in bench("--registry", inherited, "train", "mine", *QUICK, fails=True).stderr

    apart = workshop.write("apart.yaml", METHOD.format(fields="settings: {depth: 4, margin: 1.0}"))
    bench("--registry", apart, "train", "mine", *QUICK, "--set", "margin=0.5", "--set", "depth=5")
    bench("--registry", apart, "train", "mine", *QUICK, "--set", "core:margin=2")
    configs = [folder.config() for folder in Store(results).stages()]
    found = {(one.params["margin"], one.params["depth"], one.recipe.margin, one.depth) for one in configs}
    assert found == {(0.5, 5, 8, None), (1.0, 4, 2, None)}
