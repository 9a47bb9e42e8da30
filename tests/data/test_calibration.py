import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.data.calibration import read_matrix
from bench.data.layouts import open_dataset
from bench.errors import BenchError


def test_projection_of_known_points(kitti):
    [frame] = open_dataset(kitti(), "kitti", None).frames("test")
    pixels = ([248, 233, 177], [614, 502, 701])
    depth = frame.fields["depth"].read()
    assert (depth.shape, depth.dtype, np.count_nonzero(depth)) == ((375, 1242), np.float32, 3)
    np.testing.assert_allclose(depth[pixels], [9.7196, 19.7142, 39.7278], atol=1e-4)
    assert frame.fields["depth_velodyne"].read()[pixels].tolist() == [10, 20, 40]
    assert frame.fields["stereo"].read() * 1242 == pytest.approx(384.3815, abs=1e-3)


def test_nearest_point_wins_and_others_are_dropped(kitti):
    [frame] = open_dataset(kitti(), "kitti", None).frames("test")
    depth = frame.fields["depth_velodyne"]
    points = [[40.01, -5, 0, 0], [40, -5, 0, 0], [40.02, -5, 0, 0], [-9, 0, 0, 0], [5, 90, 0, 0], [np.nan, 0, 0, 0]]
    np.array(points, "<f4").tofile(depth.files[0])
    assert depth.read().sum() == 40
    depth.files[0].write_bytes(b"cut short")
    with pytest.raises(BenchError, match="not a whole LiDAR scan"):
        depth.read()


@pytest.mark.parametrize("folder", ["native/kitti_raw", "mini/kitti_raw"])
def test_real_scans_give_the_reference_pixel_counts(real_data, folder):
    expected = json.loads((real_data / "expected.json").read_text())[folder]
    frames = open_dataset(real_data / folder, "kitti", "kitti").frames("test")
    for field, cap, key in [
        ("depth", 80, "default_cap80"),
        ("depth", 50, "default_cap50"),
        ("depth_velodyne", 80, "velodyne_x_resize_inverse_cap80"),
    ]:
        crops = np.array([frame.fields[field].read()[153:371, 44:1197] for frame in frames])
        assert np.count_nonzero((crops > 0.001) & (crops < cap)) == expected[key]["scored_pixels"]


@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=12, max_size=12),
    gap=st.text(" \t", min_size=1, max_size=3),
    end=st.sampled_from(["\n", "\r\n", "\r", " \n\n"]),
    mark=st.sampled_from(["", "\ufeff"]),
    order=st.permutations(range(3)),
)
def test_spelling_does_not_change_a_matrix(tmp_path_factory, values, gap, end, mark, order):
    lines = [f"P:{gap}{gap.join(map(repr, values))}", "calib_time: 09-Jan-2012 13:57:47", "P_other: 1"]
    path = tmp_path_factory.getbasetemp() / "calibration.txt"
    path.write_bytes((mark + end.join(lines[index] for index in order)).encode())
    assert read_matrix(path, "P", 3, 4).tolist() == [values[:4], values[4:8], values[8:]]


@given(st.binary(max_size=30) | st.text("T: 1.,e-naif\n", max_size=20).map(lambda text: f"T:{text}".encode()))
def test_any_bytes_give_a_matrix_or_a_message(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "calibration.txt"
    path.write_bytes(content)
    try:
        assert np.isfinite(read_matrix(path, "T", 2)).sum() == 2
    except BenchError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("text", ["R: 1 2 3", "T: 1 2", "T: 1,5 2 3", "T: 1 nan 3", "T: 1 2 3\nT: 1 2 4"])
def test_a_bad_line_is_named(tree, text):
    with pytest.raises(BenchError, match="'T:'"):
        read_matrix(tree({"calib.txt": text}) / "calib.txt", "T", 3)
