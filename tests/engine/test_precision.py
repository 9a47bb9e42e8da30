"""What is said to be float32 is: under torch.compile, under TF32's flags, and inside a caller's autocast."""

import threading
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from bench.api import Adam, Batch, Objective, Phase, Step, full_precision
from bench.engine import compiling, estimators
from bench.engine.device import Device
from bench.engine.inference import evaluating
from bench.engine.stepper import Stepper
from bench.metrics.precision import without_tf32
from bench.schema.methods import Recipe
from bench.schema.records import DepthSource

backends = torch.backends
EXACT = ["ieee"] * 4 + [False, False, "highest"]


def flags():
    operators = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
    found = [operator.fp32_precision for operator in operators]
    for read in (
        lambda: backends.cudnn.allow_tf32,
        lambda: backends.cuda.matmul.allow_tf32,
        torch.get_float32_matmul_precision,
    ):
        try:
            found.append(read())
        except RuntimeError:
            found.append("mixed")
    return found


@pytest.fixture(autouse=True)
def default_flags_afterwards():
    yield
    torch.set_float32_matmul_precision("highest")
    backends.cudnn.allow_tf32 = True
    backends.cuda.matmul.fp32_precision = backends.mkldnn.matmul.fp32_precision = "none"


class Head(Objective):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.seen = nn.Linear(64, 8, bias=False), []

    def phases(self):
        return [Phase([self.loss], [Adam(self.layer, lr=0.1, betas=(0.9, 0.999))])]

    def loss(self, batch):
        with full_precision(batch.source["image"]):
            return Step({"square": self.layer(batch.source["image"]).square().sum()})


def gradient(objective, precision, compiler=None):
    """Of one step, and its exact value."""
    inputs = torch.randn(16, 64)
    exact = 2 * objective.layer.weight.detach().double() @ inputs.double().T @ inputs.double()
    stepper = Stepper(
        objective, Recipe(size=(32, 32), batch=16, steps=1), Device(torch.device("cpu"), precision), compiler
    )
    found = []
    (optimiser,) = stepper.optimisers.values()
    optimiser.register_step_pre_hook(lambda *_: found.append(objective.layer.weight.grad.clone()))
    stepper(Batch({"image": inputs}, {}, torch.zeros(()), {}), 0)
    return found[0], exact


def test_compiled_gradients_of_a_full_precision_block_are_float32():
    compiled, exact = gradient(Head(), "bfloat16", partial(compiling.compiled, backend="aot_eager"))
    eager, _ = gradient(Head(), "bfloat16")
    assert (compiled - exact).norm() / exact.norm() < 1e-6
    torch.testing.assert_close(compiled, eager)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_training_has_no_tf32_forwards_or_backwards(precision):
    objective, before = Head(), flags()
    objective.layer.register_forward_hook(lambda *_: objective.seen.append(flags()))
    objective.layer.weight.register_hook(lambda _: objective.seen.append(flags()))
    gradient(objective, precision)
    assert objective.seen == [EXACT, EXACT]
    assert flags() == before != EXACT


@pytest.mark.parametrize(
    "choose",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(backends.cudnn, "allow_tf32", False),
        lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(backends.cudnn.conv, "fp32_precision", "ieee"),
    ],
)
def test_inference_is_float32_and_gives_the_users_flags_back(choose):
    choose()
    before, layer = flags(), nn.Linear(2, 2)
    with pytest.raises(ZeroDivisionError), torch.autocast("cpu"), evaluating(layer):
        inside = flags(), layer(torch.ones(2)).dtype
        raise ZeroDivisionError
    assert inside == (EXACT, torch.float32)
    assert flags() == before


def test_a_depth_estimator_runs_without_tf32(monkeypatch):
    seen = []
    monkeypatch.setattr(
        "bench.planning.depth_sources.plugin_estimator", lambda *_: lambda photo: seen.append(flags()) or np.eye(4)
    )
    source = DepthSource(kind="plugin", spec="", label="", id="", metric=False)
    estimators.estimator(source, None, Device(torch.device("cpu")))(np.zeros((4, 4, 3), np.uint8))
    assert seen == [EXACT]


def test_a_thread_that_leaves_first_does_not_turn_tf32_on_for_another():
    before, entered, may_leave = flags(), threading.Event(), threading.Event()

    def other():
        with without_tf32:
            entered.set()
            may_leave.wait()

    (thread := threading.Thread(target=other)).start()
    entered.wait()
    with without_tf32:
        may_leave.set()
        thread.join()
        assert flags() == EXACT
    assert flags() == before
