"""Pascal VOC, YOLO and KITTI files, as labelling tools and datasets have them."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import bench as api
from bench.errors import BenchError
from bench.stress.labels import read_labels

CAR = ("car", (10, 20, 20, 10))
YOLO = "1 0.2 0.5 0.2 0.2\n"
NAMES = {"classes.txt": "bus\ncar\n"}


def voc(*objects, size=(100, 50)):
    """Each object is a name, a box from 0 as COCO has it, and any further XML."""
    form = "<object><name>{}</name>{}<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    inner = "".join(
        form.format(name, "".join(more), x + 1, y + 1, x + w, y + h) + "</object>"
        for name, (x, y, w, h), *more in objects
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{inner}</annotation>"


def kitti(*objects):
    return "".join(f"{name} 0.00 0 -1.5 {x} {y} {x + w} {y + h} 1 1 3 -1 2 9 0.1\n" for name, (x, y, w, h) in objects)


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture
def read(tmp_path):
    """Each frame's names and boxes, from these files."""

    def run(files, frames=("a.jpg",), folder=".", root=".", rename=None):
        write(tmp_path, files)
        labels = read_labels(tmp_path / folder, tmp_path / root, dict.fromkeys(frames, (100, 50)), rename or {})
        return [
            [(labels.categories[box.category], tuple(np.round(box.bbox, 6))) for box in labels.boxes[frame]]
            for frame in frames
        ]

    return run


@pytest.mark.parametrize(
    "files",
    [
        {"Annotations/a.xml": voc(CAR)},
        {"A.XML": "\ufeff" + voc(CAR, size=(0, 0))},
        {"a.jpg.xml": voc(CAR).encode("utf-16")},
        {"a.xml": '\n<?xml version="1.0"?>' + voc(CAR).replace(">car<", ">\n car <").replace(">11<", ">11.0<")},
        {"a.xml": voc((*CAR, "<part><name>wheel</name><bndbox><xmin>1</xmin></bndbox></part>"))},
        {"voc/a.xml": voc(CAR), "yolo/a.txt": "0 0.1 0.1 0.1 0.1"},
        {"a.txt": YOLO, **NAMES},
        {"a.txt": "\ufeff1.0\t0.2 0.5 0.2 0.2 0.93\r\n\r\n", "obj.names": "\ufeffbus\r\ncar\r\n"},
        {"labels/val/a.txt": YOLO, "data.yaml": "names:\n  0: no\n  1: car\n", "other.yaml": "]"},
        {"valid/labels/a.txt": "1 0.1 0.4 0.3 0.4 0.2 0.6", "data.yaml": "nc: 2\nnames: ['bus', 'car']"},
        {"a.txt": YOLO.strip() + " 0.5 0.5 0.1 0.1", "data.yaml": "kpt_shape: [2, 2]\nnames: [bus, car]"},
        {"label_2/a.txt": "\ufeff" + kitti(CAR)},
        {"a.txt": kitti(CAR).strip() + " 0.93"},
    ],
)
def test_every_form_gives_the_same_box(read, files):
    assert read(files) == [[CAR]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"b.xml": voc(CAR)}, "such as a.jpg. It has b.xml"),
        ({"a.xml": voc(CAR, size=(200, 100))}, "a.jpg is 100 x 50, not 200 x 100"),
        ({"a.xml": voc(CAR)[:-3]}, "a.xml is not valid XML"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY x "car">]>' + voc(("&x;", CAR[1]))}, "declares the entity 'x'"),
        ({"a.xml": '<!DOCTYPE a [<!ENTITY x SYSTEM "name">]>' + voc(("&x;", CAR[1]))}, "declares the entity 'x'"),
        ({"a.xml": "<annotations/>"}, "not Pascal VOC's <annotation>"),
        ({"a.xml": voc(CAR).replace("xmax", "right")}, "object 1 has no `bndbox/xmax`"),
        ({"a.xml": voc(CAR).replace(">11<", ">nan<")}, "'nan' is not a number"),
        ({"a.xml": voc(("car", (-0.9, -0.6, 1.2, 1.2)))}, "shares of the picture"),
        ({"a.xml": voc((*CAR, "<difficult>1</difficult>"))}, "no box on any tested frame"),
        ({"x/a.xml": voc(CAR), "y/a.xml": voc(CAR)}, "a.jpg has several label files"),
        ({"x/y/a.txt": YOLO}, "nothing names them"),
        ({"a.txt": YOLO, "data.yaml": "names: [car, bus]", **NAMES}, "name the classes differently"),
        ({"a.txt": YOLO, "data.yaml": "names:\n 0: bus\n 1:"}, "not a name for each class"),
        ({"a.txt": "2 0.2 0.5 0.2 0.2", **NAMES}, "line 1 has the class 2"),
        ({"a.txt": "1 20 25 20 10", **NAMES}, "as if it were in pixels"),
        ({"a.txt": YOLO + "1 0,2 0,5 0,2 0,2", **NAMES}, "line 2: '0,2' is not a number"),
        ({"a.txt": "1 0.2 0.5 0.2", **NAMES}, "has 4 numbers"),
        ({"a.txt": kitti(CAR) + "car 1 2 3 4"}, "line 2 starts with 'car' and has 4 numbers"),
        ({"a.txt": kitti(("car", (30, 20, -20, 10)))}, "negative side"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused(read, files, message):
    with pytest.raises(BenchError) as refusal:
        read(files)
    assert message in str(refusal.value)


def test_only_yolo_may_leave_out_the_file_of_an_empty_frame(read, capsys):
    frames = "a.jpg", "b.jpg", "c.jpg"
    assert read({"yolo/a.txt": YOLO, "yolo/b.txt": "", **NAMES}, frames, "yolo") == [[CAR], [], []]
    assert "1 of 3 frames have no file" in capsys.readouterr().err
    with pytest.raises(BenchError, match=r"no Pascal VOC file for 1 of 3 frames: c\.jpg"):
        read({"voc/a.xml": voc(CAR), "voc/b.xml": ""}, frames, "voc")


def test_a_frame_gets_no_file_of_another_split_or_video(read):
    files = {"labels/train/1.txt": "0 0.5 0.5 1 1", "labels/train/2.txt": "0 0.5 0.5 1 1", "labels/val/1.txt": YOLO}
    assert read(files | NAMES, ["1.jpg", "2.jpg"], "labels", "images/val") == [[CAR], []]
    with pytest.raises(BenchError, match=r"labels of train/2\.jpg or of test/2\.jpg"):
        read({}, ["train/2.jpg", "test/2.jpg"], "labels", "images")
    files = {"clips/one/frame_000010.txt": kitti(CAR), "clips/two.mp4/000010.txt": ""}
    assert read(files, ["one.mp4/000010", "two.mp4/000010"], "clips") == [[CAR], []]


def test_a_renamed_class_joins_the_one_that_it_names(read):
    files = {"a.txt": kitti(*((name, CAR[1]) for name in ("Pedestrian", "Cyclist", "Van", "traffic light")))}
    (boxes,) = read(files, rename={"cyclist": "person", "Van": "car"})
    assert [name for name, _ in boxes] == ["Pedestrian", "Pedestrian", "car", "traffic light"]


@pytest.mark.parametrize("form", ["voc", "yolo", "kitti"])
def test_map_and_recall_are_pycocotools(form, picture, tmp_path, results):
    """Random boxes and jittered detections. A frame's last box is difficult in VOC, and DontCare in KITTI."""
    random, ours, theirs = np.random.default_rng(0), ["Car", "Pedestrian"], ["car", "person"]
    annotations, detections, outputs = [], [], {}
    for image in range(4):
        picture(tmp_path / f"frames/{image}.png", 50, 100 + image)
        boxes = np.hstack([random.integers(0, (70, 25), (6, 2)), random.integers(8, 25, (6, 2))])
        classes = random.integers(0, 2, 6)
        objects = [(ours[one], tuple(box)) for one, box in zip(classes, boxes, strict=True)]
        size = np.array([100 + image, 50] * 2)
        shares = np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]]) / size
        text = {
            "voc": voc(*objects[:-1], (*objects[-1], "<difficult>1</difficult>"), size=size),
            "yolo": "".join(f"{one} {' '.join(map(str, row))}\n" for one, row in zip(classes, shares, strict=True)),
            "kitti": kitti(*objects[:-1], ("DontCare", objects[-1][1])),
        }[form]
        write(
            tmp_path / "boxes", {f"{image}.{'xml' if form == 'voc' else 'txt'}": text, "classes.txt": "\n".join(ours)}
        )
        for index, (one, box) in enumerate(zip(classes.tolist(), boxes.tolist(), strict=True)):
            crowd = index == 5 and form != "yolo"
            for category in (0, 1) if crowd and form == "kitti" else [one]:
                true = {"image_id": image, "category_id": category, "bbox": box, "area": box[2] * box[3]}
                annotations.append(true | {"id": len(annotations) + 1, "iscrowd": int(crowd)})
        found = boxes.repeat(2, 0) + random.normal(0, 1.2, (12, 4))
        labels, scores = classes.repeat(2) ^ (random.random(12) < 0.3), random.random(12)
        for box, label, score in zip(found.tolist(), labels.tolist(), scores.tolist(), strict=True):
            detections.append({"image_id": image, "category_id": label, "bbox": box, "score": score})
        corners = np.hstack([found[:, :2], found[:, :2] + found[:, 2:]]).tolist()
        outputs[100 + image] = {"boxes": corners, "scores": scores.tolist(), "labels": [theirs[one] for one in labels]}

    truth = COCO()
    truth.dataset = {"images": [{"id": i} for i in range(4)], "categories": [{"id": 0}, {"id": 1}], "info": {}}
    truth.dataset["annotations"] = annotations
    truth.createIndex()
    reference = COCOeval(truth, truth.loadRes(detections), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    found = false = 0
    for one in reference.evalImgs:
        if one and one["aRng"] == reference.params.areaRng[0]:
            counted = (np.array(one["dtScores"]) >= 0.5) & ~one["dtIgnore"][0].astype(bool)
            found += np.count_nonzero(one["dtMatches"][0][counted])
            false += np.count_nonzero(one["dtMatches"][0][counted] == 0)

    (tmp_path / "mine.py").write_text(f"def detect(photo): return {json.dumps(outputs)}[str(photo.shape[1])]")
    model, labels = f"{tmp_path / 'mine.py'}:detect", tmp_path / "boxes"
    test = api.stress_test(tmp_path / "frames", "identity", model=model, labels=labels, results=results)
    assert 0.1 < reference.stats[0] < 0.9
    assert [test.clear["map"], test.clear["map_50"]] == pytest.approx(reference.stats[:2], abs=1e-6)
    every = test.clear_losses[0]
    assert (every.boxes - every.missed - every.relabelled, every.false + every.relabelled) == (found, false)
    assert test.classes == {"Car": ["car"], "Pedestrian": ["person"]}
    options = {"model": model, "labels": labels, "rename": {"Car": "DontCare"}, "results": results}
    assert api.stress_test(tmp_path / "frames", "identity", **options).classes == {"Pedestrian": ["person"]}
