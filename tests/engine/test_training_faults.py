"""What can go wrong while a stage trains."""

import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from bench import store
from bench.engine import checkpoint, trainer
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.rehearsal import noise_feed
from bench.engine.stepper import Stepper
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning.selection import Selection, named_rows, plans
from bench.schedule.local import carry_out
from bench.store import Store

CPU = Device(torch.device("cpu"))
KILLED_WHILE_SAVING = """
import os, signal, torch
from bench.cli import main
from bench.engine import trainer

def save(state, path, original=torch.save):
    original(state, path)
    if state["position"]["step"] > 1:
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)

torch.save, trainer.CHECKPOINT_SECONDS, trainer.CHECKPOINT_SPACING = save, 0, 0
main()
"""


def sending(number):
    return lambda _: signal.raise_signal(number)


def only_stage(results):
    (stage,) = Store(results).stages()
    return stage


def saved_step(results):
    return torch.load(only_stage(results).checkpoint, weights_only=True)["position"]["step"]


def plan_of(session, method, **settings):
    selection = Selection(task="depth", settings={"steps": 2, "width": 4} | settings)
    return plans(session, named_rows(session.registry, [method], selection), selection)[0]


@pytest.fixture
def resumes(bench, command, results, unbroken):
    def check(step):
        assert f"from step {step} of 6" in bench(*command).stderr
        stage = only_stage(results)
        assert stage.run().weights_sha256 == unbroken.run().weights_sha256
        steps = [line["step"] for line in stage.history()]
        assert steps == sorted(set(steps)) and steps[-1] == 6
        assert not stage.checkpoint.exists() and not list(stage.path.glob(".partial-*")) and not stage.error()

    return check


@pytest.mark.parametrize(("number", "step"), [(signal.SIGTERM, 1), (signal.SIGINT, 4)])
def test_a_signal_saves_and_the_same_command_continues(bench, command, before_step, resumes, number, step):
    with before_step(step, sending(number)):
        assert bench(*command, fails=True).exit_code == 128 + number
    resumes(step + 1)
    assert "Everything is trained already" in bench(*command).stderr


@pytest.mark.parametrize(("numbers", "step"), [([signal.SIGTERM], 4), ([signal.SIGINT], 4), ([signal.SIGINT] * 2, 2)])
def test_signals_while_saving(bench, command, before_step, resumes, monkeypatch, numbers, step):
    """One lets the save end and stops after the next step. A second breaks the save off."""

    def save(state, path, original=torch.save):
        original(state, path)
        for number in numbers if state["position"]["step"] == 3 else ():
            signal.raise_signal(number)

    with before_step(None, None), monkeypatch.context() as patch:
        patch.setattr(torch, "save", save)
        bench(*command, fails=True)
    resumes(step)


def test_sigkill_while_saving_leaves_a_checkpoint_and_no_lock(command, results, resumes):
    environment = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    program = [sys.executable, "-c", KILLED_WHILE_SAVING, "--results", results, *command]
    assert subprocess.run(program, env=environment, capture_output=True).returncode == -signal.SIGKILL
    assert only_stage(results).status() == "stopped" and list(only_stage(results).path.glob(".partial-*"))
    resumes(1)


def test_a_full_disk_while_saving(bench, command, before_step, resumes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        with before_step(2, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))):
            message = bench(*command, fails=True).stderr
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "checkpoint.pt" in message and "make room" in message
    resumes(2)


def test_a_nan_loss_is_named_and_the_checkpoint_kept(bench, command, results, before_step, resumes):
    with before_step(2, lambda stepper: next(stepper.objective.target_critic.parameters()).data.fill_(torch.nan)):
        message = bench(*command, fails=True).stderr
    assert "step 3: the loss adversarial" in message and "is not finite" in message
    assert only_stage(results).status() == "failed"
    resumes(2)


def test_a_weight_that_is_not_finite_never_replaces_a_checkpoint(bench, command, results, before_step):
    with before_step(1, lambda stepper: stepper.objective.source_pool.images.fill_(torch.inf)):
        assert "the weight source_pool.images" in bench(*command, fails=True).stderr
    assert saved_step(results) == 1


def test_black_frames_train_to_finite_weights(bench, command, photos, results):
    for number, path in enumerate(sorted(photos.glob("*/*.png"))):
        Image.new("RGB", (32 + number, 32)).save(path)  # in unlike sizes, or they would be refused as copies
    bench(*command)
    assert all(value.isfinite().all() for value in load_file(only_stage(results).weights).values())


@pytest.mark.parametrize("method", ["gasda-dacl", "t2net", "grl", "monodepth"])
def test_black_frames_without_any_depth_give_finite_steps(results, method):
    for job in plan_of(Session(results), method, batch=2).jobs:
        feed, stepper = noise_feed(job.config, CPU), Stepper(build(job.config), job.config.recipe, CPU)
        for name, array in (item for arrays in feed.arrays.values() for item in arrays.items()):
            array[:] = array if name == "stereo" else 0
        values = stepper(feed.batch(0), 0) | stepper.tensors()
        assert [name for name, value in values.items() if not value.isfinite().all()] == [], job.config.name


def test_out_of_memory_names_the_setting_and_lowers_nothing(bench, command, results, before_step):
    command[command.index("--set=steps=6")] = "--set=steps=20"  # long enough to be rehearsed
    with before_step(0, lambda _: torch.empty(2**60, dtype=torch.uint8)):
        message = bench(*command, "--set=batch=4", fails=True).stderr
    assert "ran out of memory" in message and "--set cyclegan.micro_batch=2" in message
    assert Store(results).stages() == []


@pytest.mark.parametrize(("setting", "named"), [("cylce=1", "'cycle'"), ("cycle=high", "cycle=high")])
def test_a_wrong_setting_is_refused_before_any_stage(bench, command, results, setting, named):
    assert named in bench(*command, "--set", setting, fails=True).stderr
    assert Store(results).stages() == []


@pytest.mark.parametrize("workers", [1, 3])
def test_the_seed_alone_decides_the_weights(bench, command, results, unbroken, monkeypatch, tmp_path, workers):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "cpu_count", lambda: workers)
    torch.manual_seed(workers)
    bench(*command)
    bench(*command, "--seed=1")
    weights = {stage.config().seed: stage.run().weights_sha256 for stage in Store(results).stages()}
    assert weights[0] == unbroken.run().weights_sha256 != weights[1]


def test_resume_between_stages(tmp_path):
    whole, broken = Session(tmp_path / "whole", "cpu"), Session(tmp_path / "broken", "cpu")
    plan = plan_of(whole, "dacl", batch=2)
    plan.tests.clear()
    list(carry_out(whole, [plan]))
    for job in plan.jobs[:2]:
        trainer.train(job, broken.store, broken.device)
    first = [stage.run() for stage in broken.store.stages()]
    list(carry_out(Session(broken.results, "cpu"), [plan]))
    found, expected = ([stage.run() for stage in session.store.stages()] for session in (broken, whole))
    assert [run.weights_sha256 for run in found] == [run.weights_sha256 for run in expected]
    assert len(found) == 3 and all(run in found for run in first)


def test_of_two_that_need_a_stage_one_trains_and_the_other_waits(results, before_step, monkeypatch):
    session, waiting, starts, second = Session(results, "cpu"), Event(), [], []
    (job,) = plan_of(session, "source-only").jobs
    monkeypatch.setattr(store, "notice", lambda text: "Waiting" in text and waiting.set())

    def start_another(_):
        starts.append(1)
        if not second:
            second.append(pool.submit(trainer.train, job, session.store, session.device))
            assert waiting.wait(60) and not second[0].done()

    with ThreadPoolExecutor(1) as pool, before_step(0, start_another):
        trainer.train(job, session.store, session.device)
        second[0].result()
    assert len(starts) == 1 and only_stage(results).done


def test_a_corrupt_checkpoint_is_named_and_never_restarted_over(bench, command, results, before_step, resumes):
    with before_step(1, sending(signal.SIGTERM)):
        bench(*command, fails=True)
    path = only_stage(results).checkpoint
    good = path.read_bytes()
    for damaged in b"", good[: len(good) // 2], good[:5000] + bytes(20_000) + good[25_000:]:
        path.write_bytes(damaged)
        assert f"{path} is damaged" in bench(*command, fails=True).stderr
        assert path.read_bytes() == damaged
    path.write_bytes(good)
    resumes(2)


def test_no_changed_byte_of_a_checkpoint_changes_what_is_restored(unbroken, tmp_path):
    config, path = unbroken.config(), tmp_path / "checkpoint.pt"
    trained, feed = Stepper(build(config), config.recipe, CPU), noise_feed(config, CPU)
    trained(feed.batch(0), 0)
    checkpoint.save(path, trained, checkpoint.Position(step=1, seconds=2.5))
    good, expected = path.read_bytes(), trained.state()
    assert all(optimiser["state"] for optimiser in expected["optimisers"])

    def check_restored():
        fresh = Stepper(build(config), config.recipe, CPU)
        assert checkpoint.restore(path, fresh) == checkpoint.Position(step=1, seconds=2.5)
        found = fresh.state()
        torch.testing.assert_close(found["tensors"], expected["tensors"], rtol=0, atol=0)
        for ours, saved in zip(found["optimisers"], expected["optimisers"], strict=True):
            torch.testing.assert_close(ours["state"], saved["state"], rtol=0, atol=0)
            assert ours["param_groups"] == saved["param_groups"]

    check_restored()
    refused = 0
    for place in np.random.default_rng(0).integers(len(good), size=150):
        path.write_bytes(good[:place] + bytes([good[place] ^ 0xFF]) + good[place + 1 :])
        try:
            check_restored()
        except BenchError:
            refused += 1
    assert refused > 75


def test_changed_data_never_gets_the_old_runs_scores(bench, command, photos, results):
    def invert(path):
        with Image.open(path) as image:
            image.point(lambda value: 255 - value).save(path)

    def newest():
        bench(*command)
        entry = Store(results).entries()[-1]
        (score,) = Store(results).scores(entry)
        return entry.stages, score

    stages, score = newest()
    rows = (Store(results).score_folder(score.stage, score.id) / "per_image.csv").read_text()
    clear = sorted(photos.glob("clear/*.png"))
    invert(next(path for path in clear if path.name in rows))
    same, rescored = newest()
    assert same == stages and rescored.id != score.id and rescored.metrics != score.metrics
    invert(next(path for path in clear if path.name not in rows))
    other, retrained = newest()
    assert other != stages and retrained.id not in (score.id, rescored.id)
