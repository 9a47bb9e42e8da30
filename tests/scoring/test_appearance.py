import runpy
from pathlib import Path

import numpy as np
import pytest
from skimage.color import lab2rgb, rgb2lab

from bench.data.dataset import Frame
from bench.data.resize import resize_photo
from bench.metrics import appearance, kernels
from bench.scoring import Truth

TRIALS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "distances.py"))
GREEN, ORANGE, BLUE, GREY = (-10, 7), (12, 25), (0, -15), (0, 0)


def named(photo):
    return dict(zip(appearance.SCALES, appearance.describe(photo) * list(appearance.SCALES.values()), strict=True))


def coloured(photos, ab, contrast=0.3):
    """Each photo's lightness at a lower contrast, in one colour."""
    planes = [60 + contrast * (rgb2lab(photo)[..., :1] - 50) for photo in photos]
    return [np.rint(255 * lab2rgb(one * (1, 0, 0) + (0, *ab))).astype(np.uint8) for one in planes]


def test_lab_equals_scikit_images():
    photo = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    assert appearance.lab(photo).transpose(1, 2, 0) == pytest.approx(rgb2lab(photo), abs=0.02)


def test_a_veil_lowers_contrast_at_every_scale_and_a_blur_the_sharpness():
    photo = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8).repeat(2, 0).repeat(2, 1)
    clear, veiled, blurred = map(named, (photo, TRIALS["veiled"](photo), TRIALS["blurred"](photo)))
    for name in ("fine_contrast", "coarse_contrast"):
        assert np.exp(veiled[name] - clear[name]) == pytest.approx(TRIALS["TRANSMISSION"], abs=0.05)
    assert veiled["sharpness"] == pytest.approx(clear["sharpness"], abs=0.05)
    assert blurred["sharpness"] < clear["sharpness"] - 0.5
    assert veiled["dark_channel"] > clear["dark_channel"] + 40
    assert blurred["dark_channel"] < veiled["dark_channel"] - 15
    far = np.vstack([TRIALS["veiled"](photo[:32]), photo[32:]])
    assert named(far)["top_to_bottom"] < clear["top_to_bottom"] - 0.7


@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("size", [(11, 11), (37, 700)])
def test_a_blank_picture_of_any_size_is_described(level, size):
    assert np.isfinite(appearance.describe(np.full((*size, 3), level, np.uint8))).all()


def test_the_scorer_needs_no_weights_and_agrees_with_the_function(frames, scored, photos):
    inputs, targets = photos(8), coloured(photos(9, seed=1, size=(70, 90)), GREY)
    outputs = [TRIALS["veiled"](photo) for photo in inputs]
    reference = [Frame(f"target/{one.name}", one.fields) for one in frames(image=targets)]
    result = scored("translation", Truth(frames(image=inputs), reference), outputs)
    assert result.metrics["appearance"] == pytest.approx(appearance.distance(outputs, targets))
    assert result.metrics["appearance"] < appearance.distance(inputs, targets)
    assert result.details["appearance"]["size"] == "48x64"
    assert kernels.stored_as("appearance") not in result.details  # the inputs are of one drive


@pytest.mark.parametrize(
    ("source", "target", "output", "flags"),
    [
        (GREY, GREY, GREEN, ["tints"]),
        (GREY, GREY, (-2, 3), []),
        (GREY, ORANGE, ORANGE, []),
        (GREY, ORANGE, (6, 12), []),  # half way to the night
        (GREY, ORANGE, (22, 45), ["tints"]),
        (GREY, ORANGE, BLUE, ["tints"]),
        (BLUE, GREY, BLUE, []),  # the input's own colour
        (BLUE, ORANGE, GREY, []),
        (BLUE, GREY, None, ["copies"]),
    ],
)
def test_a_cast_is_a_colour_that_neither_side_has(frames, scored, photos, source, target, output, flags):
    scenes = photos(8, size=(24, 32))
    inputs, targets = coloured(scenes, source, 0.8), coloured(photos(8, seed=1, size=(24, 32)), target)
    outputs = coloured(scenes, output) if output else inputs
    details = scored("translation", Truth(frames(image=inputs), frames(image=targets)), outputs).details
    assert details["flags"] == flags
    assert details["mean_ab"]["outputs"] == pytest.approx(output or source, abs=0.5)


def test_few_targets_of_many_colours_allow_more():
    grey, output = np.zeros((8, 2)), np.full((8, 2), (0, 7))
    assert appearance.has_cast(grey, output, grey)
    assert not appearance.has_cast(grey, output, np.tile([(0, 20), (0, -20)], (4, 1)))


@pytest.fixture(scope="module")
def real_sets(real_data):
    kitti = real_data / "mini/kitti_raw"
    sets = (
        TRIALS["photos"](real_data / "mini/dawn_fog"),
        *(TRIALS["listed"](kitti, split) for split in ("test", "train")),
        TRIALS["dashcam"](real_data / "native/dashcam"),
    )
    return [[resize_photo(photo, (128, 128)) for photo in one] for one in sets]


@pytest.mark.parametrize("side", [64, 128])
def test_it_sees_fog_in_real_photos(real_sets, side):
    pairs = TRIALS["trials"](*([resize_photo(photo, (side, side)) for photo in one] for one in real_sets))
    found = {name: appearance.distance(*pair) for name, pair in pairs.items()}
    clear, veil = min(found["Clear KITTI"], found["Clear dashcam"]), found["KITTI under a grey veil"]
    assert abs(found["Real fog, the other half"]) < 0.1
    assert clear > 4 and veil < clear / 2
    assert found["Clear KITTI to other KITTI drives"] < clear / 10
    assert found["Clear KITTI to the clear dashcam"] < 0.8 * clear
    assert min(found["Real fog, tinted"], found["Real fog, blurred"]) > 2
    assert min(found["The same, tinted"], found["The same, blurred"]) > veil + 2
