import json

import numpy as np
import pytest
import torch
from PIL import Image
from torchmetrics.functional.classification import multiclass_jaccard_index

from bench.data.dataset import IGNORE
from bench.errors import BenchError
from bench.schema.data import KITTI_CLASSES
from bench.scoring import Truth


def test_logits_are_resized_before_the_argmax_and_rows_give_the_total(frames, scored):
    random = np.random.default_rng(0)
    labels = random.choice([*range(12), IGNORE], (3, 30, 50)).astype(np.uint8)
    logits = random.normal(size=(3, 12, 7, 9)).astype(np.float32)
    predicted = torch.nn.functional.interpolate(torch.tensor(logits), (30, 50), mode="bilinear").argmax(1)
    expected = 100 * multiclass_jaccard_index(predicted, torch.tensor(labels).long(), 12, "none", IGNORE).numpy()

    result = scored("kitti-seg", Truth(frames(label=labels)), logits)
    assert list(result.metrics.values()) == pytest.approx([expected.mean(), *expected], abs=1e-3)
    counts = np.array(
        [[[row[f"{kind}_{name}"] for name in KITTI_CLASSES] for kind in ("tp", "fp", "fn")] for row in result.per_image]
    )
    assert 100 * counts.sum(0)[0] / counts.sum((0, 1)) == pytest.approx(expected, abs=1e-3)
    assert result.details["scored_pixels"] == (labels != IGNORE).sum()


def test_the_two_protocols_on_a_worked_example(frames, scored):
    labels = np.array([[[0, 0, 1, IGNORE]], [[0, 0, 0, 0]]], np.uint8)
    predictions = np.array([[[0, 1, 1, 1]], [[0, 0, 0, 2]]])
    truth = Truth(frames(label=labels))

    default = scored("kitti-seg", truth, predictions).metrics
    assert list(default.values())[:4] == pytest.approx([(400 / 6 + 50) / 2, 400 / 6, 50, None])
    dacl = scored("kitti-seg", truth, predictions, "dacl").metrics
    assert "miou" not in dacl
    assert dacl["miou_pooled"] == pytest.approx((50 + 100 / 3 + 75 + 0) / 4)
    assert [dacl["iou_car"], dacl["iou_building"], dacl["iou_guard_rail"]] == pytest.approx([62.5, 100 / 3, 0])


@pytest.mark.parametrize(
    ("prediction", "message"),
    [
        (np.full((4, 4), 26), "Cityscapes ids"),
        (np.full((4, 4), 256), "from 256 to 256"),
        (np.full((4, 4), -1), "from -1"),
        (np.zeros((14, 4, 4)), "logits of 12"),
        (np.full((4, 4), 0.5), "integer classes"),
    ],
)
def test_other_classes_are_refused(frames, scored, prediction, message):
    with pytest.raises(BenchError, match=message):
        scored("kitti-seg", Truth(frames(label=[np.zeros((4, 4), np.uint8)])), [prediction])


@pytest.fixture
def as_cityscapes(real_data, tmp_path):
    """Real labels in Cityscapes' layout, and predictions for them: the labels moved sideways, with some buses."""
    root, labels = tmp_path / "cityscapes", pytest.importorskip("cityscapesscripts.helpers.labels")
    to_train = np.zeros(256, np.uint8)
    for label in labels.labels:
        to_train[label.id] = label.trainId if 0 <= label.trainId < 19 else 0
    to_id = np.array([labels.trainId2label[index].id for index in range(19)], np.uint8)
    for number, file in enumerate(sorted(real_data.glob("mini/kitti_semantics/training/semantic/*"))[::4]):
        name = f"val/town/town_{number:06d}_000019"
        predicted = to_train[np.roll(np.asarray(Image.open(file)), 16, axis=1)]
        predicted[:20, :40] = 15 + number % 4
        for path, values in {
            root / f"gtFine/{name}_gtFine_labelIds.png": np.asarray(Image.open(file)),
            root / f"leftImg8bit/{name}_leftImg8bit.png": predicted,
            tmp_path / f"saved/town_{number:06d}_000019_leftImg8bit.png": predicted,
            tmp_path / f"ids/{number:06d}.png": to_id[predicted],
        }.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(path, compress_level=1)
    return root


def test_it_equals_cityscapes_own_scripts(bench, as_cityscapes, tmp_path):
    official = pytest.importorskip("cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling")
    official.args.evalInstLevelScore, official.args.quiet = False, True
    official.args.exportFile = str(tmp_path / "official.json")
    files = (sorted(map(str, folder.rglob("*.png"))) for folder in (tmp_path / "ids", as_cityscapes / "gtFine"))
    expected = official.evaluateImgLists(*files, official.args)
    found = json.loads(bench("score", "segmentation", tmp_path / "saved", "--test", as_cityscapes, "--json").stdout)
    ious = {f"iou_{name.replace(' ', '_')}": 100 * iou for name, iou in expected["classScores"].items() if iou == iou}
    known = {key: value for key, value in found["metrics"].items() if value is not None}
    assert known == pytest.approx(ious | {"miou": 100 * expected["averageScoreClasses"]}, abs=1e-6)


def test_a_class_that_only_one_side_has(frames, scored):
    """True: road, road, terrain, sky. Predicted, in another order of classes: road, tractor, road, sky."""
    label, predicted = np.array([[0, 0, 1, 2]], np.uint8), np.array([[2, 1, 2, 0]])
    truth = Truth(
        frames(label=[label]), classes=("road", "terrain", "sky"), predicted_classes=("Sky", "tractor", "road")
    )
    metrics = scored("segmentation", truth, [predicted]).metrics
    assert metrics == pytest.approx({"iou_road": 100 / 3, "iou_sky": 100, "miou": 200 / 3})
