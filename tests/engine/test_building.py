"""Building and placing objectives, and what a run records of that."""

import os
import platform
import subprocess
import sys
from functools import partial

import pytest
import torch
from torch import nn

from bench import registry
from bench.api import Phase
from bench.engine import compiling, trainer
from bench.engine.build import build
from bench.engine.device import Device
from bench.errors import BenchError
from bench.nn.ema import ema_update
from bench.registry.settings import settable
from bench.store import Store

METHODS = [
    (name, task)
    for name, method in registry.load().methods.items()
    for task in list(method.tasks)[:1]
    if "width" in settable(registry.load().graph(name, task))
]


@pytest.mark.parametrize(("method", "task"), METHODS)
def test_a_width_of_zero_is_refused(plan_of, method, task):
    with pytest.raises(BenchError, match="width=0 is too small"):
        build(plan_of(method, task=task, width=0).jobs[-1].config)


def test_a_phase_refuses_a_torch_optimiser():
    with pytest.raises(BenchError, match=r"torch\.optim\.adam\.Adam.*bench\.api\.Adam"):
        Phase([], [torch.optim.Adam(nn.Linear(1, 1).parameters())])


def test_only_two_dimensional_kernels_become_channels_last():
    layers = Device(torch.device("cpu")).place(nn.ModuleList([nn.Conv3d(2, 2, 3), nn.Conv2d(2, 2, 3)]))
    assert layers[0].weight.is_contiguous()
    assert layers[1].weight.stride(1) == 1


def test_a_moving_average_keeps_its_momentums_share():
    average, network = nn.Linear(3, 2), nn.Linear(3, 2)
    expected = 0.9 * average.weight + 0.1 * network.weight
    ema_update(average, network, 0.9)
    torch.testing.assert_close(average.weight, expected)


@pytest.mark.parametrize("compiler", [None, partial(compiling.compiled, backend="eager")])
def test_a_run_records_its_kernels_and_whether_it_compiled(plan_of, results, monkeypatch, compiler):
    monkeypatch.setattr(trainer, "compiler_for", lambda *_: compiler)
    (job,) = plan_of("dcgan", steps=1, width=2, inversion_steps=1).jobs
    trainer.train(job, Store(results), Device(torch.device("cpu")))
    run = Store(results).folder(job.config).run()
    assert (run.compiled, run.cpu_kernels) == (compiler is not None, True)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_freed_memory_is_kept_only_while_training_and_a_disabled_compiler_is_not_used():
    script = """
import psutil, torch
from bench.engine import compiling
from bench.engine.device import Device
from bench.engine.heap import keeping_freed_memory

def kept():
    before = psutil.Process().memory_info().rss
    torch.ones(2**25)
    return psutil.Process().memory_info().rss - before > 2**26

device = Device.choose("cpu")
print(kept(), end=" ")
with keeping_freed_memory():
    print(kept(), end=" ")
print(kept(), compiling.works(device.where))
"""
    environment = os.environ | {"TORCH_COMPILE_DISABLE": "1"}
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True, env=environment)
    assert done.stdout.split() == ["False", "True", "False", "False"]
