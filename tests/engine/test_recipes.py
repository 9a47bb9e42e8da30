"""The recipe's optimisers, schedules, clipping and average, against a loop of torch's own parts."""

import inspect
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch import nn, optim
from torch.optim import lr_scheduler, swa_utils

from bench import registry
from bench.api import Adam, Phase, Step, backbone_parameters
from bench.conformance.stages import Subject, small
from bench.conformance.suite import CHECKS, fault_of
from bench.engine import trainer
from bench.engine.build import build
from bench.engine.rehearsal import noise_feed
from bench.engine.stepper import Stepper
from bench.errors import BenchError
from bench.registry import plugin_code
from bench.registry.extending import RESERVED
from bench.store import Store
from bench_plugins.adaptation.supervised import Supervised

from .recipe_toy import (
    BETAS,
    CPU,
    EVERYTHING,
    LR,
    OWN_DECAY,
    RECIPES,
    STEPS,
    Toy,
    batch_of,
    ending,
    run,
    stepper_of,
    unbroken_and_resumed,
    weights,
)  # fmt: skip

close = partial(torch.testing.assert_close, rtol=1e-4, atol=1e-6)
same = partial(torch.testing.assert_close, rtol=0, atol=0)
torch_adam = partial(optim.Adam, betas=BETAS, weight_decay=OWN_DECAY)
torch_sgd = partial(optim.SGD, momentum=0.9, weight_decay=OWN_DECAY)


def warm_up(optimiser):
    return lr_scheduler.LinearLR(optimiser, start_factor=1e-12, total_iters=3)


def by_torch(kind=torch_adam, schedules=(), clip=None, backbone_lr=LR, norm=True):
    """The toy after each step of a plain loop, with the rate that the step took."""
    toy = Toy(norm)
    groups = [{"params": toy.head.parameters()}, {"params": toy.backbone.parameters(), "lr": backbone_lr}]
    optimiser = kind(groups, lr=LR)
    schedulers = [schedule(optimiser) for schedule in schedules]
    for step in range(STEPS):
        optimiser.zero_grad()
        toy.losses(batch_of(step)).losses["fit"].backward()
        if clip:
            assert nn.utils.clip_grad_norm_(toy.parameters(), clip) > clip
        optimiser.step()
        yield toy, optimiser.param_groups[0]["lr"]
        for scheduler in schedulers:
            scheduler.step()


def assert_follows(reference, norm=True, **settings):
    stepper = stepper_of(Toy(norm), **settings)
    for step, (toy, rate) in enumerate(reference):
        stepper(batch_of(step), step)
        assert stepper.rate(step) == pytest.approx(rate, abs=1e-12)
        close(weights(stepper.objective), weights(toy))


@pytest.mark.parametrize(
    ("settings", "kind"),
    [
        ({}, torch_adam),
        ({"weight_decay": 0}, partial(torch_adam, weight_decay=0)),
        ({"weight_decay": 0.3}, partial(torch_adam, weight_decay=0.3)),
        ({"optimiser": "adamw"}, partial(optim.AdamW, betas=BETAS, weight_decay=OWN_DECAY)),
        ({"optimiser": "adamw", "weight_decay": 0.3}, partial(optim.AdamW, betas=BETAS, weight_decay=0.3)),
        ({"optimiser": "sgd"}, torch_sgd),
        ({"optimiser": "sgd", "sgd_momentum": 0, "weight_decay": 0.3}, partial(optim.SGD, weight_decay=0.3)),
    ],
)
def test_each_optimiser_is_torchs(settings, kind):
    assert_follows(by_torch(kind), **settings)


LINEAR = partial(lr_scheduler.LinearLR, start_factor=1, end_factor=0, total_iters=STEPS)
POLY = partial(lr_scheduler.PolynomialLR, total_iters=STEPS, power=0.9)
COSINE = partial(lr_scheduler.CosineAnnealingLR, T_max=STEPS)
HALVING = partial(lr_scheduler.MultiStepLR, milestones=[6], gamma=0.5)


@pytest.mark.parametrize(
    ("settings", "schedules"),
    [
        ({"schedule": "linear"}, [LINEAR]),
        ({"schedule": "poly"}, [POLY]),
        ({"schedule": "poly", "poly_power": 2}, [partial(POLY, power=2)]),
        ({"schedule": "cosine"}, [COSINE]),
        ({"warm_up": 0.25}, [warm_up]),
        ({"warm_up": 0.25, "schedule": "poly"}, [warm_up, POLY]),
        ({"warm_up": 0.25, "schedule": "cosine"}, [warm_up, COSINE]),
        ({"warm_up": 0.25, "halve_at": [0.5]}, [warm_up, HALVING]),
        ({"schedule": "poly", "hold": 0.5, "halve_at": [0.5]}, [POLY]),
    ],
)
def test_each_schedule_is_torchs(settings, schedules):
    assert_follows(by_torch(schedules=schedules), **settings)


@pytest.mark.parametrize("micro_batch", [None, 3])
def test_the_gradient_of_the_whole_batch_is_clipped(micro_batch):
    settings = {"optimiser": "sgd", "clip": 0.1, "micro_batch": micro_batch}
    assert_follows(by_torch(torch_sgd, clip=0.1, norm=False), norm=False, **settings)


@pytest.mark.parametrize("scale", [0, 0.1])
def test_the_backbone_has_its_own_rate(scale):
    reference = by_torch(partial(optim.AdamW, betas=BETAS, weight_decay=0.3), [POLY], backbone_lr=scale * LR)
    assert_follows(reference, optimiser="adamw", weight_decay=0.3, schedule="poly", backbone_lr_scale=scale)


def test_sgd_takes_a_parameter_whose_first_gradient_comes_late():
    class Late(Toy):
        def losses(self, batch):
            return super().losses(batch) if batch.progress else Step({"fit": self.head.bias.sum()})

    assert not torch.equal(run(stepper_of(Late(), optimiser="sgd")).objective.head.weight, Toy().head.weight)


@pytest.mark.parametrize("settings", [{}, {"optimiser": "sgd"}])
def test_an_optimiser_may_hold_the_backbone_alone(settings):
    class Apart(Toy):
        def phases(self):
            parts = self.backbone, self.head
            return [Phase([self.losses], [Adam(part, lr=LR, betas=BETAS, weight_decay=OWN_DECAY) for part in parts])]

    close(*(ending(run(stepper_of(kind(), backbone_lr_scale=0.1, **settings))) for kind in (Apart, Toy)))


def test_a_backbone_rate_without_a_trained_backbone_is_refused():
    toy = Toy()
    toy.backbone.requires_grad_(False)
    with pytest.raises(BenchError, match=r"backbone_lr_scale=0\.1 would do nothing for Toy.*as_backbone"):
        stepper_of(toy, backbone_lr_scale=0.1)


def test_the_average_is_a_mean_at_first_and_then_exponential():
    stepper = stepper_of(Toy(), ema=0.75)
    average = swa_utils.AveragedModel(Toy(), use_buffers=True, avg_fn=swa_utils.get_swa_avg_fn())
    for step, (toy, _) in enumerate(by_torch()):
        if step == 4:
            average.avg_fn = swa_utils.get_ema_avg_fn(0.75)
        average.update_parameters(toy)
        stepper(batch_of(step), step)
        counter = {"backbone.1.num_batches_tracked": torch.tensor(step + 1)}
        close(ending(stepper)["scored"], weights(average.module) | counter)


def test_the_average_changes_neither_training_nor_what_is_frozen():
    stepper = stepper_of(Toy(), ema=0.9)
    for step in range(STEPS):
        with pytest.raises(KeyError), stepper.scored():
            raise KeyError
        stepper(batch_of(step), step)
    same(weights(stepper.objective), weights(run(stepper_of(Toy())).objective))
    with stepper.scored():
        same(weights(stepper.objective.stem), weights(Toy().stem))


@pytest.mark.parametrize("settings", [*({key: value} for key, value in EVERYTHING.items()), *RECIPES.values()])
def test_resume_is_exact(tmp_path, settings):
    same(*unbroken_and_resumed(tmp_path / "checkpoint.pt", **settings))


def test_two_ranks_resume_exactly_and_train_as_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *options, Path(__file__).with_name("recipe_toy.py"), tmp_path],
        env=os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
        check=True,
        timeout=300,
    )
    first, second = (torch.load(tmp_path / f"rank{rank}.pt", weights_only=True) for rank in (0, 1))
    for name in RECIPES:
        same(*first[name])
        same(*second[name])
        one, other = first[name][1]["scored"], second[name][1]["scored"]
        same(one["head.weight"], other["head.weight"])
        assert not torch.equal(one["backbone.1.running_mean"], other["backbone.1.running_mean"])
    close(first["without norm"], ending(run(stepper_of(Toy(norm=False), **RECIPES["sgd"]))))


def test_the_average_is_previewed_and_stored_also_after_a_stop(bench, command, before_step, results, monkeypatch):
    """With this decay the average is the plain mean of the six steps."""
    command += ["--set=ema=0.99", "--set=optimiser=adamw", "--set=weight_decay=0.1", "--set=schedule=poly"]
    steps, previewed = [], []

    def call(self, batch, number, original=Stepper.__call__):
        losses = original(self, batch, number)
        steps.append(weights(self.objective))
        return losses

    monkeypatch.setattr(trainer, "preview", lambda objective, *_: previewed.append(weights(objective)))
    with monkeypatch.context() as patched:
        patched.setattr(Stepper, "__call__", call)
        bench(*command)
    (stage,) = Store(results).stages()
    stored = load_file(stage.weights)
    close(stored, {name: torch.stack([step[name] for step in steps]).mean(0) for name in stored})
    same(previewed[-1], stored)

    results.rename(results.with_name("unbroken"))
    with before_step(2, lambda _: os.kill(os.getpid(), signal.SIGTERM)):
        bench(*command, fails=True)
    assert "from step 3 of 6" in bench(*command).stderr
    same(load_file(stage.weights), stored)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sgd_momentum": "0.5"}, "sgd_momentum=0.5 would do nothing in the stage 'task'.*optimiser=sgd"),
        ({"poly_power": 1, "schedule": "cosine"}, "poly_power=1 .*schedule=poly"),
        ({"task.hold": 0.3, "schedule": "poly"}, "task.hold=0.3 .*schedule=none"),
        ({"halve_at": [0.5], "schedule": "poly"}, r"halve_at=\[0.5\] .*schedule=none"),
        ({"warm_up": "1500"}, "warm_up=1500 .*share of training"),
        ({"ema": "1"}, "ema=1 .*less than 1"),
    ],
)
def test_a_setting_that_cannot_act_is_refused(plan_of, given, message):
    with pytest.raises(BenchError, match=message):
        plan_of("source-only", **given)


def test_none_takes_a_setting_back(plan_of):
    assert plan_of("source-only", clip="none", schedule="none").entry.id == plan_of("source-only").entry.id


def test_the_manuals_daformer_recipe(plan_of):
    manual = (Path(__file__).parents[2] / "docs" / "training.md").read_text()
    command = next(block for block in manual.split("```") if "--set backbone_lr_scale" in block)
    given = dict(word.split("=") for word in command.split() if "=" in word)
    config = plan_of("source-only", **given | {"backbone": "test_resnet", "pretrained": False}).jobs[0].config
    stepper = Stepper(build(config), config.recipe, CPU)
    rates = [stepper.rate(step) for step in (0, 750, 1500, 20000, 40000)]
    assert rates == pytest.approx([0, 3e-4 * (1 - 750 / 40000), 6e-4 * (1 - 1500 / 40000), 3e-4, 0])
    (optimiser,) = stepper.optimisers.values()
    head, backbone = optimiser.param_groups
    assert type(optimiser) is optim.AdamW and head["weight_decay"] == backbone["weight_decay"] == 0.01
    assert set(backbone["params"]) == set(stepper.objective.net.encoder.backbone.parameters())
    stepper(noise_feed(config, CPU).batch(0), 20000)
    assert [head["lr"], backbone["lr"]] == pytest.approx([6e-4 / 2, 6e-5 / 2])


def test_the_backbone_stays_marked_in_later_stages(plan_of):
    joint = build(plan_of("gasda-dacl", width=2, blocks=1).jobs[-1].config)
    encoders = nn.ModuleList([joint.target_net.encoder, joint.source_net.encoder])
    assert backbone_parameters(joint) == set(encoders.parameters())


def test_built_in_objectives_get_their_own_settings_of_like_names(plan_of):
    known = registry.load()
    graphs = [known.graph(name, task) for name, method in known.methods.items() for task in method.tasks]
    for stage in (stage for graph in graphs for stage in graph.values()):
        alike = RESERVED & inspect.signature(plugin_code.imported(stage.objective)).parameters.keys()
        assert alike - {"translator"} <= stage.params.keys(), stage.objective
    for given, decay in ({}, 5e-4), ({"weight_decay": 0.1}, 0.1), ({"core:weight_decay": 0.2}, 0.2):
        config = plan_of("cogan", width=2, **given).jobs[0].config
        optimisers = Stepper(build(config), config.recipe, CPU).optimisers.values()
        assert {optimiser.defaults["weight_decay"] for optimiser in optimisers} == {decay}


@pytest.mark.parametrize("optimiser", ["adamw", "sgd"])
def test_a_recipe_conforms(plan_of, optimiser):
    config = small(plan_of("source-only", width=2, **RECIPES[optimiser]).jobs[0].config)
    for check in "gradients", "exact resume", "stays on the device":
        assert fault_of(CHECKS[check], Subject(config, "depth", last=True)) is None


def test_the_check_names_a_parameter_that_two_optimisers_hold(plan_of, monkeypatch):
    def phases(self):
        return [Phase([self.losses], [Adam(part, lr=LR, betas=BETAS) for part in (self.net.encoder, self.net.decoder)])]

    monkeypatch.setattr(Supervised, "phases", phases)
    subject = Subject(small(plan_of("source-only", width=2).jobs[0].config), "depth", last=True)
    assert "Two optimisers of one phase hold net.encoder.activation.weight" in fault_of(CHECKS["gradients"], subject)
