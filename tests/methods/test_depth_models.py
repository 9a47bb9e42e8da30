"""Each accepted type of transformers depth model, small and with random weights."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image

from bench import registry
from bench.data.dataset import Field, Frame
from bench.data.fingerprint import fingerprint
from bench.engine import estimators
from bench.engine.device import Device
from bench.engine.model import Model
from bench.errors import BenchError
from bench.planning import depth_maps, depth_sources
from bench.store import Store
from bench.support.files import cache_folder

CPU = Device(torch.device("cpu"))
VIT = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
STAGES = {"out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}
NECK = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8, "initializer_range": 0.2}
PHOTO = np.array(Image.effect_mandelbrot((160, 96), (-2, -1, 1, 1), 20).convert("RGB"))


def depth_anything(**options):
    backbone = hf.Dinov2Config(**VIT, **STAGES)
    config = hf.DepthAnythingConfig(backbone_config=backbone, reassemble_hidden_size=16, **NECK, **options)
    return config, hf.DPTImageProcessor(size=518, keep_aspect_ratio=True, ensure_multiple_of=14)


def dpt():
    config = hf.DPTConfig(**VIT, **NECK, intermediate_size=16, image_size=64, backbone_out_indices=[0, 1, 2, 3])
    return config, hf.DPTImageProcessor(size=64)


def glpn(**options):
    sizes = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    return hf.GLPNConfig(**sizes, initializer_range=0.2, **options), hf.GLPNImageProcessor()


def zoedepth():
    backbone = hf.BeitConfig(**VIT, **STAGES, intermediate_size=16, image_size=64, use_relative_position_bias=True)
    config = hf.ZoeDepthConfig(backbone_config=backbone, **NECK, bottleneck_features=8, bin_embedding_dim=8)
    return config, hf.ZoeDepthImageProcessor(size={"height": 96, "width": 128}, ensure_multiple_of=32)


def depth_pro(**options):
    vit = {"model_type": "dinov2", "image_size": 32, "patch_size": 8, **VIT}
    config = hf.DepthProConfig(
        **{f"{part}_model_config": dict(vit) for part in ("image", "patch", "fov")},
        patch_size=32,
        fusion_hidden_size=16,
        intermediate_hook_ids=[1],
        intermediate_feature_dims=[16],
        scaled_images_ratios=[0.5, 1],
        scaled_images_overlap_ratios=[0.0, 0.25],
        scaled_images_feature_dims=[16, 16],
        num_fov_head_layers=1,
        **options,
    )
    return config, hf.DepthProImageProcessor(size={"height": 64, "width": 64})


# How to build it, whether a large value is far, and whether it is in metres.
MODELS = {
    "relative": (depth_anything, False, False),
    "outdoor": (lambda: depth_anything(depth_estimation_type="metric", max_depth=80), True, True),
    "dpt": (dpt, False, False),
    "glpn": (glpn, True, False),
    "glpn-80": (lambda: glpn(max_depth=80), True, True),
    "zoedepth": (zoedepth, True, True),
    "depth-pro": (lambda: depth_pro(use_fov_model=True), True, True),
    "depth-pro-no-fov": (depth_pro, True, False),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")

    def folder(name):
        if not (root / name).exists():
            torch.manual_seed(0)
            config, processor = MODELS[name][0]()
            hf.AutoModelForDepthEstimation.from_config(config).half().save_pretrained(root / name)
            processor.save_pretrained(root / name)
        return root / name

    return folder


@pytest.fixture
def resolve(results):
    return lambda folder: depth_sources.resolve(registry.load(), Store(results), str(folder))


@pytest.fixture
def network(monkeypatch):
    """Watch what the network is given, and replace its map by `answer(pixels)`."""

    def patch(answer):
        def replace(_, arguments, outputs):
            given.append(arguments[0])
            outputs.predicted_depth = answer(arguments[0])
            if getattr(outputs, "field_of_view", None) is not None:
                outputs.field_of_view = torch.tensor([90.0])

        def load(*arguments, original=hf.AutoModelForDepthEstimation.from_pretrained, **options):
            model = original(*arguments, **options)
            model.register_forward_hook(replace)
            return model

        given = []
        monkeypatch.setattr(hf.AutoModelForDepthEstimation, "from_pretrained", load)
        return given

    return patch


@pytest.mark.parametrize("name", MODELS)
def test_each_model_estimates_photos_of_any_size(saved, resolve, name):
    estimate = estimators.estimator(resolve(saved(name)), None, CPU)
    for photo in PHOTO, PHOTO[:20, :45]:
        inverse = estimate(photo)
        assert inverse.shape == photo.shape[:2] and np.isfinite(inverse).all()


@pytest.mark.parametrize("name", MODELS)
def test_near_is_near_and_in_its_place(saved, resolve, network, name):
    """A network that sees white as 4 m away and black as 80 m, and says so in its own unit."""
    _, gives_depth, metric = MODELS[name]

    def answer(pixels):
        metres = torch.where(pixels[:, 0] > (pixels[:, 0].min() + pixels[:, 0].max()) / 2, 4.0, 80.0)
        if name == "depth-pro":
            return 0.5 / metres  # at 90 degrees, the focal length is half the width
        return metres if gives_depth and "pro" not in name else 1 / metres

    given = network(answer)
    photo = np.zeros((128, 192, 3), np.uint8)
    photo[96:, :48] = 255
    source = resolve(saved(name))
    inverse = estimators.estimator(source, None, CPU)(photo)
    assert source.metric == metric and given[0].dtype == torch.float32
    assert inverse.max() == pytest.approx(1 / 4, rel=1e-4)  # nothing overshoots at the edge
    np.testing.assert_allclose(1 / inverse[102:, :42], 4, rtol=1e-3)
    np.testing.assert_allclose(1 / inverse[:90], 80, rtol=1e-3)
    np.testing.assert_allclose(1 / inverse[:, 54:], 80, rtol=1e-3)


def test_depth_anything_sees_wide_and_tall_photos_by_their_shorter_side(saved, resolve, network):
    given = network(lambda pixels: pixels[:, 0])
    estimate = estimators.estimator(resolve(saved("relative")), None, CPU)
    sizes = {(96, 320): (196, 658), (640, 192): (1302, 392), (360, 640): (518, 924), (375, 1242): (518, 1722)}
    for size in sizes:
        estimate(np.zeros((*size, 3), np.uint8))
    assert [pixels.shape[2:] for pixels in given] == list(sizes.values())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "prompt_depth_anything"}, "of type prompt_depth_anything.*ZoeDepth"),
        ({"backbone_config": {"model_type": "dinov2"}}, "depth or inverse depth"),
        ({"architectures": ["DPTForSemanticSegmentation"]}, "estimates no depth"),
        (None, "config.json.*is damaged"),
    ],
)
def test_other_models_are_refused(saved, resolve, tmp_path, change, message):
    file = shutil.copytree(saved("dpt"), tmp_path / "other") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change) if change else "{")
    with pytest.raises(BenchError, match=message):
        resolve(file.parent)


def as_stored_before_versions(source):
    return source.model_copy(update={"id": source.id.partition("-")[0], "metric": False})


def test_estimates_under_a_stored_runs_old_id_are_not_reused(saved, resolve):
    old = as_stored_before_versions(source := resolve(saved("relative")))
    assert old.id != source.id
    picture = Field(lambda: PHOTO, ())
    frames = depth_maps.attach([Frame("a", {"image": picture})], old)
    np.save(cache_folder("depth", old.id) / depth_maps.estimate_files(old, [picture])[0].name, np.zeros((2, 2), "f2"))
    estimators.fill(old, frames, None, CPU)
    assert frames[0].fields["guide"].read().shape == PHOTO.shape[:2]
    # Resized guides and scores are kept under this fingerprint.
    assert fingerprint(frames, "guide") != fingerprint([Frame("a", {"guide": Field(None, (), (old.id,))})], "guide")


def test_a_run_that_learnt_from_inverted_depth_is_refused(saved, resolve, plan_of, results):
    old = as_stored_before_versions(resolve(saved("zoedepth")))
    config = plan_of("dabgan").jobs[0].config.model_copy(update={"depth": old})
    for use in lambda: estimators.estimator(old, None, CPU), lambda: Model.load(config, Store(results), CPU):
        with pytest.raises(BenchError, match=r"near and far exchanged.*Train it again"):
            use()


@pytest.mark.parametrize(
    ("name", "range_m", "focal_y"),
    [
        ("outdoor", 80, 1.92),
        ("glpn-80", 80, 1.92),
        ("zoedepth", 10, None),
        ("depth-pro", None, None),
        ("glpn", None, None),
    ],
)
def test_a_metric_model_s_range_and_lens_are_read_from_its_configuration(saved, resolve, name, range_m, focal_y):
    source = resolve(saved(name))
    assert (source.range_m, source.focal_y) == (range_m, focal_y)
