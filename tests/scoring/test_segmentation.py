import numpy as np
import pytest
import torch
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
