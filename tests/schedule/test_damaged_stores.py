"""Stores that are damaged, read-only or without locks give the right result, or a message that names the file."""

import errno
import fcntl
import json
import os
import shutil
import subprocess
import sys

import pytest

import bench as api
from bench.data import demo
from bench.errors import BenchError
from bench.store import Store, read_per_image

TRAIN = "train", "source-only", "--set", "steps=2", "--device", "cpu"
RECORDS = ["entries/*.json", "stages/*/config.json", "stages/*/run.json", "scores/*/*/summary.json"]
READER = """
import sys, numpy, bench
from bench.cli import main

def run(*words):
    main(["--results", sys.argv[1], *words], standalone_mode=False)

run("runs")
run("table", "kitti-depth", "--format", "csv")
print(bench.load("source-only", seed=0, results=sys.argv[1])(numpy.zeros((48, 160, 3), "uint8")).shape)
try:
    bench.train("flat-road", results=sys.argv[1], source=sys.argv[2], target=sys.argv[3])
except bench.BenchError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    api.train("source-only", results=root, settings={"steps": 2}, device="cpu")
    return root


@pytest.fixture
def stage(trained, results):
    shutil.copytree(trained, results)
    (folder,) = Store(results).stages()
    return folder


def read_everything(results):
    store = Store(results)
    return [(folder.config(), folder.run()) for folder in store.stages()], list(map(store.scores, store.entries()))


@pytest.mark.parametrize("pattern", RECORDS)
def test_a_damaged_record_is_named_and_made_again_once_deleted(stage, results, bench, pattern):
    path = next(results.glob(pattern))
    for contents in b"", b"[]", b"null", b"3", b"{}", b'{"format": "x"}', b'{"format": null}', b"\xff", b"[" * 10**5:
        path.write_bytes(contents)
        with pytest.raises(BenchError, match=f"{path} is damaged"):
            read_everything(results)
    path.unlink()
    path.mkdir()
    with pytest.raises(BenchError, match=f"{path} cannot be read"):
        read_everything(results)
    path.rmdir()
    bench(*TRAIN)
    assert path.is_file() and stage.config().id == stage.id
    assert all(read_everything(results)[1])


def test_an_entry_without_stages_and_a_missing_config_are_named(stage, results, bench):
    (stage.path / "config.json").unlink()
    with pytest.raises(BenchError, match=r"config\.json is missing"):
        api.load("source-only", results=results)
    path = next(results.glob("entries/*.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"stages": []}))
    assert f"{path} is damaged" in bench("runs", fails=True).stderr


def test_damaged_lines_of_a_log_are_left_out(stage, bench):
    good = stage.history()
    damage = b'\0\0\0\n[]\n\xff\n{"loss": 1}\n{"step": "x"}\n{"step": 9, "loss": null}\n'
    stage.log.write_bytes(damage + stage.log.read_bytes())
    (stage.path / "run.json").unlink()
    (stage.path / "error.txt").write_bytes(b"bad \xff")
    shown = bench("runs")
    assert str(stage.log) in shown.stderr and "2/2" in shown.stdout and "failed" in shown.stdout
    assert good and stage.history() == good


def test_without_locks_a_store_opens_and_training_says_why_it_cannot(stage, results, bench, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    (stage.path / "run.json").unlink()
    monkeypatch.setattr(fcntl, "flock", flock)
    assert "stopped" in bench("runs").stdout
    with pytest.raises(BenchError, match=f"{stage.lock} cannot be locked.*flock"), stage.claim(stage.config()):
        pass


def test_a_read_only_store_opens_and_shows_what_runs(stage, results):
    if os.geteuid() == 0 and not shutil.which("setpriv"):
        pytest.skip("root may write anywhere, and setpriv is not there to give that up")
    as_reader = [] if os.geteuid() else ["setpriv", "--bounding-set=-dac_override"]
    configs = [stage.config().model_copy(update={"seed": seed}) for seed in (1, 2, 3)]
    running, stopped, never_started = map(Store(results).folder, configs)
    never_started.prepare(configs[2])
    with stopped.claim(configs[1]):
        pass
    data = [demo.ensure(name, (48, 160), 16, 8) for name in ("vkitti", "kitti")]
    with running.claim(configs[0]):
        subprocess.run(["chmod", "-R", "a-w", results], check=True)
        program = [*as_reader, sys.executable, "-c", READER, results, *data]
        ended = subprocess.run(program, capture_output=True, text=True)
        subprocess.run(["chmod", "-R", "u+w", results], check=True)
    assert ended.returncode == 0, ended.stderr
    lines = ended.stdout.splitlines()
    states = {line.split()[0]: line.split()[2] for line in lines[:4]}
    assert states == {stage.id: "done", running.id: "running", stopped.id: "stopped", never_started.id: "stopped"}
    assert any(line.startswith("measured") for line in lines) and lines[-2] == "(48, 160)"
    assert str(results) in lines[-1] and "If the store is read-only" in lines[-1]


@pytest.mark.parametrize("text", ["frame,abs_rel\na,0.1\nb", "abs_rel\n0.1\n", "frame\na,0.1\n"])
def test_damaged_per_image_values_are_named(tmp_path, text):
    (tmp_path / "per_image.csv").write_text(text)
    with pytest.raises(BenchError, match=r"per_image\.csv is damaged"):
        read_per_image(tmp_path / "per_image.csv")
