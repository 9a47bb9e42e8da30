from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from bench.data.catalog import Catalog
from bench.errors import BenchError
from bench.metrics.points import Points
from bench.scoring import Truth
from bench.support.files import cache_folder

sizes = st.tuples(st.integers(1, 40), st.integers(1, 40))


def resized(values, size):
    return torch.nn.functional.interpolate(torch.from_numpy(values)[None, None], size, mode="bilinear")[0, 0].numpy()


@given(sizes, sizes)
def test_sampling_equals_a_whole_resize(source, target):
    random = np.random.default_rng(0)
    values, known = random.random(source, np.float32), random.random(target) < 0.5
    assert Points.of(known.astype(np.float32)).sample(values) == pytest.approx(resized(values, target)[known], abs=1e-5)


GARG, EIGEN, WHOLE = np.s_[153:371, 44:1197], np.s_[124:342, 44:1197], np.s_[:, :]


@pytest.mark.parametrize(
    ("benchmark", "protocol", "differences"),
    [
        ("kitti-depth", "default", {}),
        ("kitti-depth", "dacl", {}),
        ("kitti-depth", "gasda", {}),
        ("kitti-depth", "gasda-2019", {"offset": -1}),
        ("kitti-depth", "monodepth", {"offset": 0.25, "inverse": True}),
        ("kitti-depth", "monodepth2", {"offset": 0.25, "inverse": True, "median": True}),
        ("kitti-depth", "t2net", {"offset": 0.25, "minimum": 1, "eight_bit": True}),
        ("kitti-depth", "eigen-crop", {"crop": EIGEN}),
        ("kitti-depth", "no-crop", {"crop": WHOLE}),
        ("kitti-depth", "velodyne-x", {"offset": 0.25}),
        ("kitti-depth", "minimum-1m", {"minimum": 1}),
        ("kitti-depth", "resize-inverse", {"inverse": True}),
        ("kitti-depth", "median-scaled", {"median": True}),
        ("kitti-depth", "improved", {"offset": 2, "crop": WHOLE}),
        ("kitti-stereo", "default", {"crop": WHOLE, "farthest": np.inf}),
        ("kitti-stereo", "monodepth", {"crop": WHOLE, "farthest": np.inf, "inverse": True}),
        ("kitti-stereo", "dacl", {}),
    ],
)
def test_each_protocol_equals_its_dense_definition(frames, scored, benchmark, protocol, differences):
    rule = {"offset": 0, "crop": GARG, "minimum": 0.001, "farthest": 80} | differences
    random = np.random.default_rng(1)
    known = random.random((375, 1242)) < 0.04
    depth = random.uniform(0.5, 100, known.shape).astype(np.float32)
    prediction = random.uniform(0.2, 120, (24, 80)).astype(np.float32)
    fields = {"depth": 0, "depth_velodyne": 0.25, "depth_improved": 2}
    truth = Truth(frames(**{name: [(depth + offset) * known] for name, offset in fields.items()}))

    stored = (prediction.clip(0, 80) / 80 * 255).astype(np.uint8) / 255 * 80 if "eight_bit" in rule else prediction
    full = 1 / resized(1 / stored, known.shape) if "inverse" in rule else resized(stored, known.shape)
    g, p = ((depth + rule["offset"]) * known)[rule["crop"]], full[rule["crop"]]
    mask = (g > rule["minimum"]) & (g < rule["farthest"])
    g, p = g[mask], p[mask]
    p = (p * (np.median(g) / np.median(p) if "median" in rule else 1)).clip(rule["minimum"], 80)
    expected = {
        "abs_rel": np.mean(abs(g - p) / g),
        "sq_rel": np.mean((g - p) ** 2 / g),
        "rmse": np.mean((g - p) ** 2) ** 0.5,
        "rmse_log": np.mean((np.log(g) - np.log(p)) ** 2) ** 0.5,
    } | {f"d{n}": np.mean(np.maximum(g / p, p / g) < 1.25**n) for n in (1, 2, 3)}
    result = scored(benchmark, truth, [prediction], protocol)
    assert result.metrics == pytest.approx(expected, rel=1e-4, abs=2e-4)
    assert result.per_image[0]["pixels"] == mask.sum()


def test_images_weigh_equally_and_limits_are_strict(frames, scored):
    depths = [np.array([[8, 8, 8, 80]], np.float32), np.array([[20, 0, 0, 0]], np.float32)]
    result = scored("kitti-depth", Truth(frames(depth=depths)), [np.full((1, 4), 10.0)] * 2, "no-crop")
    assert (result.metrics["rmse"], result.metrics["d1"], result.details["scored_pixels"]) == (6, 0, 4)


@pytest.mark.parametrize("protocol", ["default", "resize-inverse", "median-scaled"])
@pytest.mark.parametrize("value", [0, -3])
def test_a_useless_run_still_gets_its_score(frames, scored, protocol, value):
    truth = Truth(frames(depth=[np.full((20, 40), 10, np.float32)]))
    assert scored("kitti-depth", truth, [np.full((4, 4), value, np.float32)], protocol).metrics["abs_rel"] >= 0


def test_an_empty_mask_is_an_error(frames, scored):
    depth = np.full((20, 40), 60, np.float32)
    with pytest.raises(BenchError, match=r"0.png has no ground truth between 0.001 and 50 m"):
        scored("kitti-depth", Truth(frames(depth=[depth])), [depth], cap=50)


def test_improved_truth_is_scored_where_it_exists(frames, scored):
    depths = [np.full((4, 4), 10, np.float32)] * 3
    truth = Truth(frames(depth_improved=depths))
    truth.frames[1].fields["depth_improved"].files[0].unlink()
    assert [row["frame"] for row in scored("kitti-depth", truth, depths, "improved").per_image] == ["0.png", "2.png"]


def test_lidar_points_are_cached_by_content_and_mended(real_data, results, scored, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    frame = Catalog(results).open(str(real_data / "native/kitti_raw"), "kitti").frames("test")[0]
    field, scan = frame.fields["depth"], tmp_path / "scan.bin"
    scan.write_bytes(field.files[0].read_bytes())
    truth = Truth([replace(frame, fields={"depth": replace(field, files=(scan, *field.files[1:]))})])

    def run():
        return scored("kitti-depth", truth, [np.full((8, 8), 15.0)]).metrics

    first = run()
    (entry,) = cache_folder("lidar").iterdir()
    whole, written = entry.read_bytes(), entry.stat().st_ino
    assert run() == first and entry.stat().st_ino == written
    for damaged in (b"", whole[:1000], whole[:-5000] + bytes(5000)):
        entry.write_bytes(damaged)
        assert run() == first and entry.read_bytes() == whole
    (np.fromfile(scan, np.float32) * 2).tofile(scan)
    assert run() != first
