"""The trackers' own clients, offline or on a local file, get a run's settings, curves, previews and scores."""

import json
import subprocess
import sys

import pytest

from bench.store import Store

TRAIN = ["train", "source-only", "--preset", "tiny", "--device", "cpu", "--set", "steps=4", "--set", "validate_every=2"]


def expected(results):
    """The stage's folder, its validation by step, and its Abs Rel at the first cap."""
    store = Store(results)
    (entry,) = (entry for entry in store.entries() if entry.benchmark == "kitti-depth")
    folder = store.find(entry.stages[-1])
    validated = {line["step"]: line["val_abs_rel"] for line in folder.history() if "val_abs_rel" in line}
    (score,) = (score for score in store.scores(entry) if score.options["cap"] == 80)
    assert list(validated) == [2, 4]
    return folder, validated, score.metrics["abs_rel"]


def test_nothing_is_logged_unless_asked_for(tmp_path):
    tell = "from bench.registry import discovery as d; import sys; d.emit('start', None, {'step': 0}, {})"
    found = "print([name for name in ('wandb', 'mlflow', 'tensorboard') if name in sys.modules])"
    done = subprocess.run([sys.executable, "-c", f"{tell}; {found}"], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def test_mlflow(bench, results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BENCH_MLFLOW", "1")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    assert "logger" not in bench(*TRAIN).stderr
    from mlflow import MlflowClient
    from mlflow.telemetry.utils import is_telemetry_disabled

    (folder, validated, abs_rel), client = expected(results), MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("bench").experiment_id])
    assert (run.info.run_name, run.info.status) == (folder.path.name, "FINISHED")
    assert {"method": "source-only", "steps": "4", "seed": "0"}.items() <= run.data.params.items()
    assert {one.step: one.value for one in client.get_metric_history(run.info.run_id, "val/abs_rel")} == validated
    assert run.data.metrics["test/kitti-depth/abs_rel"] == abs_rel
    assert "lr" in run.data.metrics and any(name.startswith("loss/") for name in run.data.metrics)
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["preview.png"]
    assert is_telemetry_disabled()


def wandb_records(file):
    """The records of an offline run: LevelDB's log format, after a header of seven bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pending = file.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := 32768 - at % 32768) < 7:
            at += left
            continue
        length, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pending, at = pending + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # a whole record, or the last part of one
            yield Record.FromString(pending)
            pending = b""


def test_weights_and_biases(bench, results, tmp_path, monkeypatch):
    for name in "DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR":
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("BENCH_WANDB", "1")
    assert "logger" not in bench(*TRAIN).stderr
    import wandb

    wandb.teardown()
    _, validated, abs_rel = expected(results)
    files = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert len({file.name for file in files}) == 1  # training and scoring continue one run
    records = [record for file in files for record in wandb_records(file)]

    def values(items):
        return {item.key or "/".join(item.nested_key): json.loads(item.value_json) for item in items}

    history = [values(record.history.item) for record in records]
    assert {line["step"]: line["val/abs_rel"] for line in history if "val/abs_rel" in line} == pytest.approx(validated)
    config = values(item for record in records for item in record.config.update)
    assert (config["method"], config["steps"]) == ("source-only", 4)
    summary = values(item for record in records for item in record.summary.update)
    assert summary["test/kitti-depth/abs_rel"] == pytest.approx(abs_rel)
    assert list(tmp_path.glob("wandb/offline-run-*/files/media/images/preview*.png"))
