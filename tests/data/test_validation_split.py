import shutil
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.data import demo
from bench.data.dataset import Dataset, Field, Frame
from bench.data.images import read_photo
from bench.data.layouts import open_dataset
from bench.data.layouts.kitti_2015 import DRIVE_OF
from bench.data.left_out import unused_pictures
from bench.data.validation import held_out
from bench.errors import BenchError


def made(root, pictures, part=None, **lists):
    for name in pictures:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(zlib.crc32(name.encode())).integers(256, size=(16, 32, 3), dtype=np.uint8)
        Image.fromarray(noise).save(root / name)
    for split, lines in lists.items():
        (root / f"{split}.txt").write_text("\n".join(lines))
    return open_dataset(root, "data", part)


def names(dataset):
    return [[frame.name for frame in dataset.frames(split)] for split in ("train", "val", "test")]


def drives(**lengths):
    frames = [
        Frame(f"{drive}/{number}.png", {"image": Field(read_photo, (Path(f"{drive}/{number}.png"),))}, drive)
        for drive, length in lengths.items()
        for number in range(length)
    ]
    return Dataset("data", "drives", Path(), lambda split: frames if split == "train" else [])


@pytest.mark.parametrize("folder", ["{}", "images/{}", "{}A"])
def test_a_val_folder_beside_train_and_test(tmp_path, folder):
    pictures = [f"{folder.format(split)}/a.png" for split in ("train", "val", "test")]
    dataset = made(tmp_path, pictures + (["trainB/a.png"] if folder == "{}A" else []))
    assert names(dataset) == [[picture] for picture in pictures]
    assert held_out(dataset).aside == dataset.frames("val")
    assert unused_pictures(dataset) == []


@pytest.mark.parametrize("folder", ["{}", "images/{}", "{}A"])
def test_a_lone_val_folder_is_the_test_split(tmp_path, folder):
    train, val = (f"{folder.format(split)}/a.png" for split in ("train", "val"))
    assert names(made(tmp_path, [train, val, *(["trainB/a.png"] if folder == "{}A" else [])])) == [[train], [], [val]]


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"train": "a", "val": "b", "test": "c"}, ["a", "b", "c"]),
        ({"val": "b", "test": "c"}, ["ab", "b", "c"]),
        ({"val": "b"}, ["ac", "", "b"]),
        ({"train": "a", "val": "b"}, ["a", "", "bc"]),
    ],
)
def test_val_txt_is_for_validation_only_beside_test_txt(tmp_path, lists, expected):
    dataset = made(tmp_path, ["a.png", "b.png", "c.png"], **{split: [f"{one}.png"] for split, one in lists.items()})
    assert names(dataset) == [[f"{letter}.png" for letter in letters] for letters in expected]


@pytest.mark.parametrize("name", ["vkitti", "kitti", "clear", "kitti-stereo"])
def test_published_layouts_name_no_val_split(name):
    assert open_dataset(demo.ensure(name, (48, 160), 16, 8), name, name).frames("val") == []


@pytest.mark.parametrize("name", ["vkitti", "kitti"])
def test_val_txt_in_a_published_layout(tmp_path, name):
    root = shutil.copytree(demo.ensure(name, (48, 160), 16, 8), tmp_path / name)
    line = (root / "train.txt").read_text().splitlines()[3]
    (root / "val.txt").write_text(line)
    assert names(open_dataset(root, name, name))[1] == [line.split()[0]]


def test_whole_drives_are_set_aside_up_to_a_tenth():
    dataset, aside = held_out(drives(**{f"drive{number}": 150 for number in range(40)}))
    assert len(aside) == 600 and len({frame.group for frame in aside}) == 4
    assert len(dataset.frames("val")) == 200
    assert {frame.group for frame in dataset.frames("val")} == {frame.group for frame in aside}


def test_a_plugins_layout_is_never_asked_for_val():
    splits = {"train": drives(a=40, b=20, c=40).frames("train"), "test": []}
    dataset = Dataset("data", "outside", Path(), splits.__getitem__, plugin="outside:LAYOUT")
    assert held_out(dataset).dataset.frames("val") == splits["train"][40:60]


def test_the_smallest_drive_where_none_fits():
    assert {frame.group for frame in held_out(drives(a=40, b=20, c=40)).aside} == {"b"}


def test_the_end_of_a_long_drive_with_a_gap():
    dataset, aside = held_out(drives(a=500, b=500))
    assert [frame.name for frame in dataset.frames("val")] == [f"b/{number}.png" for number in range(400, 500)]
    assert [frame.name for frame in aside] == [f"b/{number}.png" for number in range(350, 500)]


def test_a_drive_with_published_test_pictures_is_never_set_aside():
    tested = next(iter(DRIVE_OF.values()))
    assert {frame.group for frame in held_out(drives(**{tested: 5}, a=20, b=75)).aside} == {"a"}


def test_single_pictures_are_chosen_alike_wherever_they_are(tmp_path):
    pictures = [*(f"train/{number}.png" for number in range(30)), "test/a.png"]
    here, there = ([frame.name for frame in held_out(made(tmp_path / one, pictures)).aside] for one in "ab")
    assert here == there and len(here) == 3


def test_one_training_frame_cannot_be_set_aside(tmp_path):
    with pytest.raises(BenchError, match=r"val\.txt"):
        held_out(made(tmp_path, ["train/a.png", "test/a.png"]))
