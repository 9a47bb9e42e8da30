"""format1/ holds a store of format 1, which every later version must open. Never write it again: add another.

It is `TRAIN` with seed 0, finished and scored, and with seed 1, stopped by SIGTERM after step 2.
"""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from bench.engine.build import load
from bench.schema.records import FORMAT
from bench.store import Store

KEPT = Path(__file__).parent / "format1"
SETTINGS = ["steps=4", "size=32x32", "width=1", "blocks=1", "pool=1"]
TRAIN = ["train", "cyclegan", "--preset=tiny", "--device=cpu", *(f"--set={one}" for one in SETTINGS)]


@pytest.fixture
def stages(bench, results):
    """The finished stage and the stopped one."""
    shutil.copytree(KEPT / "store", results)
    for name in "clear", "foggy":
        bench("data", "add", name, KEPT / "photos" / name)
    return sorted(Store(results).stages(), key=lambda stage: stage.config().seed)


def test_it_opens_and_tabulates(bench, stages, results):
    runs = json.loads(bench("runs", "--json").stdout)
    assert sorted((run["status"], run["step"]) for run in runs) == [("done", 4), ("stopped", 2)]
    stored, loaded = load_file(stages[0].weights), load(stages[0].config(), Store(results)).state_dict()
    assert all(torch.equal(value, loaded[name]) for name, value in stored.items())

    rows = csv.DictReader(io.StringIO(bench("table", "translation", "--format=csv").stdout))
    (row,) = (row for row in rows if row["origin"] == "measured")
    metrics = json.loads(next(KEPT.glob("store/scores/*/*/summary.json")).read_text())["metrics"]
    known = {name: value for name, value in metrics.items() if value is not None and name in row}
    assert known and {name: float(row[name]) for name in known} == pytest.approx(known, abs=1e-3)


def test_the_same_commands_find_it_and_resume(bench, stages, results):
    assert "Everything is trained already" in bench(*TRAIN).stderr
    assert "from step 2 of 4" in bench(*TRAIN, "--seed=1").stderr
    assert stages[1].done and len(Store(results).stages()) == 2


@pytest.mark.parametrize("pattern", ["stages/*/run.json", "entries/*.json", "scores/*/*/summary.json"])
def test_a_newer_record_is_refused(bench, stages, results, pattern):
    (path,) = results.glob(pattern)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1, "unheard_of": 1}))
    message = bench(*TRAIN, fails=True).stderr
    assert str(path) in message and "Upgrade bench" in message


def test_a_newer_checkpoint_is_refused(bench, stages):
    torch.save({"format": FORMAT + 1}, stages[1].checkpoint)
    assert "Upgrade bench" in bench(*TRAIN, "--seed=1", fails=True).stderr
