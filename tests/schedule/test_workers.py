import json
import signal
import subprocess
import sys
import time

import psutil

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
    assert not [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]


def test_the_worker_of_an_unguarded_script_saves_and_ends_when_that_is_killed(results, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT.format(results=str(results)))
    main = psutil.Popen([sys.executable, script], stderr=subprocess.DEVNULL)
    try:
        while not any(folder.history() for folder in Store(results).stages()):
            assert main.poll() is None
            time.sleep(0.1)
        (worker,) = [child for child in main.children() if "popen_loky" in " ".join(child.cmdline())]
    finally:
        main.send_signal(signal.SIGKILL)
        main.wait()
    for _ in range(600):
        if ended(worker):
            break
        time.sleep(0.1)
    (folder,) = [folder for folder in Store(results).stages() if not folder.done]
    assert ended(worker) and folder.status() == "stopped" and folder.checkpoint.exists()


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
