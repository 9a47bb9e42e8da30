"""Stereo matches, self-train, depth-affine and the flat road."""

import csv
import io
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from bench.api import Batch, Setup, Step
from bench.data.dataset import IGNORE
from bench.data.layouts import open_dataset
from bench.data.matching import matched_depth, with_matches
from bench.engine.build import build
from bench.engine.model import Model
from bench.engine.predictor import Predictor
from bench.schema.data import KITTI_CAMERA
from bench_plugins.adaptation.flat_road import FlatRoad
from bench_plugins.adaptation.pseudo_labels import random_classes
from bench_plugins.adaptation.self_train import Depth, Replay
from bench_plugins.translators.depth_affine import ColourField, with_colour_loss


def texture(seed):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(60, 260, 3)), (1, 1, 0))
    return (128 + 150 * noise).clip(0, 255).astype(np.uint8)


def test_matches_find_a_known_shift_and_leave_out_what_cannot_be_matched():
    wall = texture(0)
    wall[:20] = 255
    depth = matched_depth(wall[:, :240], wall[:, 12:252], stereo=0.3)
    assert np.mean(abs(depth[25:, 20:] - 0.3 * 240 / 12) < 0.1) > 0.95
    assert not depth[:15].any(), "a blank sky"
    assert np.mean(depth[25:, :10] > 0) < 0.2, "columns that the right view does not see"
    assert np.mean(matched_depth(texture(1), texture(2), 0.3) > 0) < 0.3, "unrelated views"


def test_matches_agree_with_real_lidar(real_data, tmp_path):
    (tmp_path / "2011_09_26").symlink_to(real_data / "native/kitti_raw/2011_09_26")
    (tmp_path / "train.txt").write_text("2011_09_26/2011_09_26_drive_0001_sync 0 l\n")
    (frame,) = with_matches(open_dataset(tmp_path, "kitti", "kitti").frames("train"))
    matches, lidar = (frame.fields[name].read() for name in ("matches", "depth"))
    both = (matches > 0) & (lidar > 0)
    assert both.sum() > 0.8 * (lidar > 0).sum()
    assert np.mean(abs(matches.clip(max=80) - lidar)[both] / lidar[both]) < 0.06


def test_self_train_reads_matches_and_no_depth_of_the_target(plan_of):
    (job,) = plan_of("self-train").jobs
    assert list(job.config.reads["target"].fields) == ["image", "matches"]
    assert {file.suffix for file in job.frames["target"][0].fields["matches"].files} == {".png", ".txt"}
    assert "target" not in plan_of("source-only-frozen").jobs[0].config.reads


def test_replay_draws_the_most_recent_samples_with_their_own_maps():
    torch.manual_seed(0)
    replay = Replay(capacity=3, channels=2, grid=(2, 3))
    for number in range(1, 6):
        replay.add(torch.full((1, 2, 2, 3), float(number)), torch.full((1, 1, 8, 12), 10.0 * number))
        features, maps = replay.draw(60)
        assert set(features.flatten().tolist()) == set(range(max(number - 2, 1), number + 1))
        assert torch.equal(10 * features[:, 0, 0, 0], maps[:, 0, 0])


def test_class_mixing_takes_whole_classes_and_nothing_unlabelled():
    torch.manual_seed(0)
    classes = torch.tensor([*range(11), IGNORE])
    pasted = random_classes(classes.expand(200, 2, 12))
    assert torch.equal(pasted[:, 0], pasted[:, 1])
    assert not pasted[..., -1].any()
    assert pasted[..., :-1].float().mean() == pytest.approx(0.5, abs=0.05)


@given(st.integers(0, 1000))
def test_depth_affine_keeps_every_edge_whatever_its_weights(seed):
    """A checkerboard is too fine for the network to see, so it must come through with its sign."""
    torch.manual_seed(seed)
    field = ColourField(width=4, blocks=1, grid=(4, 4), guided=True)
    for parameter in field.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    board = (torch.arange(64)[:, None] + torch.arange(64)) % 2 * 2.0 - 1
    image, guide = torch.rand(1, 3, 64, 64) - 0.5, torch.rand(1, 1, 64, 64)
    with torch.no_grad():
        change = field(image + 0.4 * board, guide) - field(image, guide)
    assert (change * board > 0).all()


def test_depth_affine_starts_as_the_identity_on_every_pixel(plan_of):
    config = plan_of("depth-affine").jobs[0].config
    photo = np.random.default_rng(0).integers(256, size=(301, 517, 3), dtype=np.uint8)
    model = Model(Predictor(config, build(config)))
    assert model.full_resolution
    np.testing.assert_array_equal(model(photo, np.full(photo.shape[:2], 10.0)), photo)


def test_the_flat_road_is_a_plane_under_kitti_s_camera():
    depth = FlatRoad(Setup((375, 1242), 1, {}, False, True), camera_height=1.65, wall=20.0).predict(
        {"image": torch.rand(1, 3, 375, 1242), "camera": torch.tensor([KITTI_CAMERA])}
    )
    assert depth[0, 0, 300, 17] == pytest.approx(721.54 * 1.65 / (300 - 172.85), rel=0.01)
    assert depth[0, 0, :200].unique().tolist() == [20]


def test_the_flat_road_scores_what_an_independent_script_found(bench, real_data):
    bench("train", "flat-road", "--source", "demo", "--target", real_data / "mini/kitti_raw", "--preset", "small")
    row = next(csv.DictReader(io.StringIO(bench("table", "kitti-depth", "--format", "csv").stdout)))
    assert (float(row["abs_rel"]), float(row["d1"])) == pytest.approx((0.289, 0.634), abs=0.005)


def test_matches_put_the_sky_far_away(real_data, tmp_path):
    (tmp_path / "2011_09_26").symlink_to(real_data / "native/kitti_raw/2011_09_26")
    (tmp_path / "train.txt").write_text("2011_09_26/2011_09_26_drive_0001_sync 0 l\n")
    (frame,) = with_matches(open_dataset(tmp_path, "kitti", "kitti").frames("train"))
    matches = frame.fields["matches"].read()
    assert np.mean(matches[:40, 450:600] > 1000) > 0.9 and matches[220:].max() < 80


def test_self_train_asks_of_what_is_far_only_that_it_lie_beyond_the_range():
    depth = SimpleNamespace(max_depth_m=100.0, head=lambda predicted_m: (predicted_m / 15).log()[:, None])
    predicted_m, given_m = torch.tensor([[20.0, 50, 50, 400, 7]]), torch.tensor([[10.0, 70, 80, 655, 0]])
    expected = (np.log(2) + np.log(70 / 50) + np.log(100 / 50) + 0) / 4
    assert Depth.error(depth, predicted_m, given_m, torch.abs) == pytest.approx(expected)


def test_depth_affine_s_colour_loss_sees_a_tint_and_neither_brightness_nor_content():
    real = torch.rand(2, 3, 8, 8)

    def loss(fake):
        return with_colour_loss(Step({}, {"fake_target": fake}), real).losses["colour"].item()

    assert loss(real.flip(2, 3) + 0.3) == pytest.approx(0, abs=1e-9)
    green = torch.tensor([0, 0.3, 0]).view(3, 1, 1)
    assert loss(real + green) == pytest.approx(10 * (0.1**2 + 0.2**2 + 0.1**2))


def test_depth_affine_s_critics_see_contrast_and_it_runs_no_identity_pass(plan_of):
    objective = build(plan_of("depth-affine").jobs[0].config)
    image = torch.rand(1, 3, 64, 64) - 0.5
    assert objective.target_critic(0.2 * image).std() < 0.5 * objective.target_critic(image).std()
    batches = []
    objective.to_source.register_forward_pre_hook(lambda _, given: batches.append(len(given[0])))
    view = {"image": image, "guide": image[:, :1]}
    assert set(objective.source_half(Batch(view, view, torch.tensor(0.0), {})).losses) == {
        "adversarial",
        "cycle",
        "colour",
    }
    assert batches == [1]
