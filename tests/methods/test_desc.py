"""DESC's stages against the official code's equations, written out one instance at a time."""

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from bench_plugins.adaptation import desc
from bench_plugins.adaptation.canny import canny

from . import stages
from .test_whole_losses import assert_same, fools, l1, losses_of, smoothness, supervision, tells_apart


def opencv_edges(images):
    photos = ((images + 1) * 127.5).round().byte().permute(0, 2, 3, 1).contiguous().numpy()
    return torch.tensor(np.stack([cv2.Canny(photo, 100, 200) for photo in photos]))[:, None] > 0


def semantic_input(view):
    edges = 2.0 * opencv_edges(view["image"]) - 1
    return torch.cat([view["class_ids"], edges, 0 * edges], 1)


def instances(heights, view):
    """Each one's picture, its mask, its predicted height, and its box's height over the focal length."""
    rows, columns = view["image"].shape[2:]
    for picture, ids in enumerate(view["instance_ids"][:, 0]):
        for mask in (ids == number for number in ids.unique() if number):
            v, u = mask.nonzero().T
            left, top, right, bottom = u.min(), v.min(), u.max() + 1, v.max() + 1
            cut = F.interpolate(mask[None, None, top:bottom, left:right].float(), (92, 308))
            category = view["class_ids"][picture, 0][mask].max().long()
            box = torch.tensor([left / columns * 1232, top / rows * 368, right / columns * 1232, bottom / rows * 368])
            height_m = heights.head(torch.cat([heights.shape(cut)[0].amax((1, 2)), heights.embedding(category), box]))
            yield picture, mask, height_m[0], (bottom - top) / (view["focal"][picture] * rows)


def height_error(heights, source):
    errors, beyond = [], 0
    for picture, mask, height_m, size in instances(heights, source):
        depth_m = source["depth"][picture, 0][mask]
        if (median_m := depth_m[depth_m > 0].median()) < 80:
            errors.append((height_m - median_m * size).abs())
        beyond += median_m >= 80
    assert errors and beyond
    return torch.stack(errors).mean()


def instance_error(heights, target, output, scale):
    errors = []
    for picture, mask, height_m, size in instances(heights, target):
        depth_m = (height_m / size).clamp(0, 80 * scale.item()) / scale
        errors.append((output[picture, 0][mask] - (depth_m / 40 - 1)).abs())
    return scale * torch.cat(errors).mean()


def test_the_semantic_stage():
    training = stages.training("desc", "depth", "semantic")
    model, batch = training.objective, training.batch(0)
    batch.source["depth"][0] *= 10  # some instances are out of range
    expected = {
        "semantic depth": 50 * supervision(model.net(semantic_input(batch.source)), batch.source["depth"], 80),
        "height": 50 * height_error(model.heights, batch.source),
    }
    (phase,) = model.phases()
    assert_same(phase, losses_of(phase, batch)[0], expected, [model.net, model.heights])


def test_the_image_stage():
    training = stages.training("desc", "depth", "images")
    model, batch = training.objective, training.batch(0)
    real = batch.target["image"]
    fake, unchanged = model.to_target(torch.cat([batch.source["image"], real])).split(len(real))
    expected = {
        "adversarial": fools(model.image_critic, fake),
        "identity": 100 * l1(unchanged, real),
        "depth": 50 * supervision(model.net(fake), batch.source["depth"], 80),
        "smoothness": 0.01 * smoothness(model.net(real), real),
    }
    generate, criticise = model.phases()
    terms, batch = losses_of(generate, batch)
    assert_same(generate, terms, expected, [model.net, model.to_target])
    expected = {"image critic": tells_apart(model.image_critic, real, fake)}
    assert_same(criticise, losses_of(criticise, batch)[0], expected, [model.image_critic])
    assert criticise.every == 1


def test_the_joint_stage():
    training = stages.training("desc", "depth")
    model, batch = training.objective, training.batch(0)
    source, target = batch.source, batch.target
    source["depth"][0] *= 10
    with torch.no_grad():  # heights that put some instances below 0 m, some within range and some beyond
        found = model.heights(target)
        model.scale.fill_(0.7)
        model.heights.head[-1].bias -= (found.depth_m * found.magnification).median()
        model.heights.head[-1].weight *= 4
        model.heights.head[-1].bias *= 4
    depths_m = [height_m / size for *_, height_m, size in instances(model.heights, target)]
    assert set(np.digitize([one.item() for one in depths_m], [0, 56])) == {0, 1, 2}

    on_target = model.net(target["image"])
    taught = model.semantic_net(torch.cat([semantic_input(source), semantic_input(target)]))[-1].chunk(2)
    expected = {
        "depth": 50 * supervision(model.net(model.to_target(source["image"])), source["depth"], 80),
        "semantic depth": 50 * supervision(taught[:1], source["depth"], 80),
        "height": 50 * height_error(model.heights, source),
        "smoothness": 0.01 * smoothness(on_target, target["image"]),
        "consistency": l1(taught[1], on_target[-1]),
        "instances": instance_error(model.heights, target, on_target[-1], model.scale),
    }
    (phase,) = model.phases()
    terms, scale = losses_of(phase, batch)[0], torch.nn.ParameterList([model.scale])
    assert_same(phase, terms, expected, [model.net, model.semantic_net, model.heights, scale])
    # Beside the source's terms, the teachers' share of these two would not show.
    for name, teacher in (
        ("consistency", model.semantic_net.decoder.heads[-1][1]),
        ("instances", model.heights.head[-1]),
    ):
        found, wanted = (torch.autograd.grad(one[name], teacher.weight, retain_graph=True) for one in (terms, expected))
        assert wanted[0].any()
        torch.testing.assert_close(found, wanted, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("lacking", ["instance_ids", "depth"])
def test_a_batch_without_instances_or_their_depth(lacking):
    training = stages.training("desc", "depth")
    model, batch = training.objective, training.batch(0)
    for view in batch.source, batch.target:
        view.get(lacking, torch.empty(0)).zero_()
    losses = model.losses(batch).losses
    sum(losses.values()).backward()
    assert losses["height"] == 0 and (losses["instances"] == 0) == (lacking == "instance_ids")
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.requires_grad)


def test_running_statistics_follow_the_target_alone():
    training, reference = (stages.training("desc", "depth") for _ in range(2))
    training.objective.losses(training.batch(0))
    reference.objective.net(reference.batch(0).target["image"])
    found, expected = (
        {name: value for name, value in one.objective.net.named_buffers() if "running" in name}
        for one in (training, reference)
    )
    torch.testing.assert_close(found, expected)


def test_the_height_network_has_the_official_size_but_for_its_further_classes():
    heights = desc.Heights(64, 1, (92, 308), (368, 1232))
    assert sum(weight.numel() for weight in heights.parameters()) == 105_921 + (256 - 80) * 32


def test_canny_is_opencv_s():
    coarse = np.random.default_rng(0).integers(0, 256, (4, 8, 12, 3), np.uint8)
    photos = np.stack([Image.fromarray(one).resize((60, 40), Image.Resampling.BICUBIC) for one in coarse])
    images = torch.tensor(photos).permute(0, 3, 1, 2) / 127.5 - 1
    expected = opencv_edges(images)
    assert 0.05 < expected.float().mean() < 0.5 and canny(images, 100, 200).equal(expected)


def test_canny_on_a_real_photo(real_data):
    photo = Image.open(min(real_data.glob("mini/kitti_raw/*/*/image_02/data/*"))).resize((640, 192))
    images = torch.tensor(np.array(photo))[None].permute(0, 3, 1, 2) / 127.5 - 1
    found, expected = canny(images, 100, 200), opencv_edges(images)
    assert not (found & ~expected).any() and found.sum() > 0.98 * expected.sum()
