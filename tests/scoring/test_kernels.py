import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from bench.metrics import distribution, kernels
from bench.metrics.kernels import Units
from bench.report.statistics import Measurement, interval

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "intervals.py"))
listed = SIMULATION["frames"]


def measured(outputs, targets, units):
    value, jackknife = kernels.distance(kernels.energy, outputs, targets, units)
    return Measurement({"d": value}, [], details={kernels.stored_as("d"): jackknife.model_dump()})


def test_the_distances_equal_scipys_and_torch_fidelitys(monkeypatch):
    monkeypatch.setattr(kernels, "ROWS", 7)
    first, second = np.random.default_rng(0).normal(size=(2, 20, 5)) + np.array([0, 0.5])[:, None, None]
    expected = 2 * cdist(first, second[:13]).mean() - pdist(first).mean() - pdist(second[:13]).mean()
    assert kernels.distance(kernels.energy, first, second[:13], Units.independent(20, 13))[0] == pytest.approx(expected)
    found, _ = kernels.distance(kernels.cubic, first, second, Units.independent(20, 20))
    assert found == pytest.approx(distribution.kid(first, second))


@pytest.mark.parametrize("twins", [False, True])
def test_few_pictures_from_few_drives_give_no_bias(twins):
    random, values = np.random.default_rng(0), []
    units = Units.of(listed("input", [3] * 4), listed("input" if twins else "target", [3] * 4))
    for _ in range(1000):
        drives = random.normal(size=(2, 4, 5)).repeat(3, 1)
        first, second = (drives[0] if twins else drives) + random.normal(size=drives.shape) / 2
        values.append(kernels.distance(kernels.energy, first, second, units)[0])
    assert abs(np.mean(values)) < 3 * np.std(values) / np.sqrt(len(values))


def test_the_shifts_are_those_of_leaving_each_drive_out():
    random = np.random.default_rng(0)
    sides = listed("a", [2, 3, 4, 3]), listed("a", [2, 2]) + listed("b", [3, 1, 1])  # two drives are on both sides
    features = [random.normal(size=(len(side), 4)) for side in sides]
    whole, jackknife = kernels.distance(kernels.energy, *features, Units.of(*sides))
    expected = []
    for unit in dict.fromkeys(one.group or one.name for side in sides for one in side):
        kept = [np.array([(one.group or one.name) != unit for one in side]) for side in sides]
        rest = Units.of(*(np.array(side)[keep] for side, keep in zip(sides, kept, strict=True)))
        value, _ = kernels.distance(kernels.energy, features[0][kept[0]], features[1][kept[1]], rest)
        expected.append((value - whole) * np.sqrt(min(keep.mean() for keep in kept)))
    assert jackknife.outputs.shifts + jackknife.targets.shifts == pytest.approx(expected, rel=1e-4)
    assert (jackknife.outputs.drives, jackknife.targets.drives, jackknife.targets.single_frames) == (4, 3, 2)


@pytest.mark.parametrize("sizes", [([9], [1] * 9), ([1] * 9, [4, 5])])
def test_two_drives_give_a_value_and_no_interval(sizes):
    features = np.random.default_rng(0).normal(size=(2, 9, 4))
    found = kernels.distance(kernels.energy, *features, Units.of(listed("a", sizes[0]), listed("b", sizes[1])))
    assert found == (kernels.distance(kernels.energy, *features, Units.independent(9, 9))[0], None)


def test_a_large_set_is_stored_in_few_numbers_with_about_the_same_interval(monkeypatch):
    first, second = np.random.default_rng(0).normal(size=(2, 600, 4))
    folded = measured(first + 1, second, Units.independent(600, 600))
    assert len(folded.jackknife("d").targets.shifts) == kernels.STORED_SHIFTS
    monkeypatch.setattr(kernels, "STORED_SHIFTS", 600)
    short, full = (interval([one], "d") for one in (folded, measured(first + 1, second, Units.independent(600, 600))))
    assert short.high - short.low == pytest.approx(full.high - full.low, rel=0.2)


@pytest.mark.parametrize("kernel", [kernels.energy, kernels.cubic])
@pytest.mark.parametrize("case", ["41 frames of 9 drives; 100", "41 frames of 9 drives; their twins"])
def test_the_intervals_cover_the_truth(kernel, case):
    alone, difference = SIMULATION["coverage"](kernel, 300, **SIMULATION["CASES"][case])
    assert 0.89 <= alone <= 0.99 and 0.89 <= difference <= 0.99


def test_pairing_removes_the_noise_that_two_methods_share():
    outputs, targets = np.random.default_rng(0).normal(size=(2, 40, 4))
    near, far = (measured(outputs + offset, targets, Units.independent(40, 40)) for offset in (1, 1.05))
    assert interval([near], "d").high > far.metrics["d"]
    assert interval([near], "d", [far]).high < 0
    over_seeds, single = interval([near, near], "d", [far]), interval([near], "d", [far])
    assert (over_seeds.low, over_seeds.high) == pytest.approx((single.low, single.high))


def test_scores_of_other_pictures_or_without_a_jackknife_are_not_paired():
    outputs, targets = np.random.default_rng(0).normal(size=(2, 9, 4))
    own, other = (measured(outputs, targets, Units.of(listed("a", [3] * 3), listed(name, [1] * 9))) for name in "bc")
    damaged = Measurement(own.metrics, [], details={kernels.stored_as("d"): {"outputs": "?"}})
    for baseline in (other, damaged, Measurement(own.metrics, [])):
        assert interval([own], "d", [baseline]) is None and interval([baseline], "d", [own]) is None
