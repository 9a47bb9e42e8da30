"""`bench score --as`: predictions from elsewhere as a row."""

import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import bench as api
from bench.data import demo
from bench.data.layouts import open_dataset
from bench.data.layouts.kitti_2015 import DRIVE_OF

SIZE = (48, 160), 16, 8


def rows_of(bench, name, *options):
    rows = csv.DictReader(io.StringIO(bench("table", name, "--format", "csv", *options).stdout))
    return [row for row in rows if row["origin"] != "reported"]


def times_the_truth(root, part, factors, path):
    """Predictions whose Abs Rel on a frame is one less its factor."""
    truths = [frame.fields["depth"].read() for frame in open_dataset(root, part, part).frames("test")]
    np.save(
        path, np.stack([np.where(truth > 0, truth, 9) * factor for truth, factor in zip(truths, factors, strict=True)])
    )
    return path


@pytest.fixture
def own(tmp_path):
    for number in range(6):
        name = f"{'train' if number < 4 else 'test'}/{number}.png"
        photo = np.random.default_rng(number).integers(0, 256, (32, 48, 3), np.uint8)
        depth = (np.linspace(60, 4, 32)[:, None].repeat(48, 1) * 256).astype(np.uint16)
        for folder, values in ("images", photo), ("depth", depth):
            (path := tmp_path / "own" / folder / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(path)
    np.save(tmp_path / "theirs.npy", np.stack([depth / 256 * 0.9] * 2))
    return tmp_path / "own"


def test_they_join_the_blocks_of_their_test_set_and_are_never_ranked(bench, own, results):
    theirs = own.with_name("theirs.npy")
    bench("score", "depth", theirs, "--test", own, "--as", "Godard et al., 2019")
    assert "Measured on own; saved predictions, made elsewhere" in bench("table", "depth").stdout

    for preset in "tiny", "small":
        bench("train", "flat-road", "--source", own, "--target", own, "--preset", preset)
    bench("train", "source-only", "--source", own, "--target", own, "--preset", "tiny", "--set", "steps=1")
    rows = rows_of(bench, "depth")
    assert [(row["preset"], row["method"], row["rank"]) for row in rows] == [
        ("tiny", "flat-road", ""),
        ("tiny", "source-only", "1"),
        ("tiny", "Godard et al., 2019", ""),
        ("small", "flat-road", ""),
        ("small", "Godard et al., 2019", ""),
    ]
    assert (rows[2]["origin"], rows[2]["ranked"], rows[2]["best"]) == ("saved", "False", "")
    assert float(rows[2]["abs_rel"]) == pytest.approx(0.1, abs=1e-6)
    renamed = rows_of(bench, "depth", "--rows", "godard et al. 2019", "--rename", "Godard et al., 2019=Monodepth2")
    assert {row["label"] for row in renamed} == {"Monodepth2 (saved predictions)"}

    assert "Godard" not in bench("table", "efficiency").stdout
    page = Path(bench("report").stdout.strip()).read_text(encoding="utf-8")
    assert "Godard et al., 2019 (saved predictions), 0.100" in page and "The store keeps only the scores" in page
    bench("clean", "--unused", "--yes")
    assert len(rows_of(bench, "depth")) == 5


def test_a_label_is_given_to_the_newest_files_and_keeps_each_protocol_asked_for(bench, own, results):
    theirs = own.with_name("theirs.npy")
    api.score("depth", theirs, test=own, label="A", cap=30, results=results)
    api.score("depth", theirs, test=own, label="A", results=results)
    assert [bool(rows_of(bench, "depth", "--cap", cap)[0]["abs_rel"]) for cap in (80, 50, 30, 20)] == [1, 1, 1, 0]
    assert "Not measured: A. Repeat its `bench score --as`" in bench("table", "depth", "--cap", 20).stderr

    bench("score", "depth", theirs, "--test", own, "--as", "A", "--scale", 0.9)
    (row,) = rows_of(bench, "depth")
    assert float(row["abs_rel"]) == pytest.approx(0.19, abs=1e-6)


def test_other_ground_truth_is_another_block(bench, own):
    bench("train", "flat-road", "--source", own, "--target", own, "--preset", "tiny")
    Image.fromarray(np.full((32, 48), 5000, np.uint16)).save(own / "depth/test/5.png")
    bench("score", "depth", own.with_name("theirs.npy"), "--test", own, "--as", "A")
    assert [row["preset"] for row in rows_of(bench, "depth")] == ["tiny", "saved-predictions"]


@pytest.mark.parametrize("scored_first", [True, False])
def test_they_are_in_both_blocks_of_kitti_2015(bench, tmp_path, scored_first):
    raw = shutil.copytree(demo.ensure("kitti", *SIZE), tmp_path / "raw")
    stereo = shutil.copytree(demo.ensure("kitti-stereo", *SIZE), tmp_path / "stereo")
    listed = (raw / "train.txt").read_text()
    date, drive = listed.split("/")[:2]
    (raw / date / drive).rename(raw / date / DRIVE_OF["000002_10"])  # the drive of the pictures 2 and 3
    (raw / "train.txt").write_text(listed.replace(drive, DRIVE_OF["000002_10"]))
    theirs = times_the_truth(stereo, "kitti-stereo", [0.9, 0.9, 1, 1, 0.9, 0.9, 0.9, 0.9], tmp_path / "theirs.npy")

    score = ["score", "kitti-stereo", theirs, "--test", stereo, "--as", "A"]
    train = ["train", "flat-road", "--source", "demo", "--target", raw, "--test", stereo, "--preset", "tiny"]
    for command in ([*score, "--target", raw], train) if scored_first else (train, score):
        bench(*command)
    rows = rows_of(bench, "kitti-stereo")
    assert [row["method"] for row in rows] == ["flat-road", "A"] * 2 and "unseen drives" in rows[1]["data"]
    assert [float(row["abs_rel"]) for row in rows[1::2]] == pytest.approx([0.1, 0.075], abs=0.005)


@pytest.mark.parametrize(("method", "table"), [("source-only", "kitti-seg"), ("identity", "translation")])
def test_classes_and_translations_share_a_block_too(bench, tmp_path, method, table):
    shape = (8, 48, 160, 3) if table == "translation" else (8, 48, 160)
    np.save(tmp_path / "theirs.npy", np.ones(shape, np.uint8))
    options = ["--task", "segmentation", "--set", "steps=1"] if table == "kitti-seg" else []
    bench("train", method, *options)
    bench("score", table, tmp_path / "theirs.npy", "--test", "demo", "--as", "A")
    assert [(row["preset"], row["origin"]) for row in rows_of(bench, table)] == [
        ("tiny", "measured"),
        ("tiny", "saved"),
    ]


def test_nothing_is_stored_without_a_label_or_after_a_mistake(bench, own, results):
    theirs = own.with_name("theirs.npy")
    bench("score", "depth", theirs, "--test", own)
    assert "empty label" in bench("score", "depth", theirs, "--test", own, "--as", " ", fails=True).stderr
    bench("score", "depth", own / "absent.npy", "--test", own, "--as", "A", fails=True)
    assert not list(results.glob("entries/*"))
