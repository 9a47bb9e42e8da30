import numpy as np
import pytest
from scipy import stats

from bench.report import differences
from bench.report.samples import Sample
from bench.report.statistics import Measurement, interval, seed_margin
from bench.schema.records import Entry
from bench.schema.tables import Column, Table

CLASSES = ("car", "road", "sky")


def measurement(values, groups, **more):
    rows = [{"frame": f"f{i}", "group": g, "error": v} for i, (g, v) in enumerate(zip(groups, values, strict=True))]
    return Measurement({"error": float(np.mean(values)), **more}, rows)


def drives(sizes):
    return [f"drive{number}" for number, size in enumerate(sizes) for _ in range(size)]


def miou(counts):
    """From frames x (tp, fp, fn) x classes."""
    tp, fp, fn = counts.sum(0)
    return float(np.mean([100 * t / (t + p + n) for t, p, n in zip(tp, fp, fn, strict=True) if t + n]))


def segmentation(counts, groups):
    keys = [f"{kind}_{name}" for kind in ("tp", "fp", "fn") for name in CLASSES]
    rows = [
        {"frame": f"f{i}", "group": group, "miou": 0, **dict(zip(keys, own.ravel().tolist(), strict=True))}
        for i, (group, own) in enumerate(zip(groups, counts, strict=True))
    ]
    return Measurement({"miou": miou(counts)}, rows)


@pytest.mark.parametrize(
    ("sizes", "between_drives"),
    [
        ([6] * 8, 1),
        ([1, 2, 3, 4, 7, 8, 13, 30], 1),
        ([1, 2, 3, 4, 7, 8, 13, 30], 0),
        ([12, 12, 12, 12, 11, 6, 3, 1, 1], 1),
        ([3] * 28, 1),
    ],
)
def test_the_interval_covers_the_true_difference(sizes, between_drives):
    random, groups, covered = np.random.default_rng(1), drives(sizes), []
    for _ in range(600):
        scene = np.repeat(random.normal(0, 5, len(sizes)), sizes)
        gain = 0.3 + np.repeat(random.normal(0, between_drives, len(sizes)), sizes) + random.normal(0, 1, len(groups))
        found = interval([measurement(scene + gain, groups)], "error", [measurement(scene, groups)])
        covered.append(found.low <= 0.3 <= found.high)
    assert 0.925 <= np.mean(covered) <= 0.99


def test_the_interval_covers_the_true_miou():
    random, sizes = np.random.default_rng(2), [1, 2, 3, 4, 4, 5, 6, 8, 10]

    def counts(sizes):
        recall = np.repeat(random.beta(8, 3, (len(sizes), 3)), sizes, 0)
        pixels = random.poisson([200, 5000, 2000], recall.shape)
        hits = random.binomial(pixels, recall)
        return np.stack([hits, random.poisson(100, recall.shape), pixels - hits], 1)

    true = miou(counts([1] * 100_000))
    found = [interval([segmentation(counts(sizes), drives(sizes))], "miou") for _ in range(500)]
    assert 0.925 <= np.mean([one.low <= true <= one.high for one in found]) <= 0.99


def test_equal_drives_give_the_paired_t_interval_of_their_means():
    first, second = np.random.default_rng(3).normal(size=(2, 8, 5))
    groups = drives([5] * 8)
    found = interval([measurement(second.ravel(), groups)], "error", [measurement(first.ravel(), groups)])
    low, high = stats.ttest_rel(second.mean(1), first.mean(1)).confidence_interval()
    assert found.value == pytest.approx((low + high) / 2)
    assert found.high - found.low == pytest.approx(high - low, rel=0.04)
    assert found.resampled == "8 drives"


def test_repeating_each_frame_of_a_drive_does_not_narrow_the_interval():
    values = np.random.default_rng(4).normal(size=9)
    few = interval([measurement(values, drives([1] * 9))], "error")
    many = interval([measurement(np.repeat(values, 20), drives([20] * 9))], "error")
    assert (many.low, many.high) == pytest.approx((few.low, few.high))


def test_frames_without_a_drive_are_resampled_singly():
    values = np.random.default_rng(5).normal(size=40)
    found = interval([measurement(values, [""] * 40)], "error")
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval(), abs=0.015)
    assert found.resampled == "40 single frames without a drive"
    mixed = interval([measurement(values, drives([19, 19]) + [None] * 2)], "error")
    assert mixed.resampled == "2 drives and 2 single frames without a drive"


def test_miou_is_recomputed_from_counts_in_each_resample():
    random = np.random.default_rng(6)
    counts = random.integers(0, 1000, (6, 3, 3))
    counts[1:, [0, 2], 0] = 0  # cars are in one frame only, so some resamples have none
    draws = random.multinomial(6, [1 / 6] * 6, 50)
    resampled = segmentation(counts, [None] * 6).ratios("miou").at(draws)
    assert resampled == pytest.approx([miou(np.repeat(counts, times, 0)) for times in draws])


def test_no_interval_where_resampling_would_mislead():
    values, groups = np.arange(8.0), drives([2] * 4)
    whole = measurement(values, groups, fid=30.0)
    assert interval([whole], "fid") is None
    assert interval([measurement(values, ["only"] * 8)], "error") is None
    assert interval([Measurement({"error": 7.0}, whole.per_image)], "error") is None  # a maximum, and no mean
    assert interval([whole, Measurement({"error": None}, whole.per_image)], "error") is None
    assert interval([whole], "error", [measurement(values[:6], groups[:6])]) is None


def test_the_margin_over_seeds_is_welchs():
    first, second = [1.0, 1.4, 0.9], [2.0, 2.9, 1.2, 2.2]
    low, high = stats.ttest_ind(second, first, equal_var=False).confidence_interval()
    assert seed_margin(first, second) == pytest.approx((high - low) / 2)
    low, high = stats.ttest_ind(second, [1.0]).confidence_interval()
    assert seed_margin([1.0], second) == pytest.approx((high - low) / 2)
    assert seed_margin([1.0], [2.0]) is None
    assert seed_margin([1.0, 1.0], [2.0, 2.0]) == 0


def side(*offsets, details=None, wobble=0.01):
    """A seed for each offset."""
    values = np.arange(16.0) + wobble * np.tile([1, 1, -1, -1], 4)
    found = [measurement(values + offset, drives([2] * 8), fid=30 + offset) for offset in offsets]
    about = {"method": "m", "label": "M", "task": "t", "preset": "", "supervision": "", "recipe": ""}
    entries = [Entry(**about, seed=seed, data={}, stages=()) for seed in range(len(found))]
    seeds = [Sample(entries[i], "default", None, one.metrics, details=details or {}) for i, one in enumerate(found)]
    return differences.Side(seeds, found)


def compared(baseline, other):
    columns = {"error": Column(label="E", better="lower"), "fid": Column(label="F", better="lower", basis="network")}
    return differences.compare("b", "data", Table(title="T", columns=columns), baseline, other)


@pytest.mark.parametrize(
    ("baseline", "other", "error", "fid"),
    [
        (side(0), side(-1), "better", "unknown"),
        (side(0), side(0), "within noise", "unknown"),
        (side(0), side(0.1, wobble=2), "within noise", "unknown"),
        (side(0, 0.1, -0.1), side(1, 1.1, 0.9), "worse", "worse"),
        (side(0, 2, -2), side(1, 3, -1), "within noise", "within noise"),
    ],
)
def test_a_difference_counts_only_beyond_both_kinds_of_noise(baseline, other, error, fid):
    found = compared(baseline, other)
    assert (found.metrics["error"].verdict, found.metrics["fid"].verdict) == (error, fid)
    assert found.metrics["fid"].interval is None
    assert ("Within noise" in differences.render(found)) == (error == "within noise")


def test_one_seed_is_said_beside_the_verdict():
    assert "better (one seed)" in differences.render(compared(side(0), side(-1)))


def test_distances_from_different_networks_are_not_compared():
    found = compared(side(0, details={"network": "a"}), side(1, details={"network": "b"})).metrics["fid"]
    assert found.difference is None
    assert "different ways" in found.reason


def test_a_seed_without_a_value_is_not_dropped():
    other = side(1, 2)
    other.seeds[1].metrics["error"] = None
    found = compared(side(0, 0.1), other).metrics["error"]
    assert found.difference is None
    assert "No value for seed 1" in found.reason
