"""Each cell is the score of its own entry, beside only those that were measured against the same things."""

import csv
import io
import json
import shutil
from statistics import fmean

import numpy as np
import pytest
from PIL import Image
from safetensors.torch import load_file, save_file

from bench.data import demo
from bench.data.layouts.kitti_2015 import DRIVE_OF
from bench.registry import plugin_code
from bench.schema.methods import IMPLIED_RECIPE, Recipe
from bench.schema.records import StageConfig
from bench.store import Store
from bench.support.files import file_digest

QUICK = ("--preset", "tiny", "--set", "steps=2")


def table(bench, name, *options):
    printed = csv.DictReader(io.StringIO(bench("table", name, "--format", "csv", *options).stdout))
    return [row for row in printed if row["origin"] == "measured"]


def save(values, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def own(root, units=256, first=0):
    for number in range(6):
        name = f"{'train' if number < 4 else 'test'}/{number}.png"
        save(np.random.default_rng(first + number).integers(0, 256, (32, 48, 3), np.uint8), root / "images" / name)
        save((np.linspace(60, 4, 32)[:, None].repeat(48, 1) * units).astype(np.uint16), root / "depth" / name)
    return root


@pytest.fixture
def kitti(tmp_path):
    """KITTI raw and stereo 2015, whose pictures 2 and 3 are from the training drive 0005; 2 is a training frame."""
    raw = shutil.copytree(demo.ensure("kitti", (48, 160), 16, 8), tmp_path / "raw")
    stereo = shutil.copytree(demo.ensure("kitti-stereo", (48, 160), 16, 8), tmp_path / "stereo")
    listed = (raw / "train.txt").read_text()
    date, drive = listed.split("/")[:2]
    (raw / date / drive).rename(raw / date / DRIVE_OF["000002_10"])
    (raw / "train.txt").write_text(listed := listed.replace(drive, DRIVE_OF["000002_10"]))
    shutil.copy(raw / listed.split()[0], stereo / "training/image_2/000002_10.png")
    return raw, stereo


def test_frames_of_training_drives_are_scored_apart(bench, results, kitti):
    data = ("--source", "demo", "--target", kitti[0], "--test", kitti[1])
    said = bench("compare", "source-only", "grl", *data, *QUICK)
    assert "2 of the 8 test frames for kitti-stereo are from drives of the training data" in said.stderr
    assert "the difference on stereo (6 test frames of unseen drives)" in said.stdout

    unseen, whole = bench("table", "kitti-stereo").stdout.split("Reported, not")[0].split("Measured on")[1:]
    assert "6 test frames" in unseen and "*" in unseen
    assert "2 from training drives" in whole and "not ranked" in whole and "*" not in whole

    for protocol in "default", "dacl":
        shown = [row for row in table(bench, "kitti-stereo", "--protocol", protocol) if row["method"] == "grl"]
        store = Store(results)
        (entry,) = (one for one in store.entries() if one.method == "grl" and not one.unseen_only)
        (score,) = (one for one in store.scores(entry) if one.protocol == protocol)
        with (store.score_folder(score.stage, score.id) / "per_image.csv").open() as file:
            values = [float(row["abs_rel"]) for row in csv.DictReader(file)]
        expected = [fmean(values[:2] + values[4:]), fmean(values)]
        assert [float(row["abs_rel"]) for row in shown] == pytest.approx(expected, rel=1e-6)


def test_saved_predictions_are_compared_on_the_unseen_frames(bench, tmp_path, kitti):
    data = ("--source", "demo", "--target", kitti[0], "--test", kitti[1], "--preset", "tiny")
    bench("predict", "flat-road", kitti[1], tmp_path / "saved", "--format", "npy", "--no-previews")
    (found,) = json.loads(bench("compare", "flat-road", tmp_path / "saved", *data, "--json").stdout)
    assert "6 test frames" in found["test"] and found["metrics"]["abs_rel"]["interval"]


def test_an_equal_picture_that_the_publisher_does_not_explain_is_refused(bench, kitti):
    pictures = kitti[1] / "training/image_2"
    Image.open(pictures / "000002_10.png").save(pictures / "000000_10.png", compress_level=0)
    message = bench("train", "grl", "--source", "demo", "--target", kitti[0], "--test", kitti[1], *QUICK, fails=True)
    assert "1 test pictures" in message.stderr and "000000_10.png" in message.stderr


def test_the_drives_are_those_of_the_development_kit(real_data):
    lines = (real_data / "splits/kitti_2015_mapping.txt").read_text().splitlines()
    assert {f"{number:06d}_10": line.split()[1] for number, line in enumerate(lines) if line.strip()} == DRIVE_OF


def test_another_target_leaves_the_first_one_s_score(bench, results, tmp_path):
    clear = own(tmp_path / "clear")
    for name, first in ("light", 10), ("dense", 20):
        bench("train", "identity", "--source", clear, "--target", own(tmp_path / name, first=first), "--preset", "tiny")
    store = Store(results)
    (light,), (dense,) = map(store.scores, store.entries())
    assert light.id != dense.id and light.against != dense.against


def test_mended_truth_starts_a_block_until_the_old_rows_are_scored_again(bench, tmp_path):
    data = ("--source", own(tmp_path / "d", units=100), "--target", tmp_path / "d", "--preset", "tiny")
    bench("train", "flat-road", *data)
    (stale,) = table(bench, "depth", "--cap", 30)
    own(tmp_path / "d")
    bench("train", "source-only", *data, "--set", "steps=2")
    assert len({row["data"] for row in table(bench, "depth")}) == 2
    assert "other ground truth" in bench("table", "depth").stdout
    bench("train", "flat-road", *data)
    assert [row["data"] for row in table(bench, "depth")] == ["d -> d"] * 2
    fresh = table(bench, "depth", "--cap", 30)
    assert [row["data"] for row in fresh] == ["d -> d"] * 2 and fresh[0]["abs_rel"] != stale["abs_rel"]


def config(recipe):
    return StageConfig(name="a", objective="a:B", version="1", params={}, recipe=recipe, seed=0, reads={})


def test_a_changed_default_changes_the_id():
    class Later(Recipe):
        flip: bool = False

    assert config(Later(size=(32, 32))).id == config(Recipe(size=(32, 32), flip=False)).id
    assert config(Later(size=(32, 32))).id != config(Recipe(size=(32, 32))).id


def test_no_setting_is_in_an_id_until_it_is_used():
    assert Recipe(size=(32, 32)).model_dump(mode="json", exclude={"size"}) == IMPLIED_RECIPE


def test_a_changed_copy_has_its_own_id():
    first = config(Recipe(size=(32, 32)))
    assert first.id != first.model_copy(update={"seed": 1}).id


@pytest.mark.parametrize(
    ("edited", "same"),
    [
        ("def f(x):  # note\r\n\r\n\treturn (x\r\n + 1,'a')\r\n", True),
        ('"""Doc."""\ndef f(x):\n    """Doc."""\n    return x + 1, "a"', True),
        ('def f(x):\n    return x + 1.0, "a"', False),
        ('def f(x):\n    return x + True, "a"', False),
        ('def f(x):\n    return x + 1, "a "', False),
        ('def f(x=None):\n    return x + 1, "a"', False),
    ],
)
def test_a_plugin_s_id_follows_what_its_code_does(tmp_path, monkeypatch, edited, same):
    file = tmp_path / "edited_module.py"
    file.write_text('def f(x):\n    return x + 1, "a"\n')
    monkeypatch.syspath_prepend(tmp_path)
    before = plugin_code.CodeIds(tmp_path / "one").of("edited_module:f")
    file.write_bytes(edited.encode())
    assert (plugin_code.CodeIds(tmp_path / "another").of("edited_module:f") == before) == same


def test_a_depth_run_s_estimates_follow_its_weights(bench, results):
    """As when two stores share one cache, and a GPU trained the stage in one of them."""
    fog = ("train", "physical-fog", "--set", "depth=source-only", "--estimator", "source-only")
    bench("train", "source-only", *QUICK)
    (folder,) = Store(results).stages()
    bench(*fog)
    (before,) = table(bench, "translation")

    weights = load_file(folder.weights)
    save_file({name: -50 * value if "heads.3" in name else value for name, value in weights.items()}, folder.weights)
    folder.finish(folder.run().model_copy(update={"weights_sha256": file_digest(folder.weights)}))
    assert "Everything is trained" in bench(*fog).stderr
    (after,) = table(bench, "translation")
    assert all(before[metric] != after[metric] for metric in ("psnr_input", "depth_agreement"))
