import json
import shutil

import numpy as np
import pytest

import bench as api
from bench.apply import runner
from bench.planning import depth_sources
from bench.store import Store
from bench.stress import agreement, pictures, plots
from bench.stress.perception import Detections

FUNCTIONS = """
import numpy as np

def dark(photo):
    return (photo.mean(2) < 128).astype(int)

def boxes(photo):
    "A car, and a van as long as the picture has contrast."
    found = 1 + (photo.std() > 25)
    corners = [[0, 0, 10, 10], [20, 20, 40, 30]]
    return {"boxes": corners[:found], "scores": [0.9] * found, "labels": ["Car", "van"][:found]}

def nothing(photo):
    return {"boxes": [], "scores": [], "labels": []}

def broken(photo):
    return 1 / 0

def colours(photo):
    return photo
"""


@pytest.fixture
def own(tmp_path):
    (tmp_path / "mine.py").write_text(FUNCTIONS)
    return lambda name: f"{tmp_path / 'mine.py'}:{name}"


@pytest.fixture
def stress(bench):
    return lambda *arguments: json.loads(bench("stress", *arguments, "--json").stdout)


def test_agreement_is_full_for_the_control_and_falls_with_the_fog(stress, own_data, own, results):
    found = stress(own_data, "--translator", "physical-fog", "--model", own("dark"), "--strength", "0,0.2,1")
    control, none, thin, thick = (one["agreement"] for one in found["conditions"])
    assert (found["measure"], found["frames"]) == ("agreement", 3)
    assert 1 == control == none > thin > thick
    assert [one["visibility_m"] for one in found["conditions"]] == [None, None, 750, 150]
    folder = results / "stress" / found["id"]
    assert (folder / "index.html").read_text().count("data:image/") == 1 + len(found["worst"]) == 4
    assert len((folder / "table.csv").read_text().splitlines()) == 5


def test_visibilities_are_the_strengths_that_give_them(bench, stress, own_data, own, results, monkeypatch):
    figures = []
    monkeypatch.setattr(plots, "_save", lambda figure, _: figures.append(figure))
    options = own_data, "--model", own("dark"), "--set", "visibility=140"
    by_strength = stress(*options, "--strength", "0.7,2")
    assert [one["visibility_m"] for one in by_strength["conditions"]] == [None, 200, 70]
    assert stress(*options, "--visibility", "70,200")["conditions"] == by_strength["conditions"]
    (axes,) = figures[-1].axes
    assert (axes.get_xlabel(), axes.lines[-1].get_xdata().tolist()) == ("Visibility (m)", [200, 70])

    called = api.stress_test(own_data, model=own("dark"), visibility=[70, 200], results=results)
    assert [one.visibility_m for one in called.conditions] == [None, 200, 70]
    assert called.conditions[2].agreement == pytest.approx(by_strength["conditions"][2]["agreement"], abs=1e-3)
    scaled = stress(own_data, "--model", own("dark"), "--visibility", 80, "--strength", "0.5,1")
    assert [one["visibility_m"] for one in scaled["conditions"]] == [None, 160, 80]
    failed = bench("stress", *options, "--visibility", 30, "--fail-under", 1, fails=True)
    assert "physical-fog at 30 m retains" in failed.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--visibility 50,100 --translator physical-fog cyclegan", "cyclegan has no metres"),
        ("--visibility 50 --translator cyclegan", "cyclegan has no metres"),
        ("--visibility 50,100 --strength 1", "Give one of them"),
        ("--visibility 50,0", "--visibility 0 is no distance"),
        ("--visibility nan", "--visibility nan is no distance"),
        ("--visibility 50m", "such as 50,100,200"),
        ("--rename Van", "not CLASS=NAME"),
        ("--rename Van=car", "classes of --labels"),
    ],
)
def test_options_that_do_not_fit_are_refused(bench, trained, own_data, own, options, message):
    assert message in bench("stress", own_data, "--model", own("dark"), *options.split(), fails=True).output


def test_visibilities_need_depth_in_metres(bench, own_data, own, monkeypatch):
    resolve = depth_sources.resolve
    monkeypatch.setattr(depth_sources, "resolve", lambda *given: resolve(*given).model_copy(update={"metric": False}))
    failed = bench("stress", own_data, "--model", own("dark"), "--visibility", "50,100", fails=True)
    assert "needs depth in metres" in failed.output


def test_a_video_s_depth_is_estimated_only_for_the_frames_needed(stress, trained, clip, own, tmp_path, monkeypatch):
    seen = []

    def estimate(photo):
        seen.append(photo)
        return np.full(photo.shape[:2], 1 / 20, np.float32)

    monkeypatch.setattr(runner, "estimator", lambda *_: estimate)
    options = "--model", own("dark"), "--set", "depth=source-only", "--visibility", "50,100", "--every", 10
    found = stress(clip(tmp_path / "a.mp4", frames=21), *options)
    assert (found["frames"], len(seen)) == (3, 5)  # 0, 10 and 20, and for flicker 1 and 11
    assert found["conditions"][1]["flicker"] is not None


def test_fail_under_sets_the_exit_status(bench, own_data, own):
    command = ("stress", own_data, "--model", own("dark"), "--fail-under")
    bench(*command, 0.3)
    assert bench(*command, 0.99, fails=True).exit_code == 3
    assert "0 to 1" in bench(*command, 90, fails=True).output
    assert (
        "nothing to compare"
        in bench("stress", own_data, "--model", own("nothing"), "--fail-under", 0, fails=True).output
    )


@pytest.mark.parametrize(
    ("task", "table", "metric"), [("depth", "kitti-depth", "abs_rel"), ("segmentation", "kitti-seg", "miou")]
)
def test_accuracy_on_the_clear_frames_is_the_runs_own_score(stress, trained, task, table, metric):
    found = stress("demo", "--translator", "cyclegan", "--model", "source-only", "--task", task, "--strength", 1)
    store = Store(trained)
    (entry,) = (entry for entry in store.entries() if entry.benchmark == table)
    (own,) = (score for score in store.scores(entry) if score.options.get("cap", 80) == 80)
    assert found["measure"] == "accuracy"
    assert (
        found["clear"][metric]
        == found["conditions"][0]["accuracy"][metric]
        == pytest.approx(own.metrics[metric], abs=1e-3)
    )


def test_a_model_is_not_scored_on_its_training_pictures(bench, stress, own_data):
    bench("train", "source-only", "--source", own_data, "--target", "demo", "--set", "steps=1")
    assert stress(own_data, "--model", "source-only", "--strength", 1)["frames"] == 1
    assert "--split test" in bench("stress", own_data, "--model", "source-only", "--split", "all", fails=True).output


def test_training_pictures_are_known_whatever_happens_to_the_dataset(bench, stress, own_data, picture, tmp_path):
    (own_data / "test.txt").write_text("2.png")
    bench("train", "source-only", "--source", own_data, "--target", "demo", "--set", "steps=1")
    options = "--model", "source-only", "--translator", "identity"
    picture(own_data / "images/3.png", seed=3)
    assert stress(own_data, *options)["frames"] == 2
    (own_data / "test.txt").write_text("0.png\n2.png")
    assert stress(own_data, *options, "--split", "test")["frames"] == 1
    (own_data / "images/0.png").unlink()
    (own_data / "images/1.png").rename(own_data / "images/renamed.png")
    moved = own_data.rename(tmp_path / "moved")
    assert stress(moved / "images", *options)["frames"] == 2
    assert "none is left" in bench("stress", moved / "images/renamed.png", *options, fails=True).output


def test_the_pictures_of_a_model_s_earlier_stages_are_left_out_too(bench, stress, own_data):
    bench("train", "cyclegan", "--task", "depth", "--source", "demo", "--target", own_data, "--set", "steps=1")
    assert stress(own_data, "--model", "cyclegan", "--translator", "identity")["frames"] == 1


@pytest.fixture
def unrecorded(bench, own_data, results):
    """A run on two of the three pictures, whose stage has no record of them."""
    (own_data / "test.txt").write_text("2.png")
    bench("train", "source-only", "--source", own_data, "--target", "demo", "--set", "steps=1")
    for record in results.glob("stages/*/trained_on.txt"):
        record.unlink()
    return "--model", "source-only", "--translator", "identity"


def test_without_a_record_an_unchanged_dataset_tells_the_training_pictures(stress, unrecorded, own_data, tmp_path):
    assert stress(shutil.copytree(own_data / "images", tmp_path / "copy"), *unrecorded)["frames"] == 1
    assert stress(own_data.rename(tmp_path / "moved"), *unrecorded)["frames"] == 1


def test_without_a_record_no_picture_of_a_changed_dataset_is_tested(bench, unrecorded, own_data, picture, tmp_path):
    (own_data / "test.txt").write_text("0.png")
    assert "may have been trained on 3 of the 3" in bench("stress", own_data, *unrecorded, fails=True).output
    other = bench("stress", picture(tmp_path / "other.png", seed=9), *unrecorded)
    assert "1 frame" in other.stdout and "no record of its training pictures" in other.stderr


def test_a_translator_s_training_frames_are_left_out_of_a_video(bench, stress, plan_of, clip, own, tmp_path):
    sunny = clip(tmp_path / "sunny.mp4", frames=40)
    bench("train", "cyclegan", "--source", sunny, "--target", "demo", "--set", "steps=1")
    trained = len(plan_of("cyclegan", source=str(sunny), target="demo").jobs[0].frames["source"])
    options = (shutil.copy(sunny, tmp_path / "renamed.mp4"), "--translator", "cyclegan", "--model", own("dark"))
    assert 0 < stress(*options, "--strength", 1)["frames"] == 40 - trained < 40
    assert "--every 40" in bench("stress", *options, "--every", 40, fails=True).output


def test_map_counts_the_class_that_the_fog_hides(bench, stress, own_data, own, tmp_path):
    truth = {3: [0, 0, 10, 10], 8: [20, 20, 20, 10]}
    coco = {
        "images": [{"id": image, "file_name": f"{image}.png"} for image in range(3)],
        "annotations": [
            {"image_id": i, "category_id": key, "bbox": box} for i in range(3) for key, box in truth.items()
        ],
        "categories": [{"id": 3, "name": "car"}, {"id": 8, "name": "Van"}],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    options = (own_data, "--model", own("boxes"), "--labels", tmp_path / "coco.json", "--strength", 50)
    control, foggy = stress(*options)["conditions"]
    assert (control["accuracy"]["map"], foggy["accuracy"]["map"], foggy["retained"]) == (1, 0.5, 0.5)
    assert foggy["agreement"] == pytest.approx(2 / 3)

    (tmp_path / "coco.json").write_text(json.dumps(coco | {"images": coco["images"][:2]}))
    assert "images/2.png" in bench("stress", *options, fails=True).output


def test_a_box_is_matched_once_and_only_within_its_class():
    def found(*boxes):
        corners = np.float32([[left, 0, left + 10, 10] for left, _, _ in boxes])
        return Detections(corners, np.float32([score for _, score, _ in boxes]), np.array([name for *_, name in boxes]))

    clear = found((0, 0.9, "car"), (50, 0.9, "car"), (90, 0.9, "car"), (200, 0.2, "car"))
    other = found((1, 0.9, "car"), (2, 0.8, "car"), (50, 0.9, "bus"), (96, 0.9, "car"))
    assert agreement.agreement(clear, other) == (2, 7)


def test_flicker_is_what_is_added_to_still_pixels():
    before = np.full((8, 8, 3), 100, np.uint8)
    after = before.copy()
    after[:4] = 200
    part, whole = agreement.flicker((before, after), (before, after - 3))
    assert part / whole == 3


def test_a_video_gets_flicker_and_the_report_shows_the_test(bench, stress, trained, clip, scene, own, tmp_path):
    path = clip(tmp_path / "<b>.mp4", photos=[scene()] * 7)
    found = stress(path, "--translator", "identity", "cyclegan", "--model", own("dark"), "--every", 3, "--strength", 1)
    assert found["frames"] == 3
    assert found["conditions"][0]["flicker"] == 0 <= found["conditions"][1]["flicker"] < 1
    bench("report")
    assert "on &lt;b&gt;.mp4, 3 frames" in (trained / "report" / "index.html").read_text()


def test_a_detector_is_loaded_from_a_folder(stress, own_data, tmp_path):
    import torch
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_features=["stage2"])
    sizes = {
        f"{part}_{key}": value for part in ("encoder", "decoder") for key, value in (("layers", 1), ("ffn_dim", 8))
    }
    torch.manual_seed(0)
    model = DetrForObjectDetection(
        DetrConfig(backbone_config=backbone, d_model=32, num_queries=5, id2label={0: "car"}, **sizes)
    )
    model.class_labels_classifier.bias.data = torch.tensor([9.0, 0.0])
    model.save_pretrained(tmp_path / "detr")
    DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 64}).save_pretrained(tmp_path / "detr")

    found = stress(own_data, "--model", tmp_path / "detr", "--strength", 1)
    assert (found["kind"], found["conditions"][0]["agreement"]) == ("detection", 1)


@pytest.mark.parametrize(
    ("name", "message"),
    [("broken", "ZeroDivisionError"), ("colours", "Return float depth"), ("absent", "cannot be loaded")],
)
def test_a_faulty_function_gets_one_message(bench, own_data, own, name, message):
    assert message in bench("stress", own_data, "--model", own(name), fails=True).output


def test_kittis_crop_applies_to_kitti_alone(stress, own_data):
    options = "--model", "flat-road", "--translator", "identity"
    assert "of kitti-depth" in stress("demo", *options)["protocol"]
    assert "of depth" in stress(own_data, *options)["protocol"]


def test_classes_are_painted_in_their_own_colours():
    photo, label = np.zeros((4, 640, 3), np.uint8), np.repeat(np.uint8([[0, 1]]), 320, 1).repeat(4, 0)
    picture = np.asarray(pictures.compared(photo, label, photo, label, ("person", "sky")))
    assert picture[-1, [0, 639]].tolist() == [[220, 20, 60], [70, 130, 180]]
