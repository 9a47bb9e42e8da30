import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from bench.data.dataset import IGNORE
from bench.data.images import read_photo
from bench.data.layouts import open_dataset
from bench.data.pairs import disjoint, with_pairs
from bench.errors import BenchError
from bench.schema.data import KITTI_CLASSES

CAR, ROAD, VEGETATION = (KITTI_CLASSES.index(name) for name in ("car", "road", "vegetation"))
CAMERA = json.dumps({"intrinsic": {"fx": 2000}, "extrinsic": {"baseline": 0.2}})


def names(root, part=None, side=None):
    dataset = open_dataset(root, "name", part, side)
    return tuple([frame.name for frame in dataset.frames(split)] for split in ("train", "test"))


def first(root, split="train", part=None):
    return open_dataset(root, "name", part).frames(split)[0]


def read(frame, field):
    return frame.fields[field].read().tolist()


def vkitti(top="vkitti_1.3.1_rgb"):
    return [
        f"{top}/{world}/{variation}/0000{number}.png"
        for world in ("0001", "0002")
        for variation in ("clone", "fog", "30-deg-left")
        for number in range(2)
    ]


def cityscapes():
    shots = ["train/ulm/ulm_000000_000019", "train/ulm/ulm_000001_000019", "val/bonn/bonn_000000_000019"]
    return [
        *(f"leftImg8bit/{shot}_leftImg8bit.png" for shot in [*shots, "test/mainz/mainz_000000_000019"]),
        *(f"leftImg8bit_foggy/{shot}_leftImg8bit_foggy_beta_{beta}.png" for shot in shots for beta in (0.005, 0.02)),
        {
            f"gtFine/{shots[0]}_gtFine_labelIds.png": np.uint8([[26, 7, 8]]),
            f"disparity/{shots[0]}_disparity.png": np.uint16([[0, 1, 2561]]),
            f"camera/{shots[0]}_camera.json": CAMERA,
        },
    ]


def test_readers_import_neither_torch_nor_pooch():
    code = "import sys, bench.data.survey; sys.exit(bool({'torch', 'pooch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_kitti_raw_keeps_the_list_order_and_finds_other_types(kitti, tree):
    train, _ = names(kitti())
    assert [name[-14:] for name in train] == ["0000000001.jpg", "0000000000.jpg"]
    drive = "2011_09_26/2011_09_26_drive_0009_sync"
    frame = first(tree({f"{drive}/proj_depth/groundtruth/image_02/0000000007.png": np.uint16([[512]])}), "test")
    assert (frame.group, frame.scene, read(frame, "depth_improved")) == (drive[11:], None, [[2]])


@pytest.mark.parametrize("top", ["", "data_depth_annotated/"])
def test_kitti_raw_reads_annotated_depth_as_its_archive_unpacks(kitti, tree, bench, top):
    root, maps = kitti(), "proj_depth/groundtruth"
    tree(
        {
            f"{top}train/2011_09_26_drive_0005_sync/{maps}/image_02/0000000001.png": np.uint16([[256]]),
            f"{top}val/2011_09_26_drive_0009_sync/{maps}/image_02/0000000007.png": np.uint16([[512]]),
            f"{top}val/2011_09_26_drive_0009_sync/{maps}/image_03/0000000007.png": np.uint16([[768]]),
        }
    )
    assert [read(first(root, split), "depth_improved") for split in ("train", "test")] == [[[1]], [[2]]]
    printed = bench("data", "check", str(root)).stdout
    assert "KITTI raw" in printed and "depth_improved" in printed and "FAULT" not in printed
    with pytest.raises(BenchError, match="is a part of the dataset" if top else "neither a whole dataset"):
        open_dataset(root / top / "val", "name", None)


def test_kitti_raw_serves_one_split_without_the_other_list(kitti):
    root = kitti()
    (root / "train.txt").unlink()
    dataset = open_dataset(root, "kitti", "kitti")
    assert len(dataset.frames("test")) == 1
    with pytest.raises(BenchError, match=f"as {root}/train.txt"):
        dataset.frames("train")


def test_kitti_2015_holds_stereo_and_semantics(tree):
    disparity = np.zeros((1, 1224), "u2")
    disparity[0, 1] = 2560
    root = tree(
        "training/image_2/000003_10.png",
        "training/image_2/000003_11.png",
        {"training/disp_noc_0/000003_10.png": disparity, "training/semantic/000003_10.png": np.uint8([[26, 24]])},
    )
    assert names(root) == ([], ["training/image_2/000003_10.png"])
    frame = first(root, "test")
    assert read(frame, "depth")[0][:2] == pytest.approx([0, 707.0493 * 0.54 / 10])
    assert read(frame, "label") == [[13, 11]]  # the train ids of car and person
    tree({"training/disp_noc_0/000003_10.png": disparity[:, :2]})
    with pytest.raises(BenchError, match="focal length is unknown"):
        read(frame, "depth")
    tree({"training/calib_cam_to_cam/000003.txt": "P_rect_02: 100" + " 0" * 11})
    assert read(first(root, "test"), "depth")[0] == pytest.approx([0, 5.4])


@pytest.mark.parametrize(
    "tops",
    [
        ("vkitti_1.3.1_rgb", "vkitti_1.3.1_depthgt", "vkitti_1.3.1_scenegt"),
        ("rgb", "depth", "label"),
        ("rgb", "depth", "semantic_label"),
    ],
)
def test_vkitti_1(tree, tops):
    colour, depth, labels = tops
    table = "Category(:id) r g b\r\nTree 0 199 0\r\nMisc 80 80 80\r\nCar:7 201 210 230\r\n"
    root = tree(
        *vkitti(colour),
        {
            f"{depth}/0001/clone/00000.png": np.uint16([[1250, 65535]]),
            f"{labels}/0001/clone/00000.png": np.uint8([[[0, 199, 0], [201, 210, 230], [80, 80, 80], [1, 2, 3]]]),
            f"{labels}/0001_clone_scenegt_rgb_encoding.txt": table,
        },
    )
    assert [{name.split("/")[1] for name in part} for part in names(root, "vkitti")] == [{"0001"}, {"0002"}]
    frame = first(root, part="clear")
    assert read(frame, "depth")[0] == pytest.approx([12.5, 655.35])
    assert read(frame, "label") == [[VEGETATION, CAR, IGNORE, IGNORE]]


def test_vkitti_lists_never_part_twins(tree):
    test = "rgb/0001/fog/00001.png"
    train = [f"{name} {name.replace('rgb', 'depth')}" for name in vkitti("rgb") if name != test]
    root = tree(*vkitti(), {"train.txt": "\n".join(train), "test.txt": test})
    assert [len(part) for part in names(root, "vkitti")] == [11, 1]
    for part, variation in (("clear", "clone"), ("foggy", "fog")):
        train, test = names(root, part)
        assert (len(train), test) == (3, [f"vkitti_1.3.1_rgb/0001/{variation}/00001.png"])


@pytest.mark.parametrize("apart", [False, True])
def test_vkitti_2(tree, apart):
    def path(kind, name):
        return f"vkitti_2.0.3_{kind}/" * apart + f"Scene06/clone/frames/{kind}/{name}"

    root = tree(
        *(path("rgb", f"Camera_{camera}/rgb_0000{number}.jpg") for camera in (0, 1) for number in range(3)),
        {
            path("depth", "Camera_0/depth_00000.png"): np.uint16([[300]]),
            path("classSegmentation", "Camera_0/classgt_00000.png"): np.uint8([[[100, 60, 100], [0, 0, 0]]]),
        },
    )
    assert names(root)[1] == [path("rgb", "Camera_0/rgb_00002.jpg")]
    frame = first(root)
    assert (read(frame, "depth"), read(frame, "label")) == ([[3]], [[ROAD, IGNORE]])
    assert read(frame, "right") != read(frame, "image")
    assert names(tree({"test.txt": "rgb/0006/clone/00001.png"}))[1] == [path("rgb", "Camera_0/rgb_00001.jpg")]
    with pytest.raises(BenchError, match="no 'fog' variation"):
        names(root, "foggy")


def test_names_pick_the_parts_of_a_gasda_root(kitti, tree):
    kitti("data/kitti")
    root = tree(*vkitti("vkitti/rgb"), "kitti/training/image_2/000000_10.png")
    parts = ("vkitti", "kitti", "kitti-semantics", "foggy", None)
    assert [first(root, "test", part).name.split("/")[0] for part in parts] == [
        "rgb", "2011_09_26", "training", "rgb", "2011_09_26"
    ]  # fmt: skip


def test_cityscapes(tree):
    root = tree(*cityscapes())
    assert names(root, "clear")[1] == ["leftImg8bit/val/bonn/bonn_000000_000019_leftImg8bit.png"]
    assert [name[-8:] for part in names(root, "foggy") for name in part] == ["0.02.png"] * 3
    frame = first(root, part="foggy")
    assert (read(frame, "label"), read(frame, "depth")) == ([[13, 0, 1]], [[0, 0, 40]])


def test_domains(tree):
    root = tree("trainA/1.jpg", "trainA/2.jpg", "trainB/1.jpg", "testB/3.jpg")
    assert names(root, "B") == names(root, "kitti", "target") == (["trainB/1.jpg"], ["testB/3.jpg"])
    assert sorted(names(root, "clear", "source")) == [["trainA/1.jpg"], ["trainA/2.jpg"]]
    assert first(root).scene is None


def test_plain_folder_splits(tree):
    root = tree("train/a.jpg", "train/my café.jpg", "val/a.jpg")
    assert names(root) == (["train/a.jpg", "train/my café.jpg"], ["val/a.jpg"])
    tree({"test.txt": "train\\my cafe\u0301.png\r\n"})
    assert names(root) == (["train/a.jpg", "val/a.jpg"], ["train/my café.jpg"])


def test_own_data(tree):
    root = tree(
        *(f"{top}/{name}" for top in ("images", "right", "foggy") for name in ("day/a b.jpg", "c.jpg")),
        {
            "depth/day/a b.npy": np.float32([[2.5]]),
            "depth/c.png": np.uint16([[512]]),
            "labels/day/a b.png": np.uint8([[4, 255]]),
            "labels/c.png": np.uint8([[26]]),
            "camera.json": '\ufeff{"focal_px": 12, "baseline_m": 0.5}',
            "test.txt": "images/c.png\n",
        },
    )
    assert names(root, "foggy") == (["foggy/day/a b.jpg"], ["foggy/c.jpg"])
    train, test = first(root), first(root, "test")
    assert [read(train, field) for field in ("depth", "label", "stereo")] == [[[2.5]], [[4, 255]], 1]
    assert (train.group, read(test, "depth")) == ("day", [[2]])
    with pytest.raises(BenchError, match="holds 26"):
        read(test, "label")
    with pytest.raises(BenchError, match=r"both c\.jpg and c\.png"):
        names(tree("images/c.png"))


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        (vkitti(), "..", "above a dataset's root. Give .*data"),
        (vkitti("rgb"), "..", "above a dataset's root"),
        (vkitti(), "vkitti_1.3.1_rgb", "part of the dataset"),
        (vkitti("rgb") + vkitti("depth"), "depth/0001/clone", "part of the dataset"),
        (vkitti("vkitti_1.3.1_depthgt"), "vkitti_1.3.1_depthgt", "not photographs"),
        (vkitti("images/vkitti_1.3.1_rgb"), ".", "images is a part of|images is neither"),
        (cityscapes(), "..", "above a dataset's root"),
        (cityscapes(), "leftImg8bit", "part of the dataset"),
        (cityscapes(), "gtFine/train/ulm", "part of the dataset"),
        (["image_02/data/0000000000.png"], ".", "holds image_02/"),
        (["images/a.png", {"depth/a.npy": np.ones((1, 1))}], "..", "above a dataset's root"),
        (["images/a.png", "labels/a.png"], "labels", "part of the dataset"),
        (["trainA/a.png", "trainB/a.png"], "..", "above a dataset's root"),
        ([{"notes.txt": ""}], ".", "holds no pictures.\nFound: notes.txt"),
    ],
)
def test_a_wrong_level_is_never_a_plain_folder(tree, files, given, message):
    with pytest.raises(BenchError, match=message) as caught:
        open_dataset(tree(*files) / given, "name", None)
    assert "Accepted:\n  KITTI raw" in str(caught.value)


def test_one_folder_of_photographs_inside_a_dataset_is_plain(tree):
    assert open_dataset(tree(*vkitti()) / "vkitti_1.3.1_rgb/0001/fog", "name", None).layout == "image folder"


OWN = [f"{top}/{number}.png" for top in ("images", "foggy") for number in range(5)]


@pytest.mark.parametrize("files", [vkitti(), cityscapes(), OWN])
def test_twins_are_joined_or_parted_wherever_the_root_is(tree, files):
    dealt = []
    for root in (tree(*files), tree(*files, root="elsewhere")):
        clear, foggy = (open_dataset(root, part, part).frames("train") for part in ("clear", "foggy"))
        assert [frame.fields["pair"] for frame in with_pairs(clear, foggy[::-1])] == [f.fields["image"] for f in foggy]
        source, target = disjoint(clear, foggy)
        assert len(source) == len(target) == len(clear) / 2
        assert with_pairs(source, target) == []
        dealt.append([frame.name for frame in source + target])
    assert dealt[0] == dealt[1]


@pytest.mark.parametrize("files", [OWN, ["1.png", "2.png", "3.png"]])
def test_equal_names_in_unrelated_folders_are_no_twins(tree, files):
    clear, foggy = (open_dataset(tree(*files, root=part), part, part).frames("train") for part in ("clear", "foggy"))
    assert with_pairs(clear, foggy) == []
    assert disjoint(clear, foggy) == (clear, foggy)


def test_real_disparity_agrees_with_real_lidar(real_data):
    stereo = first(real_data / "native/kitti_stereo_2015", "test").fields["depth"].read()
    raw = open_dataset(real_data / "native/kitti_raw", "kitti", None).frames("test")
    lidar = next(frame for frame in raw if "0000000354" in frame.name).fields["depth"].read()
    both = (stereo > 0) & (lidar > 0)
    assert np.median(stereo[both] / lidar[both]) == pytest.approx(0.54 / 0.5327, abs=0.02)


def test_real_vkitti_colours_are_known(real_data):
    field = first(real_data / "native/vkitti2").fields["label"]
    label, colours = field.read(), read_photo(*field.files)
    np.testing.assert_array_equal(label == IGNORE, (colours == 80).all(axis=2))  # only Misc
    assert label[-1, 620] == ROAD


def test_own_pictures_may_be_sorted_into_folders_named_after_drives(tmp_path):
    drive = tmp_path / "images/2011_09_26_drive_0001_sync"
    drive.mkdir(parents=True)
    for shade in range(3):
        Image.new("RGB", (32, 32), (shade, 0, 0)).save(drive / f"{shade}.png")
    assert {frame.group for frame in open_dataset(tmp_path, "mine", None).frames("train")} == {drive.name}
