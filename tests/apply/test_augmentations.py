"""The controls that stand for the augmentation libraries' fog."""

import json
from itertools import product

import av
import cv2
import numpy as np
import pytest
import torch
from numpy.random import default_rng

import bench as package
from bench.data.images import read_photo
from bench_plugins.translators.augmentations import PatchFog, PlasmaFog, discs, plasma, under_discs

each_control = pytest.mark.parametrize("method", ["plasma-fog", "patch-fog"])


def diamond_square(side, decay, random):
    """The textbook's algorithm, a point at a time."""
    heights, step, amplitude = np.zeros((side, side)), side, 1.0
    while step > 1:
        half = step // 2
        diagonal, straight = list(product((-half, half), repeat=2)), [(0, half), (0, -half), (half, 0), (-half, 0)]
        for (top, left), around in ((half, half), diagonal), ((0, half), straight), ((half, 0), straight):
            for y, x in product(range(top, side, step), range(left, side, step)):
                mean = np.mean([heights[(y + down) % side, (x + across) % side] for down, across in around])
                heights[y, x] = mean + amplitude * (2 * random.random(dtype=np.float32) - 1)
        step, amplitude = half, amplitude / decay**2
    return (heights - heights.min()) / np.ptp(heights)


@pytest.mark.parametrize(("severity", "weight", "decay"), [(1, 1.5, 2), (3, 2.5, 1.7), (5, 3, 1.4)])
def test_plasma_fog_is_its_formula(scene, severity, weight, decay):
    photo, fractal = scene(19, 27), diamond_square(32, decay, default_rng(1))
    np.testing.assert_allclose(plasma(27, decay, default_rng(1)), fractal, atol=1e-6)
    x = photo / 255
    expected = np.uint8(255 * (x + weight * fractal[:19, :27, None]) * x.max() / (x.max() + weight))
    found = PlasmaFog(None, severity=severity).augment(photo, default_rng(1))
    assert np.abs(found - expected.astype(int)).max() <= 1
    assert (found == expected).mean() > 0.99


def test_counting_discs_is_blending_each_in_turn(scene):
    photo = blended = scene(120, 100)
    circles = discs(120, 100, 0.7, default_rng(0))
    for column, row, radius in circles.tolist():
        white = cv2.circle(blended.copy(), (column, row), radius, (255, 255, 255), cv2.FILLED)
        blended = cv2.addWeighted(white, 0.056, blended, 0.944, 0)
    assert blended.mean() > photo.mean() + 10
    np.testing.assert_array_equal(under_discs(photo, circles, 0.056), blended)


def test_strong_fog_has_no_disc_for_a_wide_picture():
    assert len(discs(375, 1242, 0.9, default_rng(0))) == 30  # one box of 3.4 cells
    assert len(discs(375, 1242, 0.95, default_rng(0))) == 0


def test_patch_fog_has_the_library_s_statistics():
    """The figures are of albumentations 2.0.8, over 3,000 draws on this picture."""
    black = np.zeros((96, 128, 3), np.uint8)
    mean = np.mean([PatchFog(None).augment(black, default_rng(seed)) for seed in range(1000)], 0)
    assert mean.mean() == pytest.approx(23.8, rel=0.07)
    assert mean[32:64, 48:80].mean() / mean.mean() == pytest.approx(2.01, rel=0.02)


@each_control
def test_fog_follows_the_picture_and_the_seed_and_not_the_batch(method, results, scene):
    model = package.load(method, results=results)
    photo, other = scene(), scene()
    other[0, 0, 0] += 1
    alone = model(photo)
    assert np.abs(model(other) - alone.astype(int)).mean() > 1
    assert np.abs(package.load(method, results=results, seed=1)(photo) - alone.astype(int)).mean() > 1

    torch.manual_seed(5)
    _, second = model.predict([model.prepare(one, {}) for one in (other, photo)], [other, photo])
    np.testing.assert_array_equal(model.finish(photo, second), alone)
    np.testing.assert_array_equal(package.load(method, results=results)(photo), alone)


@each_control
def test_pictures_and_video_need_no_run_and_no_depth(bench, method, results, picture, clip, tmp_path):
    photo = read_photo(picture(tmp_path / "in/a.png", 37, 75))
    clip(tmp_path / "in/b.mp4", 3)
    bench("translate", method, tmp_path / "in", tmp_path / "out", "--seed", 2)
    model = package.load(method, results=results, seed=2)
    np.testing.assert_array_equal(read_photo(tmp_path / "out/a.png"), model(photo))
    with av.open(tmp_path / "out/b.mp4") as video:
        assert [(frame.height, frame.width) for frame in video.decode(video=0)] == [(48, 64)] * 3


def test_both_stress_a_model(bench, picture, tmp_path):
    (tmp_path / "mine.py").write_text("def dark(photo):\n    return (photo.mean(2) < 128).astype(int)\n")
    options = "--translator", "plasma-fog", "patch-fog", "--model", f"{tmp_path / 'mine.py'}:dark", "--strength", "0,1"
    found = json.loads(bench("stress", picture(tmp_path / "a.png"), *options, "--json").stdout)
    assert [one["agreement"] < 1 for one in found["conditions"]] == [False, False, True, False, True]


def test_what_they_cannot_do_is_refused(bench, picture, tmp_path):
    assert "random fog" in bench("export", "patch-fog", tmp_path / "a.pt2", fails=True).stderr
    assert not (tmp_path / "a.pt2").exists()
    command = "translate", "plasma-fog", picture(tmp_path / "a.png", 16, 16385), tmp_path / "b.png"
    assert "severity=6" in bench(*command, "--set", "severity=6", fails=True).stderr
    assert "16,384 pixels a side" in bench(*command, fails=True).stderr
