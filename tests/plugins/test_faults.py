"""Each check fails on an objective that has its fault."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from bench.api import Adam, Objective, Phase, Step
from bench.conformance.stages import Subject
from bench.conformance.suite import CHECKS, fault_of, outcomes
from bench.schema.methods import Recipe
from bench.schema.records import Reads, StageConfig


class Sound(Objective):
    def __init__(self, setup):
        super().__init__()
        self.net, self.critic = nn.Conv2d(3, 1, 3, padding=1), nn.Conv2d(3, 1, 1)
        self.register_buffer("average", torch.zeros(()), persistent=False)
        self.prepare()

    def prepare(self):
        pass

    def phases(self):
        net, critic = (Adam(module, lr=0.01, betas=(0.9, 0.99)) for module in (self.net, self.critic))
        return [Phase([self.losses], [net]), Phase([self.criticise], [critic], every=5)]

    def losses(self, batch):
        return Step({"fit": self.term(self.net(batch.source["image"]), batch)})

    def term(self, output, batch):
        return (output - torch.randn_like(output) - self.average).square().mean()

    def criticise(self, batch):
        return Step({"critic": self.critic(batch.target["image"]).square().mean()})

    def after_step(self, batch):
        self.average.lerp_(batch.source["image"].mean(), 0.5)

    def predict(self, view):
        return self.net(view["image"])


def count(self, *_):
    self.count = getattr(self, "count", 0) + 1
    return self.count


def store(**attributes):
    return lambda self: [setattr(self, name, make()) for name, make in attributes.items()]


def rare_state(self, batch):
    return Step({"critic": count(self) * self.critic(batch.target["image"]).mean()})


FAULTS = {
    "nan": ("finite losses", "loss fit is not finite", {"term": lambda _, x, b: (-x.abs()).log().mean()}),
    "nan gradient": ("finite losses", "weight net", {"term": lambda _, x, b: (x * 0).sqrt().mean()}),
    "vector": ("finite losses", "not a scalar", {"term": lambda _, x, b: x.mean((1, 2, 3))}),
    "no phases": ("finite losses", "returns none", {"phases": lambda _: []}),
    "forgotten": ("gradients", "optimiser has head.bias", {"prepare": store(head=lambda: nn.Linear(1, 1))}),
    "unused": ("gradients", "reaches net.head", {"prepare": lambda self: self.net.add_module("head", nn.Linear(1, 1))}),
    "zero": ("gradients", "Every gradient is zero", {"term": lambda _, x, b: x.round().mean()}),
    "counter not yet used": ("exact resume", "differs in count", {"after_step": count}),
    "counter of a rare phase": ("exact resume", "differs in count", {"criticise": rare_state}),
    "list": (
        "exact resume",
        "differs in pool",
        {"prepare": store(pool=list), "after_step": lambda self, batch: self.pool.append(batch.source["image"])},
    ),
    "plain tensor": (
        "exact resume",
        "differs in total",
        {"prepare": store(total=lambda: torch.zeros(())), "after_step": lambda self, _: self.total.add_(1)},
    ),
    "class state": ("exact resume", "net.weight", {"term": lambda self, x, b: (x - count(type(self))).square().mean()}),
    "python random": ("exact resume", "net.weight", {"term": lambda _, x, b: (x - random.random()).square().mean()}),
    "labels": ("no target labels", "depth", {"term": lambda _, x, b: (x - b.target["depth"]).mean()}),
    "labels if any": ("no target labels", "label", {"term": lambda _, x, b: (x - b.target.get("label", 0)).mean()}),
    "test labels": ("no target labels", "depth", {"predict": lambda self, view: view["depth"]}),
    "types": ("mixed precision", "dtype", {"term": lambda _, x, b: x.lerp(b.source["image"], 0.5).mean()}),
    "sigmoid": ("mixed precision", "logits", {"term": lambda _, x, b: F.binary_cross_entropy(x.sigmoid(), x * 0)}),
    "branch": ("whole graph", "not one graph", {"term": lambda _, x, b: x.mean() if x.sum() > 0 else x.std()}),
    "recompiles": ("whole graph", "anew", {"term": lambda self, x, b: x.mean() * count(self)}),
    "item": ("stays on the device", "`item` makes the host wait", {"term": lambda _, x, b: x.sum() / x.max().item()}),
    "if": ("stays on the device", "host wait", {"term": lambda _, x, b: x.mean() if b.progress > 0.5 else x.std()}),
    "mask": ("stays on the device", "host wait", {"term": lambda _, x, b: x[x > 0].mean()}),
    "upload": ("stays on the device", "host wait", {"term": lambda _, x, b: (x * x.new_tensor([2.0])).mean()}),
    "noise": ("stays on the device", "on the CPU", {"term": lambda _, x, b: (x + torch.randn(x.shape)).mean()}),
    "no buffer": (
        "stays on the device",
        "on the CPU",
        {"prepare": store(scale=lambda: torch.ones(1)), "predict": lambda self, v: self.net(v["image"]) * self.scale},
    ),
    "batch mean": (
        "independent of the batch",
        "rest of its batch",
        {"predict": lambda self, v: 1e-3 * self.net(v["image"] - v["image"].mean())},
    ),
    "dropout": ("independent of the batch", "random", {"predict": lambda self, v: F.dropout(self.net(v["image"]))}),
    "adapts": (
        "independent of the batch",
        "changes average",
        {"predict": lambda self, v: self.net(v["image"]) + 0 * self.average.add_(1)},
    ),
    "shape": ("independent of the batch", "2 x 1 x H x W", {"predict": lambda self, v: self.net(v["image"])[:, 0]}),
    "one size": ("odd sizes", "one size", {"predict": lambda self, v: self.net(v["image"]) * torch.ones(32, 32)}),
    "not stored": ("stored weights", "persistent", {"predict": lambda self, v: self.net(v["image"]) + self.average}),
}


def subject(objective):
    reads = dict.fromkeys(("source", "target"), Reads(frames=2, fields={"image": ""}))
    recipe = Recipe(size=(32, 32), batch=2, steps=100)
    config = StageConfig(
        name="own", objective=objective, version="1", params={}, recipe=recipe, seed=0, reads=reads, kind="depth"
    )
    return Subject(config, "depth", last=True)


def test_a_sound_objective_passes_every_check(monkeypatch):
    monkeypatch.setattr("bench.api.Sound", Sound, raising=False)
    assert dict(outcomes(subject("bench.api:Sound"))) == dict.fromkeys(CHECKS)


def test_every_check_has_a_fault_to_find():
    assert {check for check, _, _ in FAULTS.values()} == set(CHECKS)


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_found(monkeypatch, name):
    check, message, methods = FAULTS[name]
    monkeypatch.setattr("bench.api.Faulty", type("Faulty", (Sound,), methods), raising=False)
    fault = fault_of(CHECKS[check], subject("bench.api:Faulty"))
    assert message in (fault or "")
    if check == "stays on the device":
        assert f"{__file__}:" in fault


OWN_TASK = """
classes:
  harbour: {water: null, boat: null, quay: null}
tasks:
  harbour: {kind: classes, classes: harbour, source: marina, target: port}
methods:
  boats:
    label: Boats
    tasks:
      harbour:
        supervision: source labels
        stages:
          boats:
            objective: boats:Boats
            supervised: true
            reads: {source: [image]}
            settings: {size: [32, 32], batch: 2, steps: 10, outputs: 3}
"""
BOATS = """
from torch import nn
from bench.api import Adam, Objective, Phase, Step
from bench.tasks.segmentation import cross_entropy

class Boats(Objective):
    def __init__(self, setup, *, outputs):
        super().__init__()
        self.net = nn.Conv2d(3, outputs, 1)

    def phases(self):
        return [Phase([self.losses], [Adam(self, lr=0.01, betas=(0.9, 0.99))])]

    def losses(self, batch):
        return Step({"task": cross_entropy(self.predict(batch.source), batch.source["label"])})

    def predict(self, view):
        return self.net(view["image"])
"""


def test_a_plugins_own_task_is_checked_in_its_own_classes(bench, workshop):
    workshop.install("boats", BOATS, OWN_TASK)
    assert "passes all" in bench("plugin", "check", "boats").output
    assert "2 x 3 x H x W" in bench("plugin", "check", "boats", "--set", "outputs=12", fails=True).output
