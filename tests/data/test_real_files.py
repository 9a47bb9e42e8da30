"""Datasets as people have them: the result of the clean files, or a message with the cause."""

import json
import os

import cv2
import numpy as np
import pytest
from PIL import Image

from bench.data import headers
from bench.data.checks import require, require_pairs, require_photos
from bench.data.fingerprint import fingerprint
from bench.data.layouts import open_dataset
from bench.data.overlap import require_two_domains
from bench.data.splits import held_out
from bench.errors import BenchError

METRES = np.geomspace(60, 5, 24)[:, None].repeat(40, 1)
LABEL = np.uint8(METRES > 20)


def photo(seed, width=40):
    coarse = np.random.default_rng(seed).integers(256, size=(6, width // 4, 3), dtype="u1")
    return np.array(Image.fromarray(coarse).resize((width, 24)))


def pan(folder, count, seed=0):
    """Frames of a camera that turns by half a pixel at a time."""
    scene = photo(seed, 400)
    return {f"{folder}frame_{n}.png": scene[:, n // 2 : n // 2 + 40] for n in range(count)}


def own(tree, count=6, root="data", **maps):
    files = {f"{top}/{n}.png": values for top, values in maps.items() for n in range(count)}
    return tree({f"images/{n}.png": photo(n) for n in range(count)}, files, root=root)


def opened(root, part=None):
    return open_dataset(root, "mine", part)


def splits(root, part=None):
    dataset = opened(root, part)
    return [[frame.name for frame in dataset.frames(split)] for split in ("train", "test")]


def refusal(bench, root, *fields):
    """What stops training, which `data check` must report too."""
    with pytest.raises(BenchError) as caught:
        require(opened(root), "train", ["image", *fields])
    assert str(caught.value).splitlines()[-1][-40:] in bench("data", "check", root, fails=True).stdout
    return str(caught.value)


@pytest.mark.parametrize(
    ("train", "test"),
    [("Train", "TEST"), ("training", "testing"), ("train", "valid"), ("train2017", "val2017"), ("day", "test_set"),
     ("set/train", "set/validation"), ("day/train/x", "night/test/train")],
)  # fmt: skip
def test_split_folders(tree, train, test):
    names = [[f"{folder}/{n}.png" for n in range(12)] for folder in (train, test)]
    assert splits(tree(*names[0], *names[1])) == names


def test_folders_that_name_no_split_keep_the_tenth(tree):
    names = [f"{folder}/{n}.jpg.png" for folder in ("bus", "train", "valley") for n in range(20)]
    assert set(splits(tree(*names))[1]) == held_out(names)


def test_test_wins_over_val_and_the_rest_is_counted(tree, capsys):
    root = tree("train/a.png", "val/b.png", "test/c.png", "old/train/d.png")
    assert splits(root) == [["train/a.png"], ["test/c.png"]]
    require(opened(root), "train", ["image"])
    assert "neither split (1): old/train/d.png" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["Test.txt", "testing.txt", "val.txt"])
def test_lists_by_other_names(tree, name):
    root = tree("a.png", "b.png", "c.png", {name: '# held out\n"b.png",3\n,\nc.png;\n'})
    assert splits(root) == [["a.png"], ["b.png", "c.png"]]


@pytest.mark.parametrize("form", ["{split}/{side}", "{side}/{split}", "{split}_{side}", "{split}ing{side}"])
def test_two_domains_in_one_root(tree, form):
    names = {side: [[f"{form.format(split=split, side=side)}/1.png"] for split in ("train", "test")] for side in "Ab"}
    root = tree(*(name for both in names.values() for [name] in both))
    assert [splits(root, "A"), splits(root, "B")] == list(names.values())


def test_classes_named_by_letters_are_no_domains(tree):
    assert opened(tree("train/a/1.png", "train/b/1.png", "train/c/1.png")).layout == "image folder"


def test_the_same_pictures_are_not_two_domains(tree):
    first, copy, other = (
        opened(tree({f"train/{n}.{suffix}": photo(n + start) for n in range(4)}, "test/0.png", root=name))
        for name, suffix, start in (("first", "png", 0), ("copy", "bmp", 0), ("other", "png", 3))
    )
    require_two_domains(first.frames("train"), other.frames("train"))
    with pytest.raises(BenchError, match="4 of the same pictures"):
        require_two_domains(first.frames("train"), copy.frames("train"))


@pytest.mark.parametrize("folder", ["", "images/"])
def test_frames_of_a_video_are_split_by_time(tree, folder):
    names = list(pan(folder, 100))
    assert splits(tree(pan(folder, 100))) == [names[:65], names[90:]]
    assert set(names[:65]) <= set(splits(tree(pan(folder, 300)))[0])


def test_clips_stay_whole_and_stills_keep_their_split(tree):
    stills = {f"stills/{n:03}.png": photo(n) for n in range(40)}
    train, test = splits(tree(stills, *(pan(f"clip{n}/", 8, seed=n) for n in range(12))))
    assert {name for name in test if name in stills} == held_out(stills)
    trained, tested = ({name.partition("/")[0] for name in names} - {"stills"} for names in (train, test))
    assert tested and trained.isdisjoint(tested) and len(train + test) == 40 + 12 * 8


def test_real_footage_is_told_from_real_photographs(real_data, tree):
    capture = cv2.VideoCapture(str(real_data / "native/dashcam/solidWhiteRight.mp4"))
    frames = {f"{n}.png": capture.read()[1][::8, ::8] for n in range(200)}
    every_fifth = dict(list(frames.items())[::5])
    assert splits(tree(every_fifth))[1] == list(every_fifth)[-4:]
    train, test = splits(real_data / "mini/dawn_fog")
    assert set(test) == held_out(train + test)


@pytest.mark.parametrize(
    ("folder", "field", "values"),
    [("labels", "label", LABEL), ("depth", "depth", np.uint16(METRES * 256)), ("right", "right", photo(9))],
)
def test_a_map_may_have_another_scale_but_no_other_shape(tree, bench, folder, field, values):
    root = own(tree, root="half", **{folder: values[::2, ::2]})
    assert require(opened(root), "train", [field])
    message = refusal(bench, own(tree, **{folder: values[:, :32]}), field)
    assert "of another shape" in message and "32 x 24 against 40 x 24" in message


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_that_turns_the_photo_alone(tree, bench, suffix):
    exif = Image.Exif()
    exif[0x112] = 6
    root = tree({"labels/a.png": LABEL, "images/note.txt": ""})
    Image.fromarray(photo(0)).save(root / f"images/a.{suffix}", exif=exif)
    assert "40 x 24 against 24 x 40, as its EXIF tag turns it" in refusal(bench, root, "label")
    Image.fromarray(LABEL).save(root / "labels/a.png", exif=exif)
    [frame] = require(opened(root), "train", ["label"])
    np.testing.assert_array_equal(frame.fields["label"].read(), np.rot90(LABEL, -1))


def test_twins_have_one_shape(tree, bench):
    root = own(tree, foggy=photo(9)[:, :24])
    clear, foggy = opened(root), opened(root, "fog")
    with pytest.raises(BenchError, match="another shape than their photo for 'pair'"):
        require_pairs(clear, clear.frames("train"), foggy.frames("train"))
    assert "6 of another shape" in bench("data", "check", root, fails=True).stdout


@pytest.mark.parametrize("units", [1, 10, 100, 1000])
def test_depth_in_another_unit_is_asked_about_and_then_read(tree, bench, units):
    root = own(tree, depth=np.rint(METRES * units).astype("u2"))
    assert "depth_scale" in refusal(bench, root, "depth")
    tree({"camera.json": json.dumps({"depth_scale": 1 / units})})
    depth = require(opened(root), "train", ["depth"])[0].fields["depth"].read()
    np.testing.assert_allclose(depth, METRES, atol=0.51 / units)
    assert "train depth: median 17" in bench("data", "check", root).stdout


@pytest.mark.parametrize("units", [1 / 60, 100, 256, 1000])
def test_floats_in_another_unit(tree, bench, units):
    assert "another unit" in refusal(bench, tree("images/a.png", {"depth/a.npy": METRES[::6, :6] * units}), "depth")


def test_declaring_the_usual_unit_keeps_the_id(tree):
    root = own(tree, depth=np.uint16(METRES * 256))
    before = fingerprint(require(opened(root), "train", ["depth"]), "depth")
    tree({"camera.json": '{"depth_scale": 0.00390625}'})
    assert fingerprint(opened(root).frames("train"), "depth") == before


def test_empty_maps(tree, bench):
    root = own(tree, depth=np.zeros((24, 40), "u2"), labels=np.full((24, 40), 255, "u1"))
    assert "Every pixel is 0" in refusal(bench, root, "depth")
    assert "Every pixel is 255" in refusal(bench, root, "label")
    tree({f"depth/{n}.png": np.uint16(METRES * 256) for n in range(1, 6)})
    assert require(opened(root), "train", ["depth"])
    assert "without a known pixel (1): depth/0.png" in bench("data", "check", root, fails=True).stdout


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(("bits", "channels"), [(8, 3), (10, 1), (12, 1), (12, 3), (14, 3)])
def test_fewer_bits_than_the_file_has(tmp_path, bench, suffix, bits, channels):
    for n in range(3):
        cv2.imwrite(str(tmp_path / f"{n}.{suffix}"), photo(n)[..., :channels].astype("u2") << bits - 8)
    assert "nearly black" in refusal(bench, tmp_path)
    with pytest.raises(BenchError, match="nearly black"):
        require_photos(tmp_path / f"0.{suffix}", opened(tmp_path).frames("train"))


def test_a_dark_photo_is_just_dark(tree):
    grey = photo(0)[..., 0].astype("u2")
    root = tree({"train/a.png": grey * 257, "train/b.png": grey * 8, "test/c.png": photo(1) // 32})
    assert [len(require(opened(root), split, ["image"])) for split in ("train", "test")] == [2, 1]


def test_files_that_are_left_out_are_counted(tree, bench, capsys):
    root = tree("a.jpg", "b.jpg", {f"IMG_{n}.HEIC": "x" for n in range(30)}, {"c.dng": "x", "a.json": "{}"})
    require(opened(root), "train", ["image"])
    assert "not read (30 .heic, 1 .dng)" in capsys.readouterr().err
    assert "note: Files of types that are not read (30 .heic" in bench("data", "check", root).stdout
    (root / "second-drive").symlink_to(root / "unmounted")
    assert "second-drive -> " in refusal(bench, root)


@pytest.mark.parametrize("folder", ["@eaDir/a.png", "#recycle", "$RECYCLE.BIN", "System Volume Information"])
def test_system_folders_are_not_data(tree, folder):
    before = splits(tree("a.png", "b.png"))
    assert splits(tree(f"{folder}/thumb.jpg")) == before


def test_an_empty_training_list_is_a_fault(tree, bench):
    assert "train.txt is empty" in bench("data", "check", tree("a.png", {"train.txt": "\n"}), fails=True).stdout


def test_one_fault_in_many_files_is_one_line(tree, bench):
    root = own(tree, count=30)
    tree({f"labels/{n}.png": LABEL * (20 + n) for n in range(30)}, {"train.txt": "\n".join(map(str, range(30)))})
    [fault] = [line for line in bench("data", "check", root, fails=True).stdout.splitlines() if "FAULT" in line]
    assert "labels/0.png holds 20" in fault and "The same in 29 more" in fault
    tree({f"images/{n}.png": "" for n in range(5, 30)})
    with pytest.raises(BenchError, match=r"images/5\.png is empty.* Nor can 24 more be read"):
        require(opened(root), "train", ["image"])


def test_headers_are_read_once(tree, monkeypatch):
    root = own(tree, labels=LABEL)
    first = require(opened(root), "train", ["label"])
    monkeypatch.setattr(headers, "opened", None)
    assert require(opened(root), "train", ["label"]) == first


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "a\\b", " a", "#1", "a,b", "$(x) & 50%_{y}", "a.png b"])
def test_any_name_can_be_listed_and_checked(tree, bench, name):
    root = tree({f"{name}.png": photo(0), "new\nline.png": photo(1)})
    (root / "test.txt").write_bytes(os.fsencode(f"{name}.png\n"))
    assert splits(root) == [["new\nline.png"], [f"{name}.png"]]
    assert bench("data", "check", root).stdout.endswith("No faults.\n")
