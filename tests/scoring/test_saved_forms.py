"""Depth as repositories save it scores as the same depth does in a stack of metres."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import distance_transform_edt

import bench as package
from bench.data.layouts import open_dataset


@pytest.fixture(scope="module")
def kitti(real_data):
    return real_data / "mini/kitti_raw"


@pytest.fixture(scope="module")
def frames(kitti):
    return open_dataset(kitti, "kitti", None).frames("test")


@pytest.fixture(scope="module")
def metres(frames):
    """As a fair model's: each frame's LiDAR filled in, made coarse and 10% too far. 16 bits hold it in millimetres."""
    maps = []
    for frame in frames:
        true = frame.fields["depth"].read()[::2, ::2]
        filled = true[tuple(distance_transform_edt(true == 0, return_distances=False, return_indices=True))]
        maps.append(np.asarray(Image.fromarray(filled).resize((40, 12), Image.Resampling.BOX)))
    return (np.rint(np.stack(maps) * 1.1 * 8) / 8).clip(1, 65)


@pytest.fixture
def score(bench, kitti):
    def run(path, *options, fails=False):
        done = bench("score", "kitti-depth", path, "--test", kitti, "--json", *options, fails=fails)
        return done.stderr if fails else json.loads(done.stdout)["metrics"]

    return run


@pytest.fixture
def expected(score, metres, tmp_path):
    np.save(tmp_path / "metres.npy", metres)
    return pytest.approx(score(tmp_path / "metres.npy"), rel=1e-5)


def pictures(folder, names, values):
    folder.mkdir()
    for name, one in zip(names, values, strict=True):
        Image.fromarray(np.rint(one).astype(np.uint16)).save(folder / f"{name}.png")
    return folder


def test_monodepth2_s_disparities(score, metres, expected, kitti, tmp_path):
    np.save(path := tmp_path / "disps.npy", 5.4 / metres)
    assert "add --inverse" in score(path, fails=True)
    assert "--scale 5.4" in score(path, "--inverse", fails=True)
    assert score(path, "--inverse", "--scale", 5.4) == expected
    assert package.score("kitti-depth", path, test=kitti, inverse=True, scale=5.4)["metrics"] == expected


def test_npz_files(score, frames, metres, expected, tmp_path):
    np.savez_compressed(tmp_path / "one.npz", data=metres)
    np.savez(tmp_path / "two.npz", pred=metres, mask=metres > 0)
    np.savez(tmp_path / "each.npz", *metres)
    np.savez(tmp_path / "named.npz", **{frame.name: one for frame, one in zip(frames, metres, strict=True)})
    (tmp_path / "folder").mkdir()
    for number, one in enumerate(metres):
        np.savez(tmp_path / f"folder/{number}.npz", depth=one, intrinsics=np.eye(3))
    assert all("--key" in score(tmp_path / name, fails=True) for name in ("two.npz", "folder"))
    forms = [["one.npz"], ["two.npz", "--key", "pred"], ["each.npz"], ["named.npz"], ["folder", "--key", "depth"]]
    for name, *options in forms:
        assert score(tmp_path / name, *options) == expected
    np.savez(tmp_path / "objects.npz", data=np.array([{}] * len(metres)))
    assert "not a whole .npz file of numbers" in score(tmp_path / "objects.npz", fails=True)


@pytest.mark.parametrize("pattern", ["{drive}_{frame}", "{place}", "{place:010d}", "pred_{next:03d}_depth"])
def test_flat_folders(score, frames, metres, expected, tmp_path, pattern):
    names = [
        pattern.format(drive=frame.group, frame=frame.name[-14:-4], place=place, next=place + 1)
        for place, frame in enumerate(frames)
    ]
    assert score(pictures(tmp_path / "flat", names, metres * 256)) == expected


@pytest.mark.parametrize(("units", "option"), [(1000, "0.001"), (100, "0.01"), (65535 / 80, None), (655.35, None)])
def test_no_common_unit_passes_for_kitti_s(score, metres, expected, tmp_path, units, option):
    folder = pictures(tmp_path / "flat", range(len(metres)), metres * units)
    assert f"--scale {option or ''}".strip() in score(folder, fails=True)
    assert score(folder, "--scale", 1 / units)["abs_rel"] == pytest.approx(expected.expected["abs_rel"], abs=1e-3)


def test_a_weak_model_is_scored_once_its_unit_is_confirmed(score, metres, tmp_path):
    np.save(tmp_path / "far.npy", metres * 2)
    assert "--scale 1 says so" in score(tmp_path / "far.npy", fails=True)
    assert score(tmp_path / "far.npy", "--scale", 1)["abs_rel"] > 0.8


def test_a_stack_in_another_list_s_order(score, frames, metres, expected, tmp_path):
    order = np.random.default_rng(0).permutation(len(frames))
    lines = [f"{frames[at].name.partition('/image_02')[0]} {int(frames[at].name[-14:-4])} l" for at in order]
    np.save(stack := tmp_path / "shuffled.npy", metres[order])
    (listed := tmp_path / "files.txt").write_text("\r\n".join(lines))
    assert "Give that with --list" in score(stack, fails=True)
    assert score(stack, "--list", listed) == expected

    np.save(stack, np.concatenate([metres[order], metres[:1]]))
    assert "--list" in score(stack, fails=True)
    assert "lists 41 frames" in score(stack, "--list", listed, fails=True)
    listed.write_text("\n".join([*lines, "2011_09_26/2011_09_26_drive_0001_sync 0 l"]))
    assert score(stack, "--list", listed) == expected


def test_noisy_predictions_that_know_no_frame_are_not_taken_for_a_wrong_order(score, metres, tmp_path):
    noise = np.random.default_rng(0).lognormal(0, 0.3, metres.shape)
    np.save(tmp_path / "mean.npy", np.median(metres, 0) * noise)
    assert score(tmp_path / "mean.npy")["abs_rel"] > 0.3


def test_median_scaling_gives_its_scale_and_spread(bench, kitti, metres, tmp_path):
    factors = np.random.default_rng(0).uniform(20, 40, len(metres))
    np.save(path := tmp_path / "relative.npy", metres / factors[:, None, None])
    done = bench("score", "kitti-depth", path, "--test", kitti, "--protocol", "median-scaled", "--json")
    details = json.loads(done.stdout)["details"]
    assert details["median_scale"] == pytest.approx(np.median(factors) / 1.1, rel=0.1)
    assert details["scale_spread"] == pytest.approx(np.std(factors) / np.median(factors), abs=0.04)
    assert "compares only with scores fitted in the same way" in done.stderr and "spread of" in done.stderr
