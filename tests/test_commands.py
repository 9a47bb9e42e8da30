"""The main commands, end to end."""

import csv
import io
import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image, ImageOps

from bench.data import demo
from bench.store import Store

QUICK = ("--preset", "tiny", "--set", "steps=2")


def measured(result):
    return [row for row in csv.DictReader(io.StringIO(result.stdout)) if row["origin"] == "measured"]


def weights(results):
    return {folder.path.name: folder.run().weights_sha256 for folder in Store(results).stages()}


def imports_torch(results, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", "bench", "--results", results, *arguments]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "| click" in imported or "  click" in imported
    return any(line.split("|")[-1].strip() == "torch" for line in imported.splitlines())


@pytest.mark.parametrize("command", ["--help", "list", "runs", "table kitti-depth --cap 80"])
def test_light_commands_do_not_import_torch(results, command):
    assert not imports_torch(results, *command.split())


def test_compare_fills_every_table_and_then_has_nothing_to_do(bench, results):
    offline = (
        "--set",
        "pretrained=false",
        "--set",
        "frozen.backbone=test_vit",
        "--set",
        "self-train.backbone=test_vit",
        "--set",
        "mic.backbone=test_resnet",
        "--set",
        "fcrn.backbone=test_resnet",
    )
    first = bench("compare", "--all", *QUICK, *offline)
    assert "demo scenes" in first.stderr
    methods = json.loads(bench("list", "--json").stdout)["methods"]
    for task, table in {"translation": "translation", "depth": "kitti-stereo", "segmentation": "kitti-seg"}.items():
        rows = measured(bench("table", table, "--format", "csv"))
        assert {row["method"] for row in rows} == {method["name"] for method in methods if task in method["tasks"]}
        assert {row["data"] for row in rows} == {"demo -> demo"}
    assert {"kitti-depth-50m.tex", "ablation.csv", "efficiency.csv"} <= {file.name for file in results.glob("tables/*")}
    assert (results / "report/index.html").exists()
    runs = json.loads(bench("runs", "--json").stdout)
    assert {run["status"] for run in runs} == {"done"}
    assert [run["stage"] for run in runs].count("style") == 1

    before = weights(results)
    assert "Everything is trained" in bench("compare", "--all", *QUICK, *offline).stderr
    assert weights(results) == before


def test_gasda_dacl_retrains_nothing_that_gasda_has(bench, results):
    bench("train", "gasda", *QUICK)
    before = {folder.id: folder.run().created for folder in Store(results).stages()}
    assert "To train: 5 of 6 stages" in bench("train", "GASDA+DACL", *QUICK).stderr
    assert before.items() < {folder.id: folder.run().created for folder in Store(results).stages()}.items()


def test_the_target_s_labels_change_no_weight(bench, tmp_path, results):
    """The target has depth and labels for its training frames, and the second copy's are upside down."""
    original = demo.ensure("clear", (48, 160), 16, 8)
    target = tmp_path / "target"
    for kind, folder in {"leftImg8bit": "images", "disparity": "depth", "gtFine": "labels"}.items():
        (target / folder).mkdir(parents=True)
        for index, file in enumerate(sorted((original / kind / "train").rglob("*.png"))):
            image = Image.open(file)
            (image.point(lambda value: value % 12) if folder == "labels" else image).save(
                target / folder / f"{index}.png"
            )
    shutil.copytree(target / "images", target / "right")
    (target / "camera.json").write_text('{"focal_px": 93, "baseline_m": 0.53, "depth_scale": 0.01}')

    outcomes = []
    for _ in range(2):
        shutil.rmtree(results, ignore_errors=True)
        self_train = ["self-train", "--set", "pretrained=false", "--set", "backbone=test_vit"]
        segmentation = ["--task", "segmentation"]
        for method in ["gasda-dacl"], ["grl", *segmentation], self_train, [*self_train, *segmentation]:
            bench("train", *method, "--source", "demo", "--target", target, *QUICK)
        outcomes.append((weights(results), measured(bench("table", "depth", "--format", "csv"))[0]["abs_rel"]))
        for file in [*target.glob("depth/*"), *target.glob("labels/*")]:
            ImageOps.flip(Image.open(file)).save(file)
    assert outcomes[0][0] == outcomes[1][0]
    assert outcomes[0][1] != outcomes[1][1]


def test_real_kitti_is_scored_under_its_own_name(bench, real_data):
    bench("data", "add", "kitti", real_data / "mini/kitti_raw")
    message = bench("train", "source-only", fails=True).stderr
    assert "bench data add vkitti" in message
    assert "--source demo" in message

    bench("train", "source-only", "--source", "demo", *QUICK)
    rows = [measured(bench("table", "kitti-depth", "--cap", cap, "--format", "csv"))[0] for cap in (80, 30)]
    assert [(row["data"], row["settings"]) for row in rows] == [("demo -> kitti", "steps=2")] * 2
    assert float(rows[1]["rmse"]) < float(rows[0]["rmse"])


def test_real_folders_and_another_test_set(bench, results, real_data):
    data = ("--source", real_data / "native/dashcam", "--target", real_data / "native/fog")
    bench("train", "dabgan", "--ablation", "no-depth", *data, *QUICK)
    bench("train", "dabgan", "--ablation", "no-depth", *data, *QUICK, "--test", real_data / "native/kitti_raw")
    (stage,) = Store(results).stages()
    assert Image.open(stage.path / "preview.png").size == (3 * 64, 4 * 64)
    rows = measured(bench("table", "translation", "--format", "csv"))
    assert sorted(row["data"] for row in rows) == ["dashcam -> fog", "dashcam -> fog, tested on kitti_raw"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("dabgn", "Did you mean 'dabgan'"),
        ("dabgan --ablation nodepth", "Did you mean 'no-depth'"),
        ("dabgan --task depth", "does not do depth"),
        ("dabgan --preset huge", "Unknown preset"),
        ("dabgan --set fusion=sum", "before-tanh"),
        ("gasda --set size=50x50", "multiple of 16"),
        ("dcgan --set size=48x48", "power of 2"),
        ("dacl --set backbone=no_such_net", "not a timm network"),
        ("dabgan --source no/such/folder", "does not exist"),
        ("dabgan --device tpu", "cpu, cuda"),
    ],
)
def test_a_mistake_is_named_before_anything_trains(bench, results, arguments, expected):
    assert expected in bench("train", *arguments.split(), fails=True).stderr
    assert not Store(results).stages()


@pytest.mark.parametrize("fault", ["broken training image", "broken test image", "missing", "leak"])
def test_faulty_data_is_named_before_anything_trains(bench, tmp_path, results, fault):
    root = shutil.copytree(demo.ensure("kitti", (48, 160), 16, 8), tmp_path / "kitti")
    trained, tested = (root / (root / f"{split}.txt").read_text().split()[0] for split in ("train", "test"))
    culprit = tested if fault in ("broken test image", "leak") else trained
    if fault == "missing":
        culprit.unlink()
    else:
        culprit.write_bytes(trained.read_bytes() if fault == "leak" else culprit.read_bytes()[:200])
    message = bench("train", "gasda", "--source", "demo", "--target", root, *QUICK, fails=True).stderr
    assert str(culprit.relative_to(root)) in message
    assert not any(folder.step() for folder in Store(results).stages())


def test_a_dry_run_at_the_paper_s_size_estimates_and_stores_nothing(bench, results):
    message = bench("train", "gasda", "--set", "size=192x640", "--dry-run").stderr
    assert "To train: 4 of 4 stages, about" in message
    assert not Store(results).stages()
