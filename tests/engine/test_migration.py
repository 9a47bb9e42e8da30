"""format1/mixed/ holds a store that commit 1f76779 wrote, and the tables that it printed. Never write it again.

In order: the flat road; the plugin `level`, with its own rate and with lr=6e-5; the protocol no-crop; identity to
`light` and to `dense`; and physical fog to `light`, on the dataset's depth and on the first run of `level`.
"""

import csv
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from bench import load, scoring
from bench.store import Store

KEPT = Path(__file__).parent / "format1/mixed"
DEPTH = ("--preset", "tiny", "--source", "roads", "--target", "roads")
LEVEL = ("train", "level", *DEPTH, "--set", "steps=2")
FOG = ("--preset", "tiny", "--source", "roads", "--target", "light")
DEPTH_RUN = "f0297a6d6e91"


@pytest.fixture
def old(bench, tmp_path, results, monkeypatch):
    folder = shutil.copytree(KEPT, tmp_path / "old")
    (folder / "store").rename(results)
    monkeypatch.setenv("BENCH_REGISTRY", str(folder / "level.yaml"))
    for name in "roads", "light", "dense":
        bench("data", "add", name, folder / "data" / name)
    yield folder
    sys.modules.pop("level", None)


@pytest.fixture
def same_protocols(monkeypatch):
    """As if no protocol's version had risen since."""
    today = scoring.protocols
    first = {"version": 1}
    monkeypatch.setattr(
        scoring, "protocols", lambda *given: [(name, one.model_copy(update=first)) for name, one in today(*given)]
    )


def rows(text):
    return [row for row in csv.DictReader(io.StringIO(text)) if row["origin"] == "measured"]


def table(bench, name, *options):
    return rows(bench("table", name, "--format", "csv", *options).stdout)


def records(results):
    return {path: path.read_bytes() for path in results.glob("*/**/*.json")}


@pytest.mark.parametrize("protocol", ["default", "no-crop"])
def test_it_shows_the_figures_that_it_showed_and_is_left_unchanged(bench, old, results, protocol):
    before = records(results)
    printed = rows((old / ("kitti-depth.csv" if protocol == "default" else "kitti-depth-no-crop.csv")).read_text())
    shown = table(bench, "kitti-depth", "--protocol", protocol)
    for row in printed:
        del row["settings"]
    assert [{key: row[key] for key in printed[0]} for row in shown] == printed
    assert records(results) == before


def test_a_rate_that_the_preset_multiplied_says_so(bench, old):
    assert table(bench, "kitti-depth")[2]["settings"] == "lr=6e-05, lr_scale=60.0, steps=2"
    assert "Everything is trained" in bench(*LEVEL, "--set", "lr=6e-5", "--set", "lr_scale=60").stderr


def test_each_target_keeps_its_own_score(old, results):
    store = Store(results)
    notes = {
        entry.data["target"].name: score.notes["fd_dinov2"]
        for entry in store.entries()
        for score in store.scores(entry)
        if entry.method == "identity"
    }
    assert "and 1 targets" in notes["light"] and "and 2 targets" in notes["dense"]


def test_peak_memory_on_a_cpu_is_not_shown(bench, old, results):
    assert any(folder.run().peak_memory_mb for folder in Store(results).stages())
    assert {row["peak_memory_mb"] for row in table(bench, "efficiency")} == {""}


def test_new_rows_join_the_old_ones_of_the_same_truth(bench, old, same_protocols):
    bench("train", "physical-fog", *FOG, "--set", "depth=dataset", "--set", "visibility=50")
    shown = table(bench, "translation")
    (new,) = (row for row in shown if "visibility=50" in row["settings"])
    assert [row["method"] for row in shown if row["data"] == new["data"]] == ["identity", *["physical-fog"] * 2]


def test_new_rows_stay_apart_from_old_ones_of_other_references(bench, old, same_protocols):
    for file in old.glob("data/light/test/*"):
        ImageOps.flip(Image.open(file)).save(file)
    bench("train", "identity", *FOG)
    shown = {row["method"]: row["data"] for row in table(bench, "translation") if "light" in row["data"]}
    assert shown["identity"] != shown["physical-fog"]


def test_an_old_translation_score_shows_until_its_command_scores_it_again(bench, old):
    before = table(bench, "translation")
    assert {(row["protocol"], row["appearance"], bool(row["structure"])) for row in before} == {("default", "", True)}
    assert "Everything is trained" in bench("train", "identity", *FOG).stderr
    after = table(bench, "translation")
    assert len(after) == len(before)
    (new,) = [row for row in after if "earlier definition" not in row["protocol"]]
    assert (new["method"], new["data"]) == ("identity", "roads -> light")


def test_own_depth_keeps_its_cropped_scores_beside_the_new_ones(bench, old):
    bench(*LEVEL)
    protocols = [row["protocol"] for row in table(bench, "depth")]
    assert protocols == ["default, cap 80 m", *["kitti-depth default, cap 80 m"] * 3]


def test_the_same_commands_train_nothing(bench, old):
    for command in LEVEL, ("train", "identity", *FOG):
        assert "Everything is trained" in bench(*command).stderr


def test_a_stored_fog_run_keeps_its_own_airlight(old, results):
    (run,) = (one.stages[-1] for one in Store(results).entries() if DEPTH_RUN in one.supervision)
    model = load("physical-fog", run=run, results=results)
    assert np.unique(model(np.zeros((32, 32, 3), np.uint8), np.full((32, 32), 5000.0))).tolist() == [204]


def test_a_plugin_s_runs_outlast_a_comment_but_not_a_change(bench, old):
    code = old / "level.py"
    assert len(table(bench, "kitti-depth")) == 3
    code.write_text('"""A level."""\n' + code.read_text().replace("(3, 1, 1)", "(  # pointwise\n3,1,1)"))
    assert len(table(bench, "kitti-depth")) == 3
    assert "Everything is trained" in bench(*LEVEL).stderr
    code.write_text(code.read_text().replace("20 + 10", "21 + 10"))
    assert [row["method"] for row in table(bench, "kitti-depth")] == ["flat-road"]


def test_the_reference_store_has_a_score_for_every_entry():
    store = Store(Path(__file__).parents[2] / "results/reference")
    for entry in store.entries():
        stored = [json.loads(path.read_text()) for path in store.root.glob(f"scores/{entry.stages[-1]}/*/summary.json")]
        assert entry.scores and set(entry.scores) <= {score["id"] for score in stored}
