import json

import pytest
from PIL import Image

DETECTOR = """
def detect(photo):
    return {{"boxes": [[10, 20, 30, 40]] * len({labels}), "scores": [0.9] * len({labels}), "labels": {labels}}}
"""


def images(**changes):
    return [{"id": i, "file_name": f"{i}.jpg", "width": 64, "height": 48} | changes for i in range(3)]


def boxes(**changes):
    return [{"image_id": i, "category_id": 1, "bbox": [10, 20, 20, 20]} | changes for i in range(3)]


@pytest.fixture
def detect(bench, picture, tmp_path):
    """Tests a detector that finds the one car in each of three pictures, against a file with the given sections."""
    for index in range(3):
        picture(tmp_path / "frames" / f"{index}.jpg", seed=index)

    def run(labels=("car",), fails=False, footage="frames", **sections):
        coco = {"images": images(), "annotations": boxes(), "categories": [{"id": 1, "name": "car"}]} | sections
        (tmp_path / "coco.json").write_text(json.dumps(coco))
        (tmp_path / "mine.py").write_text(DETECTOR.format(labels=json.dumps(labels)))
        options = "--model", f"{tmp_path / 'mine.py'}:detect", "--labels", tmp_path / "coco.json", "--json"
        result = bench("stress", tmp_path / footage, "--translator", "identity", *options, fails=fails)
        return None if fails else json.loads(result.stdout)["clear"]["map"], result.stderr

    return run


def test_ids_of_mixed_types_lose_no_box(detect):
    missed = [{"image_id": key, "category_id": "1", "bbox": [40, 20, 20, 20]} for key in ("1", 2.0)]
    # One car of three is found first, which reaches 34 of COCO's 101 levels of recall.
    assert detect(annotations=boxes()[:1] + missed)[0] == pytest.approx(34 / 101)


@pytest.mark.parametrize(
    "given",
    [
        {"categories": [{"id": 1, "name": "Car "}]},
        {"categories": [{"id": "01", "name": "traffic_light"}], "labels": ["Traffic light"]},
        {"labels": [1]},
        {"categories": [{"id": 1, "name": "ve\u0301lo"}], "labels": ["V\u00e9lo"]},
        {"images": [one | {"file_name": f"C:\\set\\{one['file_name']}"} for one in images()]},
        {"images": images(width=0, height=None), "annotations": boxes(iscrowd=None, area=400)},
    ],
)
def test_another_spelling_gives_the_same_score_without_a_word(detect, given):
    score, said = detect(**given)
    assert score == 1 and "coco.json" not in said


@pytest.mark.parametrize(
    ("given", "score", "message"),
    [
        ({"categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "Car"}]}, 1, "'car' (1), 'Car' (2)"),
        ({"images": [*images(), {"id": 9, "file_name": "9.jpg"}]}, 1, "lists 4 pictures, and 3"),
        ({"annotations": boxes() * 2}, 51 / 101, "6 of 6 boxes are equal"),
        ({"annotations": boxes(bbox=[50, 20, 20, 20])}, 0, "reach beyond"),
        ({"annotations": boxes(bbox=[10, 20, 0, 20])}, 0, "have no area"),
        (
            {
                "labels": ["car", "person"],
                "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "cyclist"}],
                "annotations": boxes() + boxes(category_id=2),
            },
            0.5,
            "never detected, so they score 0: 'cyclist'",
        ),
    ],
)
def test_what_is_odd_is_scored_and_named(detect, given, score, message):
    found, said = detect(**given)
    assert found == pytest.approx(score) and message in said


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"annotations": boxes(image_id=7)}, "3 of 3 boxes have an unlisted `image_id`: 7"),
        ({"annotations": boxes(category_id=0)}, "unlisted `category_id`: 0"),
        ({"images": images(id=0)}, "one id to several pictures"),
        ({"images": [*images(), {"id": 9, "file_name": "./0.jpg"}]}, "several ids to one picture: 0.jpg (0, 9)"),
        ({"categories": [{"id": 1, "name": "car"}, {"id": "1", "name": "van"}]}, "one id to several categories"),
        ({"images": images(width=128, height=96)}, "0.jpg is 64 x 48, not 128 x 96"),
        ({"annotations": boxes(bbox=[0.1, 0.4, 0.3, 0.4])}, "shares of the picture"),
        ({"annotations": boxes(bbox=[10, 20, 30, 40])}, "only as left, top, right, bottom"),
        ({"annotations": boxes(bbox=[5, 5, 15, 15], area=100)}, "only as left, top, right, bottom"),
        ({"annotations": boxes(bbox=[30, 20, -20, 20])}, "negative side"),
        ({"annotations": boxes(bbox=[100, 20, 20, 20])}, "lie outside"),
        ({"annotations": boxes(bbox=[10, 20, float("nan"), 20])}, "annotations.0.bbox"),
        ({"annotations": []}, "no box on any tested frame"),
        ({"labels": ["vehicle"]}, "'vehicle' against 'car' (1)"),
        ({"labels": [1], "categories": [{"id": 1, "name": "0"}, {"id": 2, "name": "1"}]}, "the id of another"),
    ],
)
def test_what_would_make_the_score_wrong_is_refused(detect, results, given, message):
    assert message in detect(fails=True, **given)[1]
    assert not list(results.glob("stress/*"))


def test_sizes_are_those_of_the_upright_picture_and_of_a_video_s_frames(detect, scene, clip, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(scene()).save(tmp_path / "frames/1.jpg", exif=exif)
    assert "1.jpg is 48 x 64, not 64 x 48" in detect(fails=True)[1]
    clip(tmp_path / "a.mp4", 3)
    assert detect(footage="a.mp4", images=[one | {"file_name": f"a.mp4/{one['id']:06}"} for one in images()])[0] == 1
