import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from bench.pipeline.session import Session
from bench.pipeline.training import pending
from bench.schedule.local import carry_out
from bench.schedule.placement import Placement
from bench.store import Store

REGISTRY = """
methods:
  doomed:
    label: Doomed
    extends: source-only
    tasks:
      depth:
        stages:
          task: {objective: "doomed:Doomed"}
"""
SCRIPT = """
import bench
from bench import registry
from bench.schema.methods import DemoData

presets = registry.load().presets
presets["tiny"] = presets["tiny"].model_copy(update={{"demo": DemoData(size=(48, 160), train=16, test=8)}})
bench.compare("source-only", devices="cpu", settings={{"steps": 100000}}, results={results!r})
"""


def test_a_worker_that_dies_stops_only_its_stage(bench, tmp_path, monkeypatch):
    monkeypatch.setattr("bench.engine.rehearsal.seconds_per_step", lambda *_: 0)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "doomed.py").write_text("import os\n\ndef Doomed(*_, **__):\n    os.kill(os.getpid(), 9)\n")
    (tmp_path / "doomed.yaml").write_text(REGISTRY)
    arguments = "compare", "doomed", "source-only", "--set", "steps=2", "--devices", "cpu"
    result = bench("--registry", tmp_path / "doomed.yaml", *arguments, fails=True)
    runs = {run["status"]: run for run in json.loads(bench("runs", "--json").stdout)}
    assert runs.keys() == {"failed", "done"} and "SIGKILL" in runs["failed"]["error"]
    assert "1 of " in result.stderr and "Abs Rel" in result.stdout
    assert not workers_of(psutil.Process())


def test_the_worker_of_an_unguarded_script_saves_and_ends_when_that_is_killed(results, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT.format(results=str(results)))
    main = psutil.Popen([sys.executable, script], stderr=subprocess.DEVNULL)
    try:
        while not any(folder.history() for folder in Store(results).stages()):
            assert main.poll() is None
            time.sleep(0.1)
        (worker,) = workers_of(main)
    finally:
        main.send_signal(signal.SIGKILL)
        main.wait()
    for _ in range(600):
        if ended(worker):
            break
        time.sleep(0.1)
    (folder,) = [folder for folder in Store(results).stages() if not folder.done]
    assert ended(worker) and folder.status() == "stopped" and folder.checkpoint.exists()


def workers_of(main):
    return [child for child in main.children() if "popen_loky" in " ".join(child.cmdline())]


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def two_training(results, tmp_path):
    """A command in a process group of its own, once its two workers have each logged a step."""
    script = SCRIPT.format(results=str(results)).replace('devices="cpu"', 'devices="cpu,cpu", seeds=2')
    main = psutil.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True, start_new_session=True)
    try:
        while sum(bool(folder.history()) for folder in Store(results).stages()) < 2:
            assert main.poll() is None
            time.sleep(0.1)
        yield main, workers_of(main)
    finally:
        if main.poll() is None:
            os.killpg(main.pid, signal.SIGKILL)
        main.communicate()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_every_process_lets_every_worker_save(two_training, results, number):
    main, workers = two_training
    os.killpg(main.pid, number)
    printed = main.communicate(timeout=60)[1]
    assert main.returncode in (128 + number, -number) and all(map(ended, workers))
    unfinished = [folder for folder in Store(results).stages() if not folder.done]
    assert [(folder.status(), folder.checkpoint.exists()) for folder in unfinished] == [("stopped", True)] * 2
    assert printed.count("The same command continues it") == 2


def test_a_second_ctrl_c_does_not_wait_for_the_workers(two_training):
    main, workers = two_training
    workers[0].suspend()
    main.send_signal(signal.SIGINT)
    assert "Stopped" in next(line for line in main.stderr if "continues" in line)
    assert main.poll() is None
    main.send_signal(signal.SIGINT)
    main.wait(30)
    assert all(map(ended, workers))


def test_workers_train_while_the_caller_is_busy_and_give_the_same_bits(results, tmp_path, plan_of):
    plans = [plan_of("cyclegan", task="depth", steps=2), plan_of("flat-road")]
    alone, session = Session(tmp_path / "alone", "cpu"), Session(results, "cpu")
    with Placement(threads=1).sharing_cores():
        list(carry_out(alone, plans))
        list(carry_out(session, plans[1:]))
        with closing(carry_out(session, plans, Placement(("cpu",), 1))) as found:
            assert next(found).plan is plans[1]
            deadline = time.monotonic() + 120
            while pending(session, plans):
                assert time.monotonic() < deadline
                time.sleep(0.1)
            assert [result.failure for result in found] == [None]
    ours, theirs = ([stage.run().weights_sha256 for stage in one.store.stages()] for one in (alone, session))
    assert ours == theirs
