"""Two CPU ranks under torchrun on loopback. ranks_program.py is what they run."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from bench import registry
from bench.engine import distributed
from bench.store import Store


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    root = tmp_path_factory.mktemp("ranks")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", f"--log-dir={root / 'logs'}"]
    program = Path(__file__).with_name("ranks_program.py")
    ended = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *options, "--redirects=3", program, root],
        env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        capture_output=True,
        timeout=900,
    )
    printed = ["".join(log.read_text() for log in root.glob(f"logs/**/{rank}/std*.log")) for rank in (0, 1)]
    assert (root / "rank1.pt").exists(), printed[0][-3000:] + printed[1][-3000:] + ended.stderr.decode()[-1000:]
    seen = [torch.load(root / f"rank{rank}.pt", weights_only=True) for rank in (0, 1)]
    return SimpleNamespace(root=root, store=Store(root / "all"), seen=seen, printed=printed, code=ended.returncode)


def test_every_method_keeps_identical_weights(launch):
    assert {entry.method for entry in launch.store.entries()} == registry.load().methods.keys()
    trained = [stage for stage in launch.store.stages() if stage.run().steps]
    assert launch.seen[0]["states"].keys() == {stage.id for stage in trained}
    assert launch.seen[0]["states"] == launch.seen[1]["states"]
    assert {stage.run().world_size for stage in trained} == {2}


def test_gradients_are_one_ranks(launch):
    """Relative errors. Batch norm and masked means see a rank's slice, exactly as they see a micro-batch."""
    whole, pieces = ({key: e for key, e in seen["gradients"].items() if e is not None} for seen in launch.seen)
    assert {kind for kind, _ in pieces} >= {"Supervised", "GRL", "Contrast", "OneWay", "Joint", "T2Net", "Monodepth"}
    assert max(pieces.values()) < 1e-5
    assert whole["CycleGAN", None] < 1e-4 and whole["DABGAN", None] < 1e-4


def test_the_queue_gathers_the_keys_of_both_ranks(launch):
    first, second = (seen["queues"] for seen in launch.seen)
    assert first
    for stage, (keys, queued, frames) in first.items():
        assert torch.equal(keys, second[stage][0])
        assert queued[queued >= 0].tolist() == frames.tolist()


def test_only_rank_zero_scores_and_prints(launch):
    scored = launch.seen[0]["scored"]
    assert len(scored) == len(set(scored)) == sum(bool(entry.benchmark) for entry in launch.store.entries())
    assert all(len(images) == len(set(images)) for _, images in scored)
    assert launch.seen[1]["scored"] == []
    assert "Trained" in launch.printed[0] and "Trained" not in launch.printed[1] and "demo" not in launch.printed[1]


def test_one_process_scores_the_same_weights_identically(launch, bench, results):
    shutil.copytree(launch.root / "all" / "stages", results / "stages")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        again = bench("train", "source-only", "--set=steps=2", "--set=batch=2", "--set=width=4", "--device=cpu")
    finally:
        torch.set_num_threads(threads)
    assert "trained already" in again.stderr
    for entry in (store := Store(results)).entries():
        alone, together = ({score.id: score.metrics for score in own.scores(entry)} for own in (store, launch.store))
        assert alone and alone == together


def test_a_signal_to_one_rank_stops_both_and_the_resume_is_exact(launch):
    assert [seen["stopped"] for seen in launch.seen] == [[143], [143]]
    assert "from step 2 of 7" in launch.printed[0]
    unbroken, resumed = (Store(launch.root / name).stages()[0].run() for name in ("unbroken", "resumed"))
    assert resumed.weights_sha256 == unbroken.weights_sha256


def test_an_error_on_one_rank_ends_all(launch):
    assert launch.code != 0
    assert "Rank 1: a planted fault" in launch.printed[1]
    assert Store(launch.root / "failed").stages()[0].status() in ("failed", "stopped")


def test_a_batch_that_cannot_be_split_is_refused_before_any_stage_trains(bench, results, monkeypatch):
    monkeypatch.setattr(distributed, "current", lambda: distributed.Ranks(0, 2))
    refusal = bench("train", "gasda", "--set=steps=2", "--set=style.batch=2", "--set=joint.batch=3", fails=True)
    assert "'joint' has a batch of 3" in refusal.stderr and "--set batch=4" in refusal.stderr
    assert Store(results).stages() == []


def test_other_commands_refuse_torchrun(bench, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "none")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "without torchrun" in bench("compare", fails=True).stderr
