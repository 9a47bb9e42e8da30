"""AdaDepth's stages against their equations, written out plainly. It has no code to compare with."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from bench.nn.backbone import Backbone
from bench_plugins.adaptation import adadepth

from . import stages
from .test_whole_losses import assert_same, fools, l1, losses_of, tells_apart


def test_the_reverse_huber_loss_by_hand():
    """The largest known error is 10, so the knee is at 2."""
    error, known = torch.tensor([0.5, -2.0, 4.0, -10.0, 99.0]), torch.tensor([True, True, True, True, False])
    assert adadepth.reverse_huber(error, known) == pytest.approx((0.5 + 2 + 20 / 4 + 104 / 4) / 4)


@pytest.mark.parametrize("known", [True, False])
def test_no_error_or_no_truth_gives_no_gradient(known):
    error = torch.full((3,), 0.0 if known else 1.0, requires_grad=True)
    (loss := adadepth.reverse_huber(error, torch.full((3,), known))).backward()
    assert loss == 0 and not error.grad.any()


def test_an_up_projection_unpools_and_convolves():
    layer, x = adadepth.UpProjection(3, 2).shortcut[0], torch.randn(1, 3, 4, 5)
    unpooled = torch.zeros(1, 3, 8, 10)
    unpooled[..., ::2, ::2] = x
    torch.testing.assert_close(layer(x), F.conv2d(unpooled, layer.weight.transpose(0, 1).flip(2, 3), padding=2))


def test_the_source_stage():
    training = stages.training("adadepth", "depth", "fcrn")
    model, batch = training.objective.eval(), training.batch(0)
    truth_m = batch.source["depth"].numpy()
    error = abs(model.net(batch.source["image"]).detach().numpy() - truth_m.clip(max=80))[truth_m > 0]
    knee = error.max() / 5
    expected = np.where(error <= knee, error, (error**2 + knee**2) / (2 * knee)).mean()
    assert model.losses(batch).losses["depth"].item() == pytest.approx(expected, rel=1e-5)


def recovered(reconstruction, maps):
    return reconstruction.blocks(F.interpolate(reconstruction.narrow(maps[3]), maps[2].shape[2:]))


def test_the_content_stage():
    training = stages.training("adadepth", "depth", "content")
    model, batch = training.objective, training.batch(0)
    maps, (phase,) = model.encoder(batch.target["image"]), model.phases()
    expected = {"content": l1(recovered(model.reconstruction, maps), maps[2])}
    assert_same(phase, losses_of(phase, batch)[0], expected, [model.reconstruction])


def test_the_adversarial_stage():
    training = stages.training("adadepth", "depth")
    model, batch = training.objective, training.batch(0)
    with torch.no_grad():  # so that the two encoders differ
        model.net.encoder.backbone.layer4[0].conv1.weight.mul_(1.5)

    def coded(features):
        return 2 * model.net.head(model.net.decoder(features)).sigmoid() - 1

    def doubled(depth):
        return F.interpolate(depth, scale_factor=2, mode="bilinear")

    maps = model.net.encoder(batch.target["image"])
    expected = {
        "features": fools(model.feature_critic, maps[3]),
        "depth": fools(model.depth_critic, doubled(coded(maps[3]))),
        "content": 10 * l1(recovered(model.reconstruction, maps), maps[2]),
    }
    adapt, criticise = model.phases()
    terms, batch = losses_of(adapt, batch)
    assert_same(adapt, terms, expected, [model.net.encoder.backbone.layer4, model.reconstruction])

    features, truth_m = model.source_encoder(batch.source["image"])[3], batch.source["depth"][..., ::2, ::2]
    real = torch.where(truth_m > 0, truth_m.clamp(max=80) / 40 - 1, coded(features))
    expected = {
        "feature critic": tells_apart(model.feature_critic, features, maps[3]),
        "depth critic": tells_apart(model.depth_critic, doubled(real), doubled(coded(maps[3]))),
    }
    assert_same(criticise, losses_of(criticise, batch)[0], expected, [model.feature_critic, model.depth_critic])


def test_adapting_changes_only_the_last_stage_of_the_depth_network():
    training = stages.training("adadepth", "depth")
    before = {name: value.clone() for name, value in training.objective.state_dict().items()}
    training.step(0)
    changed = [name for name, value in training.objective.state_dict().items() if not value.equal(before[name])]
    owners = {name.partition(".")[0] if "layer4" not in name else name.partition(".layer4")[0] for name in changed}
    assert owners == {"net.encoder.backbone", "reconstruction", "feature_critic", "depth_critic"}
    assert not any(name.startswith("net.") and "running" in name for name in changed)


@pytest.mark.parametrize(
    ("name", "last"), [("resnet50", "layer4."), ("test_convnext", "stages_3."), ("test_vit", "blocks.5.")]
)
def test_the_last_stage_of_any_encoder(name, last):
    with torch.device("meta"):
        encoder = Backbone(name, (64, 64), pretrained=False)
        found = set(adadepth.last_stage(encoder))
    assert found == {weight for key, weight in encoder.named_parameters() if last in key}
