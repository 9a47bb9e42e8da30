"""The fast CPU path against PyTorch's own kernels and the plain loop of benchmarks/."""

import copy
import runpy
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from bench.engine import cpu
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.rehearsal import noise_feed
from bench.engine.stepper import Stepper


@pytest.fixture(autouse=True, scope="module")
def everywhere():
    """Small layers take the kernels that only large ones gain from."""
    with pytest.MonkeyPatch.context() as patch:
        thresholds = {"WIDE": 8, "MIN_TILES": 1, "LARGE": 1, "CHUNK_TILES": 20, "BAND_VALUES": 2000, "ONEDNN_FROM": 200}
        for name, value in (thresholds | {"AMD": torch.backends.mkldnn.is_available()}).items():
            patch.setattr(cpu, name, value)
        yield


def derivatives(layer, x):
    """The output, its gradients, and the weights' gradient of a gradient penalty."""
    x = x.clone().requires_grad_()
    output = layer(x).mul_(2)
    probe = torch.arange(output.numel()).reshape(output.shape).cos()
    first = torch.autograd.grad((output * probe).sum(), [x, *layer.parameters()], create_graph=True)
    return [output, *first, *torch.autograd.grad(first[0].square().sum(), layer.weight)]


def assert_same(layer, x):
    fast = Device(torch.device("cpu")).place(copy.deepcopy(layer))
    assert type(fast) is not type(layer)
    assert fast.state_dict().keys() == layer.state_dict().keys()
    for ours, exact in zip(derivatives(fast, x), derivatives(layer.double(), x.double()), strict=True):
        assert ours.shape == exact.shape
        assert (ours - exact).norm() <= 5e-5 * max(exact.norm(), 1)


channels = st.sampled_from([1, 3, 8, 12])
images = st.tuples(st.integers(1, 3), st.integers(13, 26), st.integers(13, 26))


@given(channels, channels, st.sampled_from([3, 4, 7]), st.integers(1, 2), st.integers(0, 2), st.integers(1, 2), images)
def test_convolutions(inputs, outputs, kernel, stride, padding, dilation, shape):
    torch.manual_seed(0)
    assert_same(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation), torch.randn(shape[0], inputs, *shape[1:])
    )


@pytest.mark.parametrize(("kernel", "padding", "dilation"), [(3, 0, 1), (3, 1, 1), (4, 1, 1), (3, 0, 3), (3, 2, 5)])
def test_winograd_tiles(kernel, padding, dilation):
    layer, x = nn.Conv2d(8, 12, kernel, 1, padding, dilation), torch.randn(3, 8, 29, 46)
    assert "Winograd" in Device(torch.device("cpu")).place(copy.deepcopy(layer))(x).grad_fn.name()
    assert_same(layer, x)


@given(channels, channels, st.sampled_from([(3, 2, 1, 1), (4, 2, 1, 0), (4, 1, 0, 0)]), images)
def test_transposed_convolutions(inputs, outputs, geometry, shape):
    torch.manual_seed(0)
    assert_same(nn.ConvTranspose2d(inputs, outputs, *geometry), torch.randn(shape[0], inputs, *shape[1:]))


@pytest.mark.parametrize("slope", [0.25, -0.5, 0.0])
def test_prelu(slope):
    assert_same(nn.PReLU(init=slope), torch.randn(3, 6, 9, 11))


def test_instance_norm():
    assert_same(nn.GroupNorm(6, 6), torch.randn(3, 6, 9, 11) + 5)


@pytest.mark.parametrize(
    ("method", "stage"),
    [
        ("cyclegan", "cyclegan"),
        ("dabgan", "dabgan"),
        ("gasda", "depth-target"),
        ("gasda", "joint"),
        ("dacl", "contrast-target"),
    ],
)
def test_the_stepper_and_fast_kernels_agree_with_the_plain_loop(plan_of, method, stage):
    """Both sides run the same objective. Whether its losses are the paper's is for tests/methods/ to say."""
    plain = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "plain.py"))["PlainStepper"]
    config = next(job.config for job in plan_of(method, lr_scale=1e-9).jobs if job.config.name == stage)
    device, outcomes = Device(torch.device("cpu")), []
    for stepper in Stepper(build(config), config.recipe, device), plain(build(config), config.recipe):
        losses = stepper(noise_feed(config, device).batch(0), 0)
        # After one step, Adam's first moment is a multiple of the gradient.
        moments = [
            [state["exp_avg"].flatten() for state in adam.state.values()] for adam in stepper.optimisers.values()
        ]
        outcomes.append((losses, [torch.cat(moment) for moment in moments]))
    (losses, gradients), (plain_losses, plain_gradients) = outcomes
    torch.testing.assert_close(losses, plain_losses, rtol=1e-4, atol=1e-6)
    for ours, theirs in zip(gradients, plain_gradients, strict=True):
        assert (ours - theirs).norm() < 0.02 * theirs.norm()  # rounding flips a few ReLUs and L1 signs
