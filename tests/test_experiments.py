"""Experiment files, sweeps that validation decides, and what commands end with."""

import json

import numpy as np
import pytest
from ruamel.yaml import YAML

import bench as api
from bench.data import demo
from bench.pipeline import experiments
from bench.store import Store

QUICK = ["--preset", "tiny", "--set", "steps=2", "--device", "cpu"]
SMALL = "preset: tiny\ncontrols: false\ndevice: cpu\n"


def entries(results):
    return {entry.id: entry for entry in Store(results).entries()}


@pytest.mark.parametrize(
    "command",
    [
        ["train", "source-only", "--task", "segmentation", "--seed", "3", "--set", "lr=3e-4"],
        ["compare", "source-only", "--seeds", "2", "--set", "lr=1e-4,2e-4"],
    ],
)
def test_a_command_s_stored_file_gives_the_same_ids_in_another_store(bench, results, tmp_path, command):
    printed = bench(*command, "--set", "steps=2", "--device", "cpu").stderr
    (file,) = (results / "experiments").iterdir()
    assert str(file) in printed
    assert {"preset": "tiny", "source": "demo", "target": "demo"}.items() <= YAML().load(file).items()
    api.run(file, results=tmp_path / "other")
    assert entries(tmp_path / "other").keys() == entries(results).keys()


def test_a_file_beats_the_preset_and_finds_what_lies_beside_it(bench, results, tmp_path, monkeypatch):
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "mine.yaml").write_text(
        "methods: {mine: {extends: source-only, label: Mine, tasks: {depth: {stages: {task: {settings: {steps: 9}}}}}}}"
    )
    text = f"\ufeff{SMALL}registry: mine.yaml\nmethods: mine\nseeds: [7, 42]\nsettings:\n  steps: 3\n  lr: 6e-5\n"
    (folder / "one.yaml").write_text(text, encoding="utf-8", newline="\r\n")
    monkeypatch.chdir(tmp_path)
    bench("run", "work/one.yaml", "--set", "steps=2")
    configs = [Store(results).find(entry.stages[-1]).config() for entry in entries(results).values()]
    assert {(one.seed, one.steps, one.params["lr"], one.recipe.lr_scale) for one in configs} == {
        (7, 2, 6e-5, 1),
        (42, 2, 6e-5, 1),
    }


def test_paths_are_seen_from_the_file_and_names_stay_names(tmp_path):
    for name in "acdc", "demo", "kitti":
        (tmp_path / name).mkdir()
    found = [experiments.beside(tmp_path, text, ["kitti"]) for text in ("acdc:fog", "demo", "kitti", "./kitti", "no")]
    assert found == [f"{tmp_path}/acdc:fog", "demo", "kitti", f"{tmp_path}/kitti", "no"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is no experiment"),
        ("- grl", "is no experiment"),
        ("method: grl", "methods"),
        ("methods: [grl", "not valid YAML"),
        ("methods: grl\nmethods: gasda", "not valid YAML"),
        ("seeds: three", "seeds"),
        ("seeds: true", "seeds"),
        ("seed: 1\nseeds: [2]", "Keep one"),
        ("methods: grl\nsettings: {stpes: 1}", "steps"),
        ("methods: grl\n---\nsedes: 2", "seeds"),
        ("methods: grl\nprotocol: nothing", "median-scaled"),
    ],
)
def test_a_wrong_file_is_named_before_anything_trains(bench, results, tmp_path, text, message):
    (tmp_path / "wrong.yaml").write_text(text)
    assert message in bench("run", tmp_path / "wrong.yaml", fails=True).stderr
    assert not list(results.glob("stages/*"))


def test_the_papers_are_shipped(bench):
    assert {name: len(experiments.read(path)) for name, path in experiments.shipped().items()} == {
        "dabgan": 3,
        "dacl": 2,
    }
    assert "dacl" in bench("run", "dacl.yml", fails=True).stderr


def test_only_the_best_validated_setting_is_scored(bench, results):
    sweep = ["compare", "source-only", *QUICK, "--set", "lr=1e-6,1e-2,1e-4", "--seeds", "2", "--best-on-validation"]
    assert "validate_every" in bench(*sweep, fails=True).stderr
    bench(*sweep, "--set", "validate_every=2", "--set", "validate_on=source")
    store, logged = Store(results), {}
    own = [entry for entry in store.entries() if not entry.control]
    for stage in {entry.stages[-1] for entry in own}:
        folder = store.find(stage)
        logged.setdefault(folder.config().params["lr"], []).append(folder.history()[-1]["val_abs_rel"])
    assert [len(values) for values in logged.values()] == [2, 2, 2]
    best = min(logged, key=lambda rate: np.mean(logged[rate]))
    assert {store.find(entry.stages[-1]).config().params["lr"] for entry in own if entry.scores} == {best}


def test_a_sweep_that_target_labels_decide_says_so(bench, results):
    labelled = demo.ensure("foggy", (48, 160), 16, 8)
    validated = ["--set", "validate_every=2", "--set", "validate_on=target", "--best-on-validation"]
    bench(
        "compare",
        "source-only",
        *QUICK,
        "--task",
        "segmentation",
        "--target",
        labelled,
        "--set",
        "lr=1e-6,1e-2",
        *validated,
    )
    scored = [entry for entry in entries(results).values() if entry.scores and not entry.control]
    assert scored and all(entry.supervision.count("chosen on target labels") == 1 for entry in scored)


def test_compare_takes_a_protocol_and_predictions_in_any_unit(bench, tmp_path):
    road = np.broadcast_to(np.linspace(60, 5, 48, dtype=np.float32)[:, None], (8, 48, 160))
    np.save(tmp_path / "inverse.npy", 1 / road)
    command = ["compare", "source-only", tmp_path / "inverse.npy", *QUICK, "--protocol", "median-scaled", "--inverse"]
    (found,) = json.loads(bench(*command, "--json").stdout)
    table = api.table("kitti-depth", protocol="median-scaled", results=tmp_path / "results")
    (ours,) = table.query("origin == 'measured' and method == 'source-only'").abs_rel
    np.save(tmp_path / "metres.npy", road)
    where = ["--test", "demo", "--preset", "tiny", "--protocol", "median-scaled"]
    scored = bench("score", "kitti-depth", tmp_path / "metres.npy", *where, "--json")
    theirs = json.loads(scored.stdout)["metrics"]["abs_rel"]
    assert found["metrics"]["abs_rel"]["difference"] == pytest.approx(theirs - ours, abs=1e-4)


def test_train_ends_with_its_row_beside_the_best_in_25_lines(bench, results):
    bench("compare", "source-only", "grl", *QUICK)
    printed = bench("train", "gasda-dacl", *QUICK)
    assert len(printed.output.splitlines()) <= 25
    table = api.table("kitti-depth", results=results).query("origin == 'measured'")
    shown = table[(table.method == "gasda-dacl") | (table["rank"] == 1)]
    rows = printed.stdout.splitlines()[2 : 2 + len(shown)]
    for label, abs_rel in zip(shown.label, shown.abs_rel, strict=True):
        assert any(label in row and f"{abs_rel:.3f}" in row for row in rows)
    assert "reported" not in printed.output.lower()


def test_a_declared_table_trains_its_own_rows_on_its_own_preset(bench, tmp_path):
    table = "{title: T, benchmark: kitti-depth, columns: {abs_rel: {label: A}}, rows: [grl, t2net], preset: small}"
    (tmp_path / "mine.yaml").write_text(f"tables: {{mine: {table}}}")
    arguments = ["compare", "--table", "mine", "--set", "steps=1", "--dry-run"]
    printed = bench("--registry", tmp_path / "mine.yaml", *arguments).stderr
    assert "preset small" in printed
    assert {line.split(",")[0].strip() for line in printed.splitlines() if "steps=1" in line} == {"GRL", "T2Net"}
