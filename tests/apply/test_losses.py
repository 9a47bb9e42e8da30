"""What a detector loses, and where its recall halves."""

import csv

import numpy as np
import pytest
from PIL import Image

from bench.report.page import render_stress
from bench.schema.stress import Condition, Loss, Stress
from bench.stress import losses
from bench.stress.matching import Expected, judge
from bench.stress.perception import Detections

# On a black picture, brightness shows the fog: at 12 m on the left, and at 60 m on the right.
DETECTOR = """
def detect(photo):
    near, far = photo[24, 16, 0], photo[24, 48, 0]
    found = [([0, 4, 30, 44], "bus" if near < 60 else "boat")]
    found += [([40, 10, 50, 20], "=$<b>$")] * int(far < 140) + [([52, 30, 60, 40], "bus")] * int(far >= 140)
    return {"boxes": [box for box, _ in found], "scores": [0.9] * len(found), "labels": [name for _, name in found]}
"""


@pytest.mark.parametrize("labelled", [True, False])
def test_the_loss_is_split_by_class_size_and_distance(bench, own_data, results, tmp_path, labelled):
    for index in range(3):
        Image.new("RGB", (64, 48)).save(own_data / f"images/{index}.png")
        lines = "bus 0 0 0 0 4 30 44 0 0 0 0 0 0 0\n=$<b>$ 0 0 0 40 10 50 20 0 0 0 0 0 0 0"
        (tmp_path / f"{index}.txt").write_text(lines)
        np.save(own_data / f"depth/{index}.npy", np.tile(np.repeat(np.float32([12, 60]), 32), (48, 1)))
    (tmp_path / "mine.py").write_text(DETECTOR)
    options = ["--model", f"{tmp_path / 'mine.py'}:detect", "--visibility", "25,100,400", "--set", "airlight=0.8"]
    printed = bench("stress", own_data, *options, *["--labels", tmp_path] * labelled).stdout
    (folder,) = results.glob("stress/*")
    test = Stress.model_validate_json((folder / "summary.json").read_text())
    thin, thick = (
        {one.group: (one.boxes, one.missed, one.relabelled, one.false) for one in test.conditions[index].losses}
        for index in (1, 3)
    )
    assert thin["all"] == (6, 0, 0, 0)
    near, far = (3, 0, 3, 0), (3, 3, 0, 3)
    by_class = {"bus": (3, 0, 3, 3), "=$<b>$": (3, 3, 0, 0)}
    assert thick == {
        "all": (6, 3, 3, 3),
        **by_class,
        "small": far,
        "medium": near,
        "10 to 20 m": near,
        "40 to 80 m": far,
    }
    halved = {one.group: one.visibility_m for one in test.halvings}
    assert halved["=$<b>$"] == pytest.approx(200)  # halfway from 400 to 100 m, on a logarithmic scale

    (row,) = (line for line in printed.splitlines() if "=$<b>$" in line)
    assert " ".join(row.split()[2:]) == "3 200 m 1.00 (0/0/0) 1.00 (0/0/0) 0.00 (3/0/0) 0.00 (3/0/0)"
    rows = list(csv.DictReader((folder / "losses.csv").open()))
    assert [row["missed"] for row in rows if row["group"] == "'=$<b>$" and row["visibility_m"]] == ["0", "3", "3"]
    page = (folder / "index.html").read_text()
    assert "=$&lt;b&gt;$" in page and "$<b>$" not in page and page.count("data:image/png") == 2


def test_a_box_has_one_fate():
    def boxes(*lefts):
        return np.float32([[left, 0, left + 10, 10] for left in lefts])

    expected = Expected(boxes(0, 20, 40), np.array(["car"] * 3), np.float32([[60, 0, 99, 20]]), np.array(["car"]))
    labels = np.array(["bus", "car", "car", "bus", "car", "bus"])
    verdicts = judge(expected, Detections(boxes(0, 1, 2, 21, 70, 70), np.linspace(1, 0.5, 6), labels))
    assert [one.tolist() for one in verdicts] == [[1, 0, 0], [0, 1, 0], [1, 0, 1, 0, 0, 1]]


@pytest.mark.parametrize(
    ("recalls", "expected"),
    [
        ((0.8, 0.6, 0.2), (None, 100 / 2**0.5)),
        ((0.8, 0.4, 0.6), (None, 100)),
        ((0.3, 0.2, 0.1), ("thinner", 200)),
        ((0.8, 0.7, 0.5), ("denser", 50)),
    ],
)
def test_recall_halves_where_it_first_falls_to_half_the_clear_frames(recalls, expected):
    def loss(recall):
        return [Loss(by="class", group="car", boxes=10, recall=recall, missed=0, relabelled=0, false=0)]

    unused = dict.fromkeys(["run", "depth", "agreement", "retained", "flicker"]) | {"accuracy": {}}
    conditions = [
        Condition(translator="fog", strength=100 / metres, visibility_m=metres, losses=loss(recall), **unused)
        for metres, recall in zip((200, 100, 50), recalls, strict=True)
    ]
    (found,) = losses.halvings(loss(0.8), conditions)
    assert (found.bound, found.visibility_m) == pytest.approx(expected)
    assert not list(losses.halvings(loss(0), conditions))


def test_a_box_s_distance_is_its_middle_s_even_at_the_picture_s_edge():
    distance = np.full((20, 20), 90, np.float32)
    distance[5:15, 8:12], distance[-1, -1] = 7, 3
    assert losses.distance_of(np.float32([5, 2, 15, 18]), distance) == 7
    assert losses.distance_of(np.float32([20, 20, 25, 25]), distance) == 3


def test_a_test_stored_without_losses_still_shows(tmp_path):
    condition = {"translator": "physical-fog", "run": None, "depth": "dataset", "strength": 2, "visibility_m": 75}
    condition |= {"accuracy": {}, "agreement": 0.552, "retained": 0.552, "flicker": None}
    record = {"id": "a", "input": "old", "model": "detr", "kind": "detection", "frames": 4, "measure": "agreement"}
    record |= {"main": None, "protocol": None, "clear": {}, "conditions": [condition], "worst": []}
    assert ">0.552<" in render_stress(Stress.model_validate(record), tmp_path)
