"""depth-affine's resize at factors beyond CUDA's antialiasing kernel."""

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode

from bench_plugins.translators import depth_affine


@pytest.mark.parametrize(("before", "after"), [((1024, 2048), (16, 16)), ((301, 4033), (7, 16)), ((5, 3000), (16, 9))])
def test_the_products_give_what_the_kernel_gives(before, after):
    values = torch.rand(2, 1, *before, generator=torch.Generator().manual_seed(0))
    values += torch.linspace(-1, 0, before[1])
    expected = F.interpolate(values, after, mode="bilinear", antialias=True)
    with torch.autocast("cpu"):
        torch.testing.assert_close(depth_affine.shrunk_by_products(values, after), expected)
    assert torch.equal(depth_affine.shrunk(values, after), expected)


@pytest.mark.parametrize(
    ("size", "way"),
    [((1080, 1920), "kernel"), ((1504, 1504), "kernel"), ((1505, 1505), "products"), ((1024, 2048), "products")],
)
def test_a_gpu_keeps_its_kernel_up_to_the_limit(monkeypatch, size, way):
    monkeypatch.setattr(F, "interpolate", lambda *_, **__: "kernel")
    monkeypatch.setattr(depth_affine, "shrunk_by_products", lambda *_: "products")
    with FakeTensorMode():
        assert depth_affine.shrunk(torch.empty(1, 3, *size, device="cuda"), (16, 16)) == way
