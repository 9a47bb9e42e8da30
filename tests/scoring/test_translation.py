import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from bench.data.resize import resize_photo
from bench.errors import BenchError
from bench.metrics.geometry import depth_agreement, edges
from bench.scoring import Truth


def fogged(photo, contrast=0.4):
    return np.rint(photo * contrast + 220 * (1 - contrast)).astype(np.uint8)


class Brightness:
    label = "brightness"

    def __init__(self, name):
        self.id, self.calls = name, 0

    def __call__(self, photo):
        self.calls += 1
        return photo.mean(2, dtype=np.float32)


def test_psnr_and_ssim_equal_scikit_images_at_the_outputs_size(frames, scored, photos):
    inputs, pairs = photos(3, size=(60, 90)), photos(3, seed=1, size=(60, 90))
    outputs = [fogged(resize_photo(one, (37, 53)), share) for one, share in zip(inputs, (0.9, 0.5, 0.1), strict=True)]
    with torch.autocast("cpu", torch.bfloat16):
        metrics = scored("translation", Truth(frames(image=inputs, pair=pairs)), outputs).metrics
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "channel_axis": 2}
    for name, others in (("input", inputs), ("pair", pairs)):
        both = [(resize_photo(other, (37, 53)), output) for other, output in zip(others, outputs, strict=True)]
        assert metrics[f"psnr_{name}"] == pytest.approx(np.mean([peak_signal_noise_ratio(*two) for two in both]))
        expected = np.mean([structural_similarity(*two, **wang) for two in both])
        assert metrics[f"ssim_{name}"] == pytest.approx(expected, abs=5e-5)


def test_empty_cells_say_why_and_the_rest_is_scored(frames, scored, photos):
    inputs = photos(3)
    result = scored("translation", Truth(frames(image=inputs), estimator="None is set."), inputs)
    assert (result.metrics["ssim_input"], result.metrics["structure"]) == pytest.approx((1, 0), abs=1e-5)
    assert result.notes["psnr_input"] == "identical"
    assert result.notes["depth_agreement"] == "None is set."
    assert "twin" in result.notes["ssim_pair"]
    assert all("at least 8" in result.notes[name] for name in ("appearance", "fid", "kid", "fd_dinov2", "kd_dinov2"))


def test_only_frames_with_a_twin_count_as_pairs(frames, scored, photos):
    inputs = photos(3)
    outputs = [fogged(one) for one in inputs]
    truth = Truth([*frames(image=inputs[:2]), *frames(image=inputs[2:], pair=outputs[2:])])
    result = scored("translation", truth, outputs)
    assert (result.details["pairs"], result.metrics["ssim_pair"]) == (1, pytest.approx(1))


@pytest.mark.parametrize(
    ("translate", "flags"),
    [
        (lambda photo, other: photo, ["copies"]),
        (lambda photo, other: photo | 1, ["copies"]),
        (lambda photo, other: fogged(255 - photo), ["inverts"]),
        (lambda photo, other: other, ["ignores"]),
        (lambda photo, other: np.full_like(photo, 200), ["ignores"]),
        (lambda photo, other: fogged(photo, 0.9), []),
        (lambda photo, other: fogged(photo, 0.05), []),
    ],
)
def test_cheating_is_flagged(frames, scored, photos, translate, flags):
    inputs = photos(4)
    outputs = map(translate, inputs, photos(4, seed=5))
    assert scored("translation", Truth(frames(image=inputs)), outputs).details["flags"] == flags


def test_structure_follows_edges_and_not_contrast(photos):
    photo, other = photos(2)
    assert edges(photo, fogged(photo, 0.1)).structure < 0.02
    assert edges(photo, np.roll(photo, 4, axis=1)).structure > 0.4
    assert edges(photo, other).structure > 0.8
    assert edges(photo, np.full_like(photo, 220)).structure == 1
    assert edges(np.full_like(photo, 220), photo).structure is None


def test_depth_agreement_needs_no_scale_or_shift():
    first, second = np.random.default_rng(0).random((2, 30, 30))
    assert depth_agreement(first, 7 * first + 3) == pytest.approx(1)
    assert depth_agreement(first, -first) == pytest.approx(-1)
    assert depth_agreement(2 * first + 1, first + second) == pytest.approx(0.7, abs=0.05)
    assert (depth_agreement(first, 0 * first), depth_agreement(0 * first, first)) == (0, None)


def test_the_inputs_depth_is_estimated_once_for_each_estimator(frames, scored, photos):
    inputs = photos(2, seed=9)
    calls = []
    for estimator in map(Brightness, "aab"):
        result = scored("translation", Truth(frames(image=inputs), estimator=estimator), map(fogged, inputs))
        assert result.metrics["depth_agreement"] > 0.99
        assert result.details["estimator"]["id"] == estimator.id
        calls.append(estimator.calls)
    assert calls == [4, 2, 4]


def test_an_estimator_that_cannot_load_empties_only_its_cell(frames, scored, photos):
    class Unreachable(Brightness):
        def __call__(self, photo):
            raise BenchError("The model cannot be had.")

    result = scored("translation", Truth(frames(image=photos(2)), estimator=Unreachable("c")), photos(2, seed=1))
    assert result.notes["depth_agreement"] == "The model cannot be had."
    assert result.metrics["psnr_input"] > 0


@pytest.mark.parametrize(
    ("output", "message"), [(np.zeros((48, 64, 3)), "Give uint8"), (np.zeros((8, 64, 3), np.uint8), "11 pixels")]
)
def test_other_outputs_are_refused(frames, scored, photos, output, message):
    with pytest.raises(BenchError, match=message):
        scored("translation", Truth(frames(image=photos(1))), [output])
