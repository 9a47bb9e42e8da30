"""The fog model on footage: its default depth, its airlight, the lens and the mask."""

import numpy as np
import pytest
from PIL import Image

import bench as package
from bench.data.images import read_photo


def test_metres_default_to_a_metric_model(bench, picture, tmp_path):
    photo = picture(tmp_path / "a.png")
    for options in [], ["--visibility", 80]:
        message = bench("translate", "physical-fog", photo, tmp_path / "b.png", *options, fails=True).output
        assert "Depth-Anything-V2-Metric-Outdoor-Small-hf" in message  # which cannot be had offline


@pytest.mark.parametrize(("sky", "grey"), [((110, 160, 200), 200), ((255, 255, 255), 222), ((10, 10, 30), 30)])
def test_the_fog_is_a_flat_grey_as_bright_as_the_sky(results, sky, grey):
    photo, depth_m = np.full((64, 64, 3), 20, np.uint8), np.full((64, 64), 10, np.float32)
    photo[:32], depth_m[:32] = sky, 655.35
    foggy = package.load("physical-fog", results=results, settings={"visibility": 1000})(photo, depth_m)
    assert np.unique(foggy[:32]).tolist() == [grey]


def test_smooth_fog_has_no_bands(results):
    """Across a band the mean of a row would stand still and then jump by a whole level."""
    depth_m = np.tile(np.linspace(50, 52, 64, dtype=np.float32)[:, None], 512)
    model = package.load("physical-fog", results=results, settings={"visibility": 50, "airlight": 0.8})
    model.optics = 100.0  # parallel rays
    rows = model(np.zeros((64, 512, 3), np.uint8), depth_m).mean((1, 2))
    assert rows == pytest.approx(204 * (1 - 0.05 ** (depth_m[:, 0] / 50)), abs=0.05)


def test_a_narrower_view_is_deeper_in_the_fog(bench, trained, picture, tmp_path):
    photo, contrast = picture(tmp_path / "a.png"), []
    command = ("translate", "physical-fog", photo, tmp_path / "b.png", "--set", "depth=source-only", "--overwrite")
    assert "--fov" in bench(*command).stderr
    for fov in 100, 50:
        assert "--fov" not in bench(*command, "--fov", fov).stderr
        contrast.append(read_photo(tmp_path / "b.png").std())
    assert contrast[1] < 0.8 * contrast[0]
    assert "5 to 170" in bench(*command, "--fov", 0, fails=True).output


def save_mask(path, form):
    kept = np.zeros((96, 128), np.uint8)
    kept[72:] = 1
    forms = {
        "grey": 255 * kept,
        "zeros and ones": kept,
        "16 bits": kept.astype(np.uint16) * 65535,
        "black paint on a clear layer": np.dstack([0 * kept] * 3 + [255 * kept]),
    }
    Image.fromarray(forms[form]).save(path)
    return path


@pytest.mark.parametrize("form", ["grey", "zeros and ones", "16 bits", "black paint on a clear layer"])
@pytest.mark.parametrize("method", ["physical-fog", "cyclegan"])
def test_what_is_masked_stays_as_it_is(bench, trained, own_data, tmp_path, method, form):
    bench("translate", method, own_data, tmp_path / "all")
    bench("translate", method, own_data, tmp_path / "masked", "--mask", save_mask(tmp_path / "mask.png", form))
    clear, whole, masked = (
        read_photo(root / "images/0.png") for root in (own_data, tmp_path / "all", tmp_path / "masked")
    )
    assert np.array_equal(masked[37:], clear[37:]) and not np.array_equal(whole[37:], clear[37:])
    assert np.array_equal(masked[:35], whole[:35])


def test_a_mask_of_other_footage_or_of_nothing_is_refused_before_any_work(bench, picture, clip, tmp_path):
    mask = save_mask(tmp_path / "mask.png", "grey")
    for footage in picture(tmp_path / "a.png", 32, 96), clip(tmp_path / "a.mp4", size=(32, 96)):
        output = bench("translate", "identity", footage, tmp_path / "out", "--mask", mask, fails=True).output
        assert "128 x 96" in output and "96 x 32" in output
    Image.new("L", (96, 32)).save(mask)
    assert (
        "same all over" in bench("translate", "identity", footage, tmp_path / "out", "--mask", mask, fails=True).output
    )
    assert not (tmp_path / "out").exists()


def test_a_stress_test_takes_the_mask(bench, trained, own_data, tmp_path, results):
    nearly_all = np.full((48, 64), 255, np.uint8)
    nearly_all[0, 0] = 0
    Image.fromarray(nearly_all).save(tmp_path / "mask.png")
    options = {"model": "source-only", "task": "depth", "visibility": 10, "results": results}
    tests = [
        package.stress_test(own_data / "images", settings={"depth": str(own_data / "depth")}, mask=mask, **options)
        for mask in (None, tmp_path / "mask.png")
    ]
    whole, masked = (test.conditions[-1].agreement for test in tests)
    assert tests[0].id != tests[1].id and masked > 0.999 and masked >= whole
