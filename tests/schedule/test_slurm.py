"""Against stand-ins for Slurm's commands. tests/drills/slurm.sh uses the real ones."""

import json
import os
import pickle
import re
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import submitit

from bench.data import demo
from bench.errors import BenchError
from bench.schedule.slurm import KEYS, parameters
from bench.store import Store

COMMANDS = {
    "sbatch": """job=$(($(ls | grep -c '^job-') + 1)); cp "$1" job-$job
        echo "$job $(sed -n 's/^#SBATCH --job-name=//p' "$1")" >> queue; echo "Submitted batch job $job" """,
    "squeue": "cat queue",
    "scancel": 'grep -v "^$1 " queue > rest; mv rest queue',
    "srun": "exit 1",
}
COMPARE = "compare", "cyclegan", "--task", "depth", "--set", "steps=2", "--device", "cpu", "--slurm"


@pytest.fixture
def cluster(tmp_path, results, monkeypatch):
    (folder := tmp_path / "cluster").mkdir()
    (folder / "queue").touch()
    for name, code in COMMANDS.items():
        (folder / name).write_text(f"#!/bin/sh\ncd '{folder}'\n{code}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def queued():
        return [line.split()[0] for line in (folder / "queue").read_text().splitlines()]

    def flags(job):
        return dict(re.findall(r"#SBATCH --([\w-]+)=?(.*)", (folder / f"job-{job}").read_text()))

    def run(job):
        monkeypatch.setenv("SLURM_JOB_ID", job)
        pickle.loads(next(results.glob(f"slurm/*/{job}_submitted.pkl")).read_bytes()).function()

    def end(job):
        assert os.system(f"scancel {job}") == 0

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)}
    yield SimpleNamespace(queued=queued, flags=flags, run=run, end=end)
    for number, handler in handlers.items():
        signal.signal(number, handler)


def states(bench):
    return {run["stage"]: (run["status"], run["error"]) for run in json.loads(bench("runs", "--json").stdout)}


def test_a_comparison_ends_through_a_requeue_and_nothing_is_submitted_twice(bench, cluster, results, monkeypatch):
    for _ in range(2):
        bench(*COMPARE, "--slurm-set", "slurm_partition=long", "--slurm-set", "timeout_min=30")
    *stages, last = cluster.queued()
    style, task = (next(f.job() for f in Store(results).stages() if f.config().name == n) for n in ("style", "task"))
    assert len(stages) == len(Store(results).stages()) and set(states(bench).values()) == {("queued", None)}
    assert cluster.flags(task)["dependency"] == f"afterok:{style}"
    assert cluster.flags(last)["dependency"] == ":".join(["afterany", *stages])
    assert {"partition": "long", "time": "30", "requeue": ""}.items() <= cluster.flags(style).items()

    saved = []
    signal.signal(signal.SIGUSR2, lambda *_: saved.extend(results.glob("stages/style-*/checkpoint.pt")))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("bench.engine.monitor.Monitor.add", lambda *_: signal.raise_signal(signal.SIGUSR2))
        cluster.run(style)
    assert saved and states(bench)["style"] == ("queued", None)

    for job in cluster.queued():
        cluster.run(job)
        cluster.end(job)
    assert set(states(bench).values()) == {("done", None)}
    assert any("measured" in path.read_text() for path in results.glob("tables/kitti-depth*.csv"))
    assert "Abs Rel" in bench(*COMPARE).stdout and not cluster.queued()


def test_a_job_that_slurm_ends_is_explained_and_submitted_again(bench, cluster, results):
    bench(*COMPARE)
    style, task = (next(f for f in Store(results).stages() if f.config().name == n) for n in ("style", "task"))
    before = cluster.queued()
    Path(results, "slurm", style.id, f"{style.job()}_0_log.err").write_text("srun: error: task 0: Out Of Memory\n")
    cluster.end(style.job())
    cluster.end(task.job())
    found = states(bench)
    assert found["style"][0] == "failed" and "Out Of Memory" in found["style"][1]
    assert found["task"][0] == "stopped" and style.id in found["task"][1]
    assert "Submitted 2 stages" in bench(*COMPARE).stderr
    assert len(cluster.queued()) == len(before) and before[-1] not in cluster.queued()


def test_parameters(cluster):
    assert parameters({}, None)["gpus_per_node"] == 1
    assert "gpus_per_node" not in parameters({"gres": "gpu:a100:1"}, None) | parameters({}, "cpu")
    assert parameters({"mem_gb": "8"}, None)["mem"] == "8G" and "mem" not in parameters({"mem-per-cpu": "2G"}, None)
    for given, message in ({"partiton": "a"}, "mean 'partition'"), ({"time": "1:00:00"}, "minutes"):
        with pytest.raises(BenchError, match=message):
            parameters(given, None)


def test_the_keys_are_submitits(cluster, tmp_path):
    executor = submitit.SlurmExecutor(tmp_path / "logs")
    with pytest.raises(ValueError, match="Valid parameters") as refusal:
        executor.update_parameters(no_such_key=1)
    fixed = {"job_name", "dependency", "nodes", "ntasks_per_node", "num_gpus", "stderr_to_stdout", "use_srun"}
    assert set(re.findall(r"- (\w+) \(default", str(refusal.value))) == KEYS - {"max_num_timeout"} | fixed
    assert parameters({"teardown": "rm -r scratch"}, None)["teardown"] == ["rm -r scratch"]


def test_faults_and_missing_weights_are_found_before_anything_is_queued(bench, cluster, tmp_path):
    on_gpus = [word for word in COMPARE if word not in ("--device", "cpu")]
    assert "odd" in bench(*on_gpus, "--set", "task.width=3", fails=True).stderr
    assert "resnet18" in bench(*on_gpus, "--set", "backbone=resnet18", fails=True).stderr

    source = shutil.copytree(demo.ensure("vkitti", (48, 160), 16, 8), tmp_path / "vkitti")
    for file in source.glob("*depth*/**/*.png"):
        file.write_bytes(file.read_bytes()[:60])
    assert str(source) in bench(*on_gpus, "--source", source, fails=True).stderr
    assert not cluster.queued()

    submitted = bench("compare", "identity", "--slurm").stderr
    assert "Some scores will be missing" in submitted and "BENCH_INCEPTION_WEIGHTS" in submitted
