"""Complete depth, on a street whose true depth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, maximum_filter

from bench.data.guide import as_distance, from_estimate, from_map
from bench.schema.data import KITTI_CAMERA
from bench.schema.records import DepthSource

HEIGHT, WIDTH, HORIZON = 240, 480, 120
BLUE, NIGHT = (110, 160, 220), (8, 8, 16)


def street(sky=BLUE):
    """A road, a hedge at 60 m and a car at 10 m. The sky's depth is infinite."""
    photo = np.full((HEIGHT, WIDTH, 3), sky, float)
    depth_m = np.full((HEIGHT, WIDTH), np.inf, np.float32)
    photo[HORIZON + 8 :], depth_m[HORIZON + 8 :] = 90, 480 / np.arange(8, HEIGHT - HORIZON)[:, None]
    photo[80 : HORIZON + 8], depth_m[80 : HORIZON + 8] = (40, 80, 40), 60
    photo[100:168, 200:290], depth_m[100:168, 200:290] = (150, 30, 30), 10
    noise = np.random.default_rng(0).normal(0, 1, photo.shape)
    return (photo + noise).round().clip(0, 255).astype(np.uint8), depth_m


def source(**calibration):
    return DepthSource(kind="model", spec="", label="", id="", metric=True, **calibration)


def left(depth_m, visibility_m=50):
    return 0.05 ** (depth_m / visibility_m)


@pytest.mark.parametrize("sky_m", [20, 45, 80])
def test_the_sky_is_far_wherever_an_estimator_puts_it(sky_m):
    photo, depth_m = street()
    estimate = gaussian_filter(1 / np.where(np.isinf(depth_m), np.float32(sky_m), depth_m), 2)
    distance = as_distance(from_estimate(estimate, photo, source(range_m=80)))
    assert left(distance[np.isinf(depth_m)], 1000).max() < 0.05


def test_what_an_estimator_puts_at_the_end_of_its_range_is_far():
    photo = np.full((64, 64, 3), 40, np.uint8)
    found = [
        np.median(as_distance(from_estimate(np.full((8, 8), 1 / metres, np.float32), photo, source(range_m=80))))
        for metres in (10, 55, 70, 77)
    ]
    assert found[:2] == pytest.approx([10, 55], rel=1e-3) and 100 < found[2] < 300 and left(found[3], 1000) < 0.05


def test_a_blurred_and_fattened_estimate_leaves_no_halo():
    photo, depth_m = street()
    estimate = gaussian_filter(maximum_filter(1 / depth_m, 3), 2)
    around_the_car = np.s_[92:126, 190:300]
    before, after = (
        np.abs(left(as_distance(inverse)) - left(depth_m))[around_the_car]
        for inverse in (estimate, from_estimate(estimate, photo, source()))
    )
    assert np.percentile(before, 99) > 0.3 and np.percentile(after, 99) < 0.08


def test_a_post_that_the_photo_does_not_show_has_an_outline_and_no_glow():
    photo, estimate = np.full((HEIGHT, WIDTH, 3), 20, np.uint8), np.full((HEIGHT, WIDTH), 1 / 60, np.float32)
    estimate[:, 220:260] = 1 / 8
    row = left(as_distance(from_estimate(gaussian_filter(estimate, 4), photo, source())))[100]
    assert row[240] > 0.5 and np.sum((row > 0.1) & (row < 0.4)) <= 2 * 5


def test_holes_take_the_depth_of_their_own_surface():
    photo, depth_m = street()
    measured = np.where(np.random.default_rng(0).random(depth_m.shape) < 0.1, 0, depth_m.clip(max=30_000))
    measured[100:168, 188:200] = measured[:, :20] = measured[-8:] = measured[:60] = 0  # an occlusion, and the borders
    measured[60:80] = 60  # the hedge, smeared over the sky
    error = np.abs(left(as_distance(from_map(measured, lambda: photo))) - left(depth_m))
    assert error.mean() < 0.01 and np.percentile(error, 99.9) < 0.12


def test_a_dark_sky_without_depth_is_far():
    photo, depth_m = street(NIGHT)
    distance = as_distance(from_map(np.nan_to_num(depth_m, posinf=0), lambda: photo))
    assert left(distance[np.isinf(depth_m)], 1000).max() < 0.05


@pytest.mark.parametrize("end_m", [80, 255.99, 655.35])
def test_a_map_without_holes_is_exact_and_far_where_it_was_clipped(end_m):
    _, depth_m = street()
    distance, sky = as_distance(from_map(depth_m.clip(max=end_m), None)), np.isinf(depth_m)
    np.testing.assert_allclose(distance[~sky], depth_m[~sky], rtol=1e-5)
    assert left(distance[sky], 1000).max() < 0.05


def test_a_white_lorry_that_reaches_the_top_is_no_sky():
    photo, depth_m = street()
    photo[:200, 340:], depth_m[:200, 340:] = 235, 6
    assert as_distance(from_estimate(1 / depth_m, photo, source()))[:190, 350:] == pytest.approx(6, rel=0.1)


def test_a_longer_lens_puts_all_farther_away():
    photo, depth_m = street()
    learnt, longer = source(focal_y=KITTI_CAMERA.focal_y), KITTI_CAMERA._replace(focal_y=2 * KITTI_CAMERA.focal_y)
    cars = [1 / from_estimate(1 / depth_m, photo, learnt, optics)[130, 245] for optics in (KITTI_CAMERA, longer, 0.48)]
    assert cars == pytest.approx([10, 20, 5], rel=0.03)


@given(st.integers(2, 70), st.integers(2, 70), st.sampled_from([0, 0.5, 1]), st.integers(0, 1000))
def test_any_picture_and_map_give_finite_depth_no_nearer_than_the_nearest_given(height, width, holes, seed):
    random = np.random.default_rng(seed)
    colours = random.integers(256, size=(height, width, 3) if seed % 2 else 3, dtype=np.uint8)
    photo = np.broadcast_to(colours, (height, width, 3))[:, ::-1]
    depth_m = 10 ** random.uniform(-6, 5, (5, 9)).astype(np.float32)
    measured = depth_m * (random.random(depth_m.shape) >= holes)
    for inverse in from_map(measured, lambda: photo), from_estimate(1 / depth_m - 0.1, photo, source(range_m=80)):
        distance = as_distance(inverse)
        assert np.isfinite(distance).all() and distance.min() >= 0.99 * depth_m.min()
