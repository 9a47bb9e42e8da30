import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image

from bench.engine import trainer
from bench.engine.device import Device
from bench.engine.evaluator import FramePredictor
from bench.engine.validation import Validator
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning import validation
from bench.planning.plan import Request, plan
from bench.schema.records import Validated
from bench.store import Store

CPU = Device.choose("cpu")
SMALL = {"steps": 5, "size": "32x32", "width": 2, "batch": 2}


def own_data(root, seed, splits=("train", "val", "test")):
    """Noise with depth and three classes: four frames in each split."""
    random = np.random.default_rng(seed)
    for name in (f"{split}/{letter}.png" for split in splits for letter in "abcd"):
        arrays = {
            "images": random.integers(256, size=(32, 32, 3), dtype=np.uint8),
            "labels": random.integers(3, size=(32, 32), dtype=np.uint8),
            "depth": random.integers(5 * 256, 60 * 256, size=(32, 32), dtype=np.uint16),
        }
        for folder, array in arrays.items():
            (root / folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(root / folder / name)
    (root / "classes.txt").write_text("road\nsky\ncar\n")
    return str(root)


@pytest.fixture
def data(tmp_path):
    return {"source": own_data(tmp_path / "source", 0), "target": own_data(tmp_path / "target", 1), "preset": "tiny"}


@pytest.fixture
def job_of(plan_of, data):
    return lambda task="depth", **settings: plan_of("source-only", task=task, **data, **SMALL | settings).jobs[0]


def trained(job, root):
    trainer.train(job, Store(root), CPU)
    return Store(root).folder(job.config)


def curve(folder, key="val_abs_rel"):
    return [(line["step"], line[key]) for line in folder.history() if key in line]


def predictions(job, root):
    return list(FramePredictor(job.config, Store(root), CPU)(job.val, job.config.validation.camera))


def abs_rel(job, root, field="depth"):
    truths = [frame.fields[field].read() for frame in job.val]
    errors = []
    for true, depth in zip(truths, predictions(job, root), strict=True):
        known = (true > 0) & (true < 80)
        errors.append(np.mean(abs(true - depth.clip(1e-3, 80))[known] / true[known]))
    return np.mean(errors)


def scripted(*values):
    """Validations after steps 2, 4 and 5 give these values."""

    def score(self, step):
        return Validated(metric="abs_rel", value=values[[2, 4, 5].index(step)], lower_is_better=True, step=step)

    return patch.object(Validator, "_score", score)


@pytest.mark.parametrize("ema", [0, 0.9])
def test_the_log_has_the_metric_of_the_stored_weights_and_training_is_unchanged(job_of, results, ema):
    job = job_of(validate_every=2, ema=ema)
    folder, plain = trained(job, results), trained(job_of(ema=ema), results)
    assert folder.id != plain.id and folder.run().weights_sha256 == plain.run().weights_sha256
    assert [step for step, _ in curve(folder)] == [2, 4, 5]
    value = curve(folder)[-1][1]
    assert value == pytest.approx(abs_rel(job, results), rel=1e-5)
    assert validation.result(folder) == Validated(metric="abs_rel", value=value, lower_is_better=True, step=5)
    assert dict(curve(folder, "lr"))[5] == pytest.approx(1e-4 * 60 * (1 - 4 / 5) / 0.5)
    assert validation.result(plain) is None and not curve(plain)
    assert not list(folder.path.glob("*.pt"))


def test_three_classes_are_validated_and_previewed(job_of, results):
    job = job_of("segmentation", validate_every=5)
    folder = trained(job, results)
    true, found = np.array([frame.fields["label"].read() for frame in job.val]), np.argmax(predictions(job, results), 1)
    ious = [((true == one) & (found == one)).sum() / ((true == one) | (found == one)).sum() for one in range(3)]
    assert curve(folder, "val_miou") == [(5, pytest.approx(100 * np.mean(ious)))]
    assert not validation.result(folder).lower_is_better
    assert np.asarray(Image.open(folder.path / "preview.png")).shape == (4 * 32, 2 * 32, 3)


def test_stereo_methods_are_validated_on_matches(plan_of, results):
    job = plan_of("monodepth", validate_every=1, **SMALL | {"steps": 1, "size": "48x160"}).jobs[0]
    assert job.config.validation.reads.fields.keys() == {"image", "matches"}
    assert validation.result(trained(job, results)).value == pytest.approx(abs_rel(job, results, "matches"), rel=1e-5)


def test_translators_are_validated_on_pairs_that_neither_domain_trains_on(plan_of, results):
    planned = plan_of("cyclegan", task="translation", validate_every=1, keep="best", blocks=1, **SMALL | {"steps": 1})
    (job,) = planned.jobs
    assert not {frame.scene for frame in job.val} & {one.scene for frames in job.frames.values() for one in frames}
    folder = trained(job, results)
    pairs = [Image.fromarray(frame.fields["pair"].read()).resize((32, 32), Image.BICUBIC) for frame in job.val]
    errors = np.mean((np.array(pairs, float) - predictions(job, results)) ** 2, axis=(1, 2, 3))
    assert validation.result(folder).value == pytest.approx(np.mean(10 * np.log10(255**2 / errors)), abs=1e-3)
    assert planned.entry.supervision == "unpaired; chosen on pairs"


def test_the_best_weights_are_stored(job_of, results):
    constant = {"hold": 1}  # so that a shorter stage takes the same steps
    with scripted(0.3, 0.2, 0.2):
        folder = trained(job_of(validate_every=2, keep="best", **constant), results)
    assert folder.run().weights_sha256 == trained(job_of(steps=4, **constant), results).run().weights_sha256
    assert (validation.result(folder).step, validation.result(folder).value) == (4, 0.2)


@pytest.mark.parametrize("keep", ["last", "best"])
@pytest.mark.parametrize("killed_at", [3, 4, 5])
def test_a_stage_that_is_killed_before_a_checkpoint_resumes_exactly(job_of, tmp_path, keep, killed_at):
    job = job_of(validate_every=2, keep=keep)

    def save(path, stepper, position, original=trainer.checkpoint.save):
        if position.step == killed_at:
            raise KeyboardInterrupt
        original(path, stepper, position)

    with scripted(0.1, 0.3, 0.2):
        unbroken = trained(job, tmp_path / "unbroken")
        with (
            patch.object(trainer.checkpoint, "save", save),
            patch.multiple(trainer, CHECKPOINT_SECONDS=0, CHECKPOINT_SPACING=0),
            pytest.raises(KeyboardInterrupt),
        ):
            trained(job, tmp_path / "resumed")
        resumed = trained(job, tmp_path / "resumed")
    assert resumed.run().weights_sha256 == unbroken.run().weights_sha256
    assert validation.result(resumed) == validation.result(unbroken)
    assert validation.result(resumed).step == {"last": 5, "best": 2}[keep]
    assert curve(resumed) == curve(unbroken)
    steps = [line["step"] for line in resumed.history()]
    assert steps == sorted(set(steps))


def test_the_event_hook_gets_the_figures(job_of, results):
    with patch("bench.registry.discovery.emit") as emit:
        folder = trained(job_of(validate_every=2), results)
    assert [call.args[2] for call in emit.call_args_list if call.args[0] == "log"] == folder.history()


def test_only_stages_that_predict_are_validated_and_none_trains_on_the_frames(plan_of, results):
    gasda = plan_of("gasda-dacl", validate_every=10, keep="best")
    jobs = {job.config.name: job for job in gasda.jobs}
    assert {name for name, job in jobs.items() if job.val} == {"depth-target", "depth-source", "joint"}
    assert (jobs["style"].config.recipe.validate_every, jobs["style"].config.recipe.keep) == (0, "last")
    drives = {frame.group for frame in jobs["joint"].val}
    assert not drives & {frame.group for job in jobs.values() for frame in job.frames.get("target", [])}
    other = plan(
        Store(results),
        Session(results).domains_of(gasda.entry),
        Request("monodepth", "tiny", seed=3, settings={"validate_every": 7}),
    )
    assert other.jobs[0].config.validation == jobs["joint"].config.validation


def test_the_id_follows_what_is_validated_on(job_of, data):
    before, plain = job_of(validate_every=2).config.id, job_of().config.id
    assert job_of(validate_every=2, validate_on="source").config.id == before
    assert job_of(validate_every=2, validate_on="target").config.id != before
    shutil.copy(f"{data['source']}/depth/val/a.png", f"{data['source']}/depth/val/b.png")
    assert job_of(validate_every=2).config.id != before and job_of().config.id == plain


@pytest.mark.parametrize(
    ("settings", "supervision"),
    [
        ({"keep": "best"}, "source labels"),
        ({"validate_on": "target"}, "source labels"),
        ({"keep": "best", "validate_on": "target"}, "source labels; chosen on target labels"),
    ],
)
def test_the_row_says_what_chose_the_weights(plan_of, data, settings, supervision):
    entry = plan_of("source-only", task="depth", validate_every=2, **data, **settings).entry
    assert (entry.supervision, entry.settings) == (supervision, {"validate_every": 2, **settings})


def test_a_copy_of_a_validation_picture_is_not_trained_on(job_of, data):
    shutil.copy(f"{data['source']}/images/val/a.png", f"{data['source']}/images/train/b.png")
    assert [Path(frame.name).stem for frame in job_of(validate_every=2).frames["source"]] == ["a", "c", "d"]
    assert len(job_of().frames["source"]) == 4


def test_a_test_picture_is_refused_for_validation(job_of, data):
    shutil.copy(f"{data['target']}/images/test/a.png", f"{data['source']}/images/val/b.png")
    with pytest.raises(BenchError, match=r"also validation pictures: images/val/b\.png"):
        job_of(validate_every=2)


@pytest.mark.parametrize(
    ("method", "task", "settings", "message"),
    [
        ("source-only", "depth", {"keep": "best"}, "keep=best needs validation"),
        ("cyclegan", "depth", {"keep": "best"}, "keep=best needs validation"),
        ("source-only", "depth", {"validate_on": "target"}, "validate_on=target needs validation"),
        ("cyclegan", "depth", {"style.validate_every": 2}, "'style' of cyclegan does not predict.*Give it to task"),
        ("source-only", "segmentation", {"validate_every": 2, "validate_on": "matches"}, "has no meaning"),
        ("source-only", "depth", {"validate_every": 2, "validate_on": "matches"}, "has no 'right'"),
        ("cyclegan", "translation", {"validate_every": 2}, "validated on aligned pairs"),
    ],
)
def test_refusals(plan_of, data, method, task, settings, message):
    with pytest.raises(BenchError, match=message):
        plan_of(method, task=task, **data, **settings)


def test_two_ranks_validate_the_weights_that_they_store(job_of, data, results):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    settings = SMALL | {"steps": 3, "validate_every": 1, "keep": "best"}
    options = [*(f"--{key}={value}" for key, value in data.items()), *(f"--set={k}={v}" for k, v in settings.items())]
    command = ["-m", "bench", "--results", results, "train", "source-only", "--task=depth", "--device=cpu", *options]
    ended = subprocess.run(
        [sys.executable, "-m", *launch, *command],
        env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert ended.returncode == 0, ended.stderr[-3000:]
    job = job_of(**settings)
    folder = Store(results).folder(job.config)
    assert folder.run().world_size == 2 and [step for step, _ in curve(folder)] == [1, 2, 3]
    assert validation.result(folder).value == min(value for _, value in curve(folder))
    assert validation.result(folder).value == pytest.approx(abs_rel(job, results), rel=1e-5)


@pytest.mark.parametrize(
    ("method", "task", "settings"),
    [
        ("dabgan", "translation", {"blocks": 1}),
        ("pix2pix", "translation", {}),
        ("self-train", "depth", {"backbone": "test_vit", "pretrained": False, "width": 32, "size": "48x160"}),
    ],
)
def test_methods_that_read_more_than_pictures(plan_of, results, method, task, settings):
    (job,) = plan_of(method, task=task, validate_every=1, keep="best", **SMALL | {"steps": 2} | settings).jobs
    kept = validation.result(folder := trained(job, results))
    values = [value for _, value in curve(folder, f"val_{kept.metric}")]
    assert len(values) == 2 and kept.value == (min if task == "depth" else max)(values)
