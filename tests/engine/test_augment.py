import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as reference

from bench.data.dataset import IGNORE
from bench.engine.augment import augment, jittered
from bench.engine.device import Device
from bench.engine.feed import Feed
from bench.schema.methods import Recipe
from bench.tasks.stereo import photometric

ALWAYS = torch.zeros(2, 7)


def test_jitter_is_torchvision_s():
    image = torch.rand(1, 3, 8, 8)
    expected = reference.adjust_saturation(
        reference.adjust_contrast(reference.adjust_brightness(image, 0.9), 0.8), 0.85
    )
    ours = jittered(2 * image - 1, *torch.tensor([0.9, 0.8, 0.85]))
    torch.testing.assert_close((ours + 1) / 2, expected, atol=2e-4, rtol=0)


def test_a_flipped_stereo_pair_keeps_its_disparity_and_never_turns():
    scene, shift = torch.rand(2, 3, 32, 68), torch.full((2, 1, 32, 64), -4 / 64)
    view = {"image": scene[..., :64], "right": scene[..., 4:]}
    flipped = augment(view, ALWAYS, Recipe(size=(32, 64), rotate=5))
    assert torch.equal(flipped["image"], view["right"].flip(3))
    assert photometric(flipped["image"], flipped["right"], shift) < 1e-5


def test_rotation_is_rigid_and_invents_no_depth_or_label():
    depth = torch.where(torch.arange(96) < 48, 10.0, 50.0).expand(2, 1, 32, 96)
    view = {"image": depth.expand(2, 3, 32, 96) / 50, "depth": depth, "label": depth / 10}
    turned = augment(view, ALWAYS, Recipe(size=(32, 96), rotate=10, flip=False))
    assert set(turned["depth"].unique().tolist()) == {0, 10, 50}
    assert set(turned["label"].unique().tolist()) == {1, 5, IGNORE}
    assert torch.equal(turned["depth"] == 0, turned["label"] == IGNORE)
    edge = (turned["depth"][0, 0] == 50).int().argmax(1)
    assert abs(edge[29] - edge[2]) / 27 == pytest.approx(np.tan(np.radians(10)), abs=0.04)


def test_an_epoch_shows_every_frame_once_and_pairs_stay_aligned(plan_of):
    (job,) = plan_of("pix2pix", batch=4).jobs
    images = np.random.default_rng(0).integers(256, size=(16, 72, 72, 3), dtype=np.uint8)
    feed = Feed(job.config, {"source": {"image": images, "pair": images}}, Device.choose("cpu"))
    views = [feed.batch(step).source for step in range(8)]
    first, second = torch.cat([view["index"] for view in views]).view(2, 16).tolist()
    assert sorted(first) == sorted(second) == list(range(16))
    assert first != second
    assert all(torch.equal(view["image"], view["pair"]) for view in views)
