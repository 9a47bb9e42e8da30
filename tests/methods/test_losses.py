"""Losses and layers against formulas, libraries and real geometry."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from skimage.metrics import structural_similarity

from bench.data.layouts import open_dataset
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.rates import rate_factor
from bench.engine.rehearsal import noise_feed
from bench.engine.stepper import Stepper
from bench.nn.adversarial import ImagePool
from bench.nn.layers import Blur, Reflect
from bench.schema.methods import Recipe
from bench.tasks.stereo import dissimilarity, warp
from bench_plugins.adaptation.dacl import contrastive_loss
from bench_plugins.adaptation.gasda import geometry
from bench_plugins.adaptation.grl import reverse_gradient
from bench_plugins.translators.cut import patch_loss
from bench_plugins.translators.dabgan import SelfAttention
from bench_plugins.translators.inversion import invert
from bench_plugins.translators.stylegan2_networks import StyledConv, activate

CPU = Device(torch.device("cpu"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def built(plan, stage=-1):
    config = plan.jobs[stage].config
    return build(config), noise_feed(config, CPU).batch(0)


def test_true_depth_rebuilds_a_real_left_view_best(real_data):
    frames = open_dataset(real_data / "native/kitti_raw", "kitti", "kitti").frames("test")
    for frame in (frame for frame in frames if frame.fields["right"].files[0].exists()):
        left, right = (
            torch.tensor(frame.fields[name].read()).permute(2, 0, 1)[None] / 255 for name in ("image", "right")
        )
        depth, stereo = torch.tensor(frame.fields["depth"].read())[None, None], float(frame.fields["stereo"].read())
        errors = []
        for scale in 1, 0.8, 1.2:
            rebuilt, inside = warp(right, -stereo / (scale * depth).clamp(min=1e-3))
            errors.append((rebuilt - left).abs().mean(1, keepdim=True)[inside & (depth > 0)].mean())
        assert errors[0] < 0.85 * min(errors[1:])


def test_gasda_s_geometry_is_least_at_the_true_depth(plan_of):
    net = built(plan_of("source-only"))[0].net
    scene = F.interpolate(torch.rand(1, 3, 6, 21), scale_factor=8, mode="bicubic")
    view = {"image": scene[..., :160], "right": scene[..., 8:], "stereo": torch.tensor([0.3])}
    true_m = 0.3 * 160 / 8
    losses = [
        geometry(net, [torch.full((1, 1, 48 // k, 160 // k), 2 * scale * true_m / 80 - 1) for k in (8, 4, 2, 1)], view)
        for scale in (1, 0.8, 1.2)
    ]
    assert losses[0] < 1e-3 < 0.05 < min(losses[1:])


def test_warp_is_grid_sample_inside_the_image():
    image, shift = torch.rand(2, 3, 5, 20), (torch.rand(2, 1, 5, 20) - 0.5) / 2
    rows, columns = torch.meshgrid(torch.linspace(-1, 1, 5), torch.linspace(-1, 1, 20), indexing="ij")
    grid = torch.stack([columns + shift[:, 0] * 20 * 2 / 19, rows.expand(2, 5, 20)], 3)
    warped, inside = warp(image, shift)
    assert torch.equal(inside[:, 0], grid[..., 0].abs() <= 1)
    torch.testing.assert_close(warped * inside, F.grid_sample(image, grid, align_corners=True) * inside)


def test_dissimilarity_is_scikit_image_s():
    x, y = torch.rand(2, 12, 16)
    expected = structural_similarity(x.numpy(), y.numpy(), win_size=3, data_range=1, use_sample_covariance=False)
    assert dissimilarity(x, y).mean() == pytest.approx((1 - expected) / 2, abs=1e-5)


@pytest.mark.parametrize("length", [16, 1024])
def test_contrast_at_equal_similarities(length):
    one, none = F.normalize(torch.ones(1, 8)), torch.zeros(2, length, dtype=torch.bool)
    loss = contrastive_loss(one.expand(2, 8), one.expand(2, 8), one.expand(length, 8), none, 0.07, 65536)
    assert loss == pytest.approx(math.log(65537), abs=1e-4)


def test_the_queue_wraps_and_the_key_encoder_trails(plan_of):
    config = plan_of("dacl", batch=3, queue=5, momentum=0.9).jobs[1].config
    contrast = build(config)
    stepper, feed = Stepper(contrast, config.recipe, CPU), noise_feed(config, CPU)
    for step in range(2):
        before, batch = contrast.key.head[0].weight.clone(), feed.batch(step)
        batch.source["index"] = torch.arange(3) + 3 * step
        stepper(batch, step)
    assert contrast.queued_frames.tolist() == [5, 1, 2, 3, 4]
    torch.testing.assert_close(contrast.key.head[0].weight, 0.9 * before + 0.1 * contrast.query.head[0].weight)


def test_gradient_reversal():
    x = torch.randn(5, requires_grad=True)
    y = reverse_gradient(x, torch.tensor(0.5))
    assert torch.equal(y, x)
    torch.testing.assert_close(torch.autograd.grad(y.square().sum(), x)[0], -0.5 * 2 * x)


@pytest.mark.parametrize(("method", "weight"), [("cyclegan", 10), ("dabgan", 100)])
def test_the_cycle_objective_is_the_paper_s(plan_of, method, weight):
    model, batch = built(plan_of(method))
    expected = 0
    for view, there, back, critic in (
        (batch.source, model.to_target, model.to_source, model.target_critic),
        (batch.target, model.to_source, model.to_target, model.source_critic),
    ):
        x, depth = view["image"], view.get("guide")
        expected += (critic(there(x, depth)) - 1).square().mean()
        expected += weight * ((back(there(x, depth), depth) - x).abs().mean() + 0.5 * (back(x, depth) - x).abs().mean())
    total = sum(sum(half(batch).losses.values()) for half in (model.source_half, model.target_half))
    torch.testing.assert_close(total, expected, rtol=1e-4, atol=0)


@pytest.mark.parametrize(("ablation", "changes"), [("", True), ("no-depth", False)])
def test_dabgan_s_output_follows_its_depth(plan_of, ablation, changes):
    model, batch = built(plan_of("dabgan", ablation=ablation))
    first, second = (model.predict(batch.source | {"guide": torch.rand(1, 1, 64, 64)}) for _ in range(2))
    assert (not torch.equal(first, second)) == changes


def test_attention_is_the_formula():
    layer, x = SelfAttention(16), torch.randn(2, 16, 3, 5)
    layer.gain.data.fill_(0.7)
    query, key, value = layer.project(x).view(2, 3, 4, 4, 15).unbind(1)
    weights = (torch.einsum("bhcq,bhck->bhqk", query, key) / math.sqrt(4)).softmax(3)
    torch.testing.assert_close(layer(x), x + 0.7 * torch.einsum("bhqk,bhck->bhcq", weights, value).reshape(x.shape))


def test_the_pool_fills_then_swaps_half():
    pool = ImagePool(5, (1, 1))
    shown = pool(torch.arange(1000.0).view(-1, 1, 1, 1).expand(-1, 3, 1, 1))[:, 0].flatten()
    assert shown[:5].tolist() == [0, 1, 2, 3, 4]
    assert (shown <= torch.arange(1000)).all()
    assert 0.45 < (shown < torch.arange(1000)).float().mean() < 0.55


def test_patch_contrast_is_a_cross_entropy():
    queries, keys = torch.randn(2, 1, 6, 4)
    logits = F.cosine_similarity(queries[0, :, None], keys[0], dim=2) / 0.07
    torch.testing.assert_close(patch_loss(queries, keys, 0.07), F.cross_entropy(logits, torch.arange(6)))


def test_styled_convolution_modulates_its_weights():
    layer, x, w = StyledConv(8, 4, 6, side=5).eval(), torch.randn(1, 4, 5, 5), torch.randn(1, 8)
    weight = layer.weight * layer.style(w)[:, :, None, None]
    weight = weight / (weight.square().sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
    torch.testing.assert_close(layer(x, w), activate(F.conv2d(x, weight, padding=1)))


@pytest.mark.parametrize("taps", [[1.0, 2, 1], [1.0, 3, 3, 1]])
def test_blur_is_the_binomial_filter(taps):
    x, kernel = torch.rand(1, 1, 9, 10), torch.outer(torch.tensor(taps), torch.tensor(taps))
    torch.testing.assert_close(Blur(len(taps), 2, 1)(x), F.conv2d(x, kernel[None, None] / kernel.sum(), None, 2, 1))


def test_reflection_beyond_the_map_is_numpy_s():
    x = torch.rand(1, 1, 3, 3)
    assert np.array_equal(Reflect(5)(x)[0, 0], np.pad(x[0, 0], 5, "reflect"))


def test_inversion_finds_a_generated_picture_s_latent():
    basis, latents = torch.randn(4, 3 * 8 * 8), torch.randn(3, 4)

    def generate(z):
        return (z @ basis).view(-1, 3, 8, 8)

    torch.testing.assert_close(invert(generate, generate(latents), torch.randn(8, 4), 200), latents, atol=0.02, rtol=0)


def test_schedules():
    decaying, halving = Recipe(size=(64, 64), hold=0.5), Recipe(size=(64, 64), halve_at=(0.6, 0.8), lr_scale=4)
    assert [rate_factor(decaying, progress) for progress in (0, 0.5, 0.75, 1)] == [1, 1, 0.5, 0]
    assert [rate_factor(halving, progress) for progress in (0.5, 0.6, 0.9)] == [4, 2, 1]


@pytest.mark.parametrize("backbone", ["resnet10t", "test_convnext", "test_vit", "swin_tiny_patch4_window7_224"])
def test_timm_encoders_feed_the_decoder(plan_of, backbone):
    model, batch = built(plan_of("source-only", backbone=backbone, pretrained=False, batch=2))
    assert [output.shape[2:] for output in model.net(batch.source["image"])] == [(6, 20), (12, 40), (24, 80), (48, 160)]
    model.losses(batch).losses["task"].backward()
    assert next(model.net.encoder.backbone.parameters()).grad.abs().sum() > 0
