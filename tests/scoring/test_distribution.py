import io
import os
from functools import partial

import numpy as np
import pytest
import scipy.linalg
import timm
import torch
import torch_fidelity
from safetensors.torch import save_file
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

from bench import registry, scoring
from bench.data.resize import resize_photo
from bench.metrics import distribution, extractors, weights
from bench.scoring import Truth
from bench.support.downloads import DownloadError
from bench.support.files import file_digest


def resources():
    scoring.weights.cache_clear()  # as in a new process
    return scoring.resources(registry.load().benchmarks["translation"].protocols["default"])


def reference_frechet(first, second):
    one, two = np.cov(first.T), np.cov(second.T)
    root = np.sqrt(scipy.linalg.eigvals(one @ two).real.clip(0)).sum()
    return np.sum((first.mean(0) - second.mean(0)) ** 2) + np.trace(one + two) - 2 * root


@pytest.mark.parametrize("counts", [(10, 13), (200, 150), (10, 200)])
def test_frechet_equals_the_covariance_formula(counts):
    random = np.random.default_rng(0)
    first, second = (random.normal(size=(count, 40)) @ random.normal(size=(40, 40)) + 1 for count in counts)
    assert distribution.frechet(first, second) == pytest.approx(reference_frechet(first, second), rel=1e-6)
    assert 0 <= distribution.frechet(first, first) < 1e-8


def test_fid_and_kid_equal_torch_fidelitys(frames, scored, photos, tmp_path, monkeypatch):
    empty = io.BytesIO()
    torch.save({}, empty)
    empty.seek(0)
    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
        network = FeatureExtractorInceptionV3("random", ["2048"], empty)
    torch.manual_seed(0)
    for parameter in network.parameters():
        if parameter.ndim == 4:  # the default would shrink every feature to nothing
            torch.nn.init.kaiming_normal_(parameter)
    torch.save(network.state_dict(), file := tmp_path / "random.pth")
    monkeypatch.setenv("BENCH_INCEPTION_WEIGHTS", str(file))
    monkeypatch.setattr(weights, "INCEPTION_SHA256", file_digest(file))
    monkeypatch.setattr(distribution, "MINIMUM_IMAGES", 3)
    outputs, targets = photos(3), [photo // 3 + 160 for photo in photos(4, seed=1)]

    result = scored("translation", Truth(frames(image=outputs), frames(image=targets)), outputs)

    class Images(list, torch.utils.data.Dataset):
        pass

    first, second = (Images(torch.tensor(one).permute(2, 0, 1) for one in images) for images in (outputs, targets))
    expected = torch_fidelity.calculate_metrics(
        input1=first, input2=second, fid=True, kid=True, kid_subset_size=3, feature_extractor_weights_path=str(file),
        cuda=False, cache=False, verbose=False, save_cpu_ram=True,
    )  # fmt: skip
    assert result.metrics["fid"] > 1
    assert result.metrics["fid"] == pytest.approx(expected["frechet_inception_distance"], rel=1e-3)
    assert result.metrics["kid"] == pytest.approx(expected["kernel_inception_distance_mean"], rel=1e-3)
    details = result.details["inception"]
    assert (details["outputs"], details["references"], details["weights_sha256"]) == (3, 4, file_digest(file))


@pytest.fixture
def small_dinov2(tmp_path, monkeypatch):
    monkeypatch.setattr(timm, "create_model", partial(timm.create_model, depth=1, embed_dim=24, init_values=1.0))
    torch.manual_seed(0)
    network = timm.create_model(weights.DINOV2, img_size=112).eval()
    save_file(network.state_dict(), file := tmp_path / "model.safetensors")
    monkeypatch.setenv("BENCH_DINOV2_WEIGHTS", str(file))
    monkeypatch.setattr(weights, "DINOV2_SHA256", file_digest(file))
    return network


def test_the_dinov2_distance_and_its_cache(small_dinov2, frames, scored, photos, monkeypatch):
    def features(images):
        batch = np.stack([resize_photo(resize_photo(image, (48, 64)), (112, 112)) for image in images])
        normalised = (batch / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        return small_dinov2(torch.tensor(normalised).float().permute(0, 3, 1, 2)).detach().double().numpy()

    seen, extract = [], extractors.Dinov2.features
    monkeypatch.setattr(extractors.Dinov2, "features", lambda self, batch: seen.extend(batch) or extract(self, batch))
    outputs = photos(9)
    for seed, extracted in ((1, 19), (1, 9), (2, 19)):
        seen.clear()
        targets = [photo // 2 for photo in photos(10, seed, size=(70, 70))]
        result = scored("translation", Truth(frames(image=outputs), frames(image=targets)), outputs)
        expected = reference_frechet(features(outputs), features(targets))
        assert (result.metrics["fd_dinov2"], len(seen)) == (pytest.approx(expected, rel=1e-3), extracted)
    assert result.details["dinov2"]["resize"].startswith("112x112")
    first, second = features(outputs), features(targets)
    means = [  # the two sides' frames have the same names, so like twins they are not paired
        ((one @ other.T / 24 + 1) ** 3)[~np.eye(len(one), len(other), dtype=bool)].mean()
        for one, other in ((first, first), (second, second), (first, second))
    ]
    assert result.metrics["kd_dinov2"] == pytest.approx(np.dot(means, (1, 1, -2)), rel=1e-3)
    assert "BENCH_INCEPTION_WEIGHTS" in result.notes["fid"]


def test_larger_outputs_of_mixed_sizes_are_seen_at_224(small_dinov2, frames, scored, photos):
    outputs = [*photos(4, size=(40, 130)), *photos(4, seed=1, size=(37, 53))]
    result = scored("translation", Truth(frames(image=outputs), frames(image=photos(8, seed=2))), outputs)
    assert (result.details["dinov2"]["resize"][:7], result.details["dinov2"]["outputs"]) == ("224x224", 8)


def test_another_network_is_never_called_fid(frames, scored, photos, tmp_path, monkeypatch):
    (file := tmp_path / weights.INCEPTION_FILE).write_bytes(b"another network")
    monkeypatch.setenv("BENCH_INCEPTION_WEIGHTS", str(file))
    result = scored("translation", Truth(frames(image=photos(8)), frames(image=photos(8))), photos(8))
    assert "not 6726825d0af5" in result.notes["fid"]
    assert resources()["inception"] is None


def test_a_download_is_tried_seldom_and_checked_once(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("BENCH_INCEPTION_WEIGHTS")
    (file := tmp_path / "weights").write_bytes(b"weights")
    monkeypatch.setattr(weights, "INCEPTION_SHA256", sha256 := file_digest(file))
    attempts = []

    def fetch(*arguments):
        attempts.append(arguments)
        if len(attempts) == 1:
            raise DownloadError("Timed out.")
        return file

    monkeypatch.setattr(weights, "fetch", fetch)
    assert (resources()["inception"], resources()["inception"], len(attempts)) == (None, None, 1)
    os.utime(next(tmp_path.glob("cache/downloads/*.failed")), (0, 0))
    assert (resources()["inception"], resources()["inception"], len(attempts)) == (sha256, sha256, 2)
    file.write_bytes(b"cut")
    assert resources()["inception"] is None
