"""MIC's losses against its papers' equations written out plainly, and its parts against other libraries."""

import copy
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation
from torch import nn

from bench import registry
from bench.data.dataset import IGNORE
from bench.engine.build import build
from bench.errors import BenchError
from bench.nn.photometric import blurred, hue_shifted
from bench_plugins.adaptation import mic
from bench_plugins.adaptation.daformer import Decoder

from . import stages

ALL_LOSSES = {"source", "distance", "mixed", "masked"}
KITTI_OBJECTS = [0, 7, 8, 9, 10]  # car, traffic light, traffic sign, truck, van


@pytest.fixture(scope="module")
def config():
    return stages.planned("mic", "segmentation")["mic"]


def changed(config, **params):
    return config.model_copy(update={"params": config.params | params})


def weighted_errors(logits, label, weight):
    known = label != IGNORE
    chosen = logits.log_softmax(1).gather(1, (label * known)[:, None])[:, 0]
    return -(weight * chosen)[known].mean()


def distance_on_objects(features, reference, label, stride):
    """DAFormer's feature distance: over the positions whose block of labels is three quarters one object class."""
    terms = []
    for image, row, column in np.ndindex(len(label), *features.shape[2:]):
        block = label[image, row * stride : (row + 1) * stride, column * stride : (column + 1) * stride]
        if any((block == one).float().mean() >= 0.75 for one in KITTI_OBJECTS):
            terms.append((features - reference)[image, :, row, column].square().sum().sqrt())
    return torch.stack(terms).mean()


def test_the_whole_loss_and_its_gradient(config, monkeypatch):
    training = stages.Training(changed(config, confidence=0.968, coverage=0.75, dropout=0.0, block=8))
    objective, batch = training.objective, training.batch(0)
    net, source, target, label = objective.net, batch.source["image"], batch.target["image"], batch.source["label"]
    # Blocks of a car, of just enough of a van, of too little, and of two objects.
    label[0, :, :32], label[1, :24, 32:], label[2, :, :32], label[3, :, :16], label[3, :, 16:32] = 0, 10, 4, 0, 9
    label[2, :23, :32] = 0
    objective.teacher.decoder.classify.weight.mul_(60)  # so that it is sure of some pixels
    pasted, hidden = (label % 2 == 0), torch.rand(4, 1, 32, 64) < 0.7
    monkeypatch.setattr(mic, "random_classes", lambda _, share: pasted if share == 0.5 else None)
    monkeypatch.setattr(mic, "random_blocks", lambda _, *given: hidden if given == (8, 0.7) else None)
    monkeypatch.setattr(mic, "distorted", lambda image, *given: image.flip(1) if given == (0.2, 0.5) else None)

    found = {}
    for function in objective.phases()[0].losses:
        step = function(batch)
        found, batch = found | step.losses, batch._replace(kept=step.keep)

    certainty, guess = objective.teacher(target).softmax(1).max(1)
    quality = torch.tensor([(one > 0.968).sum() / one.numel() for one in certainty])
    assert 0.05 < quality.min() < quality.max() < 0.95
    trust = torch.zeros(4, 32, 64)
    trust[:, 1:-8, 1:-1] = quality[:, None, None]
    mixed = pasted[:, None] * source + ~pasted[:, None] * target
    grey = 2 * torch.tensor([0.5, 0.5, 0.5]).view(3, 1, 1) - 1  # the mean that test_resnet subtracts
    initial = copy.deepcopy(build(config).net.encoder).eval()
    expected = {
        "source": weighted_errors(net(source), label, 1),
        "distance": 0.005 * distance_on_objects(net.encoder(source)[-1], initial(source)[-1], label, 32),
        "mixed": weighted_errors(net(mixed.flip(1)), pasted * label + ~pasted * guess, pasted + ~pasted * trust),
        "masked": weighted_errors(net(~hidden * target.flip(1) + hidden * grey), guess, trust),
    }
    torch.testing.assert_close(found, expected)
    ours, plain = (torch.autograd.grad(sum(one.values()), list(net.parameters())) for one in (found, expected))
    torch.testing.assert_close(ours, plain, rtol=1e-3, atol=1e-4)


def test_features_that_have_not_moved_and_frames_without_objects_give_a_gradient_of_zero():
    features, objects = torch.randn(1, 4, 2, 2, requires_grad=True), torch.tensor([0])
    for reference, value in (features.detach(), 0), (torch.zeros(1, 4, 2, 2), 3):
        loss = mic.feature_distance(features, reference, torch.full((1, 8, 8), value), objects, 0.75)
        assert loss == 0 and not torch.autograd.grad(loss, features)[0].any()


def test_the_teacher_is_the_students_mean_until_that_is_slower_than_its_momentum(config):
    training = stages.Training(changed(config, momentum=0.7))
    student, teacher = (one.decoder.classify.bias for one in (training.objective.net, training.objective.teacher))
    values = [student.detach().clone()]
    for _ in range(3):
        values.append(student.data.normal_().clone())
        training.objective.after_step(None)
    torch.testing.assert_close(teacher, 0.7 * sum(values[:3]) / 3 + 0.3 * values[3])


def test_the_teacher_has_no_dropout_and_normalises_by_the_batch(config):
    objective, image = build(changed(config, dropout=0.5)), torch.randn(2, 3, 32, 64)
    student = objective.net
    assert not torch.equal(student(image), student(image))
    next(layer for layer in student.modules() if isinstance(layer, nn.Dropout2d)).eval()
    torch.testing.assert_close(objective.teacher(image), student(image))


def test_whole_blocks_are_hidden():
    torch.manual_seed(0)
    hidden = mic.random_blocks(torch.empty(50, 3, 64, 128), 16, 0.7)
    blocks = F.avg_pool2d(hidden.float(), 16)
    assert blocks.unique().tolist() == [0, 1] and blocks.std((2, 3)).min() > 0
    assert blocks.mean() == pytest.approx(0.7, abs=0.04)
    assert mic.random_blocks(torch.empty(1, 3, 32, 32), 100, 1.0).all()


def test_blur_and_hue_are_scipys():
    images, amounts = torch.rand(2, 3, 12, 20), torch.tensor([0.15, 1.15])
    smooth, turned = (change(images, amounts.view(2, 1, 1, 1)) for change in (blurred, hue_shifted))
    for number, (image, amount) in enumerate(zip(images.numpy(), amounts.tolist(), strict=True)):
        expected = gaussian_filter(image, amount, mode="mirror", radius=4, axes=(1, 2))
        np.testing.assert_allclose(smooth[number], expected, atol=1e-5)
        turn = Rotation.from_rotvec(np.full(3, 2 * math.pi * amount / math.sqrt(3))).as_matrix()
        np.testing.assert_allclose(turned[number], np.einsum("ij,jhw->ihw", turn, image), atol=1e-5)


@pytest.mark.parametrize(("colour_jitter", "blur", "share"), [(0, 0, 0), (0.2, 0, 0.8), (0, 0.5, 0.48)])
def test_the_share_of_distorted_images(colour_jitter, blur, share):
    torch.manual_seed(0)
    images = 2 * torch.rand(1000, 3, 8, 8) - 1
    after = mic.distorted(images, colour_jitter, blur)
    assert after.abs().max() <= 1 + 1e-6
    assert ((after - images).abs().amax((1, 2, 3)) > 1e-5).float().mean() == pytest.approx(share, abs=0.05)


def test_the_decoder_has_daformers_layers():
    """Worked out from the official configuration, for MiT-B5's maps and 19 classes."""
    decoder = Decoder([64, 128, 320, 512], 256, 19, 0.1)
    assert sum(parameter.numel() for parameter in decoder.parameters()) == 3_712_275


@pytest.mark.parametrize("ablation", registry.load().methods["mic"].ablations)
def test_each_ablation_trains_something_else(config, ablation):
    def losses(config):
        training = stages.Training(config.model_copy(update={"recipe": config.recipe.model_copy(update=at_once)}))
        return [training.step(step) for step in range(2)][-1]

    at_once = {"warm_up": 0}
    found = losses(stages.planned("mic", "segmentation", ablation)["mic"])
    dropped = {"no-masking": {"masked"}, "no-distance": {"distance"}, "no-target": {"mixed", "masked"}}
    assert found.keys() == ALL_LOSSES - dropped.get(ablation, set())
    assert all(map(math.isfinite, found.values())) and found != losses(config)


def test_masking_works_without_the_mixed_loss(config):
    assert stages.Training(changed(config, mixed=0.0)).step(0).keys() == ALL_LOSSES - {"mixed"}


@pytest.mark.parametrize(
    ("classes", "objects", "expected"),
    [
        (registry.load().class_set("cityscapes"), "auto", [6, 7, *range(11, 19)]),
        (("Road", "Traffic Light", "CAR"), "auto", [1, 2]),
        (("water", "sailing boat", "buoy"), "buoy + Sailing_Boat", [1, 2]),
        (("water", "sailing boat", "buoy"), "auto", []),
    ],
)
def test_objects_are_found_by_name(config, capsys, classes, objects, expected):
    objective = build(changed(config, objects=objects).model_copy(update={"classes": classes}))
    assert objective.objects.tolist() == expected
    assert (objective.reference is None) == ("--set objects=" in capsys.readouterr().err) == (not expected)
    assert objective.predict({"image": torch.zeros(2, 3, 37, 75)}).shape == (2, len(classes), 37, 75)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"objects": "car+truk"}, "'truk'. Did you mean 'truck'"),
        ({"hidden": 70.0}, "hidden=70 is not a share"),
        ({"momentum": 2.0}, "momentum=2 is not a share"),
        ({"block": 0}, "block=0 is too small"),
        ({"borders": [15, 120, 0]}, "leave no pixel"),
    ],
)
def test_a_setting_that_cannot_work_is_named(config, given, message):
    with pytest.raises(BenchError, match=message):
        build(changed(config, **given))


@pytest.mark.parametrize("backbone", ["test_vit", "pvt_v2_b0"])
def test_transformers_serve_as_encoders(config, backbone):
    training = stages.Training(changed(config, backbone=backbone))
    assert all(map(math.isfinite, training.step(0).values()))
    assert all(parameter.isfinite().all() for parameter in training.objective.parameters())
    assert training.predict().shape[1:] == (12, 32, 64)
