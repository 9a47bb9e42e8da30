import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bench.data.catalog import Catalog
from bench.errors import BenchError

DOMAINS = ("trainA/1.png", "trainA/2.png", "trainB/1.png", "trainB/2.png")


def test_names_and_folders(tree, results, monkeypatch):
    root = tree(*DOMAINS, root="demo")
    monkeypatch.chdir(root.parent)
    catalog = Catalog(results)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: catalog.add(name, root.relative_to(root.parent)), ["clear", "foggy", "mine"]))
    assert Catalog(results).paths() == dict.fromkeys(["clear", "foggy", "mine"], root)
    assert catalog.open("mine", "foggy").layout == catalog.open("foggy", "clear").layout == "trainA/trainB (B)"
    assert (catalog.open("./demo", None).name, catalog.open("demo/trainA/", None).name) == ("demo-folder", "trainA")
    with pytest.raises(BenchError, match="Did you mean 'foggy'"):
        catalog.open("fogy", None)
    root.rename(root.with_name("moved"))
    with pytest.raises(BenchError, match="is gone"):
        catalog.open("mine", None)


@pytest.mark.parametrize(
    ("name", "folder", "message"),
    [
        ("demo", ".", "reserved"),
        ("a/b", ".", "cannot name"),
        ("kitti-stereo", ".", "no test frames with 'depth'"),
        ("mine", "..", "above a dataset's root"),
        ("mine", "absent", "does not exist"),
        ("mine", "trainA/1.png", "is a file"),
    ],
)
def test_a_refusal_stores_nothing(bench, tree, results, name, folder, message):
    assert message in bench("data", "add", name, tree(*DOMAINS) / folder, fails=True).stderr
    assert not results.exists()


def test_a_folder_of_any_name_is_found_again_from_its_record(tree, results):
    root, catalog = tree(*DOMAINS, root=os.fsdecode(b"caf\xe9\n50%41")), Catalog(results)
    stored = catalog.canonical(f"{root}:B").encode().decode()
    dataset = catalog.open(stored, None)
    assert (dataset.root, dataset.name, catalog.canonical(stored)) == (root, "caf? 50%41:B", stored)


def test_any_name_can_be_registered(bench, tree, results):
    assert "look for 'kitti'" in bench("data", "add", "KITTI", tree(*DOMAINS)).stderr
    bench("data", "add", "gta5", tree(*DOMAINS))
    assert Catalog(results).open("gta5", "day", "target").layout == "trainA/trainB (B)"


def test_add_reports_a_list_that_cannot_be_had(bench, kitti):
    root = kitti()
    assert "train: 2 frames with image, right, stereo\n" in bench("data", "add", "kitti", root).stdout
    (root / "train.txt").unlink()
    assert "train: no list\n  test: 1 frame with image" in bench("data", "add", "kitti", root).stdout
    assert "No faults" in bench("data", "check").stdout


def test_check_faults_only_what_a_split_uses(bench, kitti):
    root = kitti()
    bench("data", "add", "kitti", root)
    report = bench("data", "check", "kitti").stdout
    assert "2011_09_26_drive_0005_sync" in report
    assert "missing" not in report
    next(root.rglob("*.bin")).unlink()
    next(root.rglob("image_03/data/0000000001.jpg")).unlink()
    next(root.rglob("0000000007.png")).write_bytes(b"")
    faults = [line for line in bench("data", "check", fails=True).stdout.splitlines() if "FAULT" in line]
    for fault, name in zip(faults, ["image_03/data/0000000001", "0000000007.bin", "0000000007.png"], strict=True):
        assert name in fault


def test_check_lists_copies_and_orphans(bench, tree):
    same = np.zeros((4, 4, 3), np.uint8)
    lists = {"train.txt": "a.png", "test.txt": "b.png"}
    root = tree("images/c.png", "foggy/a.png", "foggy/z.png", {"images/a.png": same, "images/b.png": same}, lists)
    report = bench("data", "check", root, fails=True).stdout
    assert "FAULT: In both train and test (1): images/a.png = images/b.png" in report
    assert "Files without a picture in images/ (1): foggy/z.png" in report
    assert "Pictures in neither split (1): images/c.png" in report
    assert "Clear pictures without a twin (1): images/b.png" in report


def test_check_goes_on_past_a_lost_folder(bench, tree):
    lost = tree("1.png", "2.png", root="lost")
    bench("data", "add", "lost", lost)
    bench("data", "add", "kept", tree("1.png", "2.png"))
    lost.rename(lost.with_name("moved"))
    result = bench("data", "check", fails=True)
    assert "kept: image folder" in result.stdout
    assert "faults in lost." in result.stderr


@pytest.mark.parametrize("folder", ["kitti_raw", "kitti_stereo_2015", "kitti_semantics", "vkitti1", "vkitti2", "fog"])
def test_real_samples_have_no_faults(bench, real_data, folder):
    bench("data", "add", "sample", real_data / "native" / folder)
    assert bench("data", "check", "sample").stdout.endswith("No faults.\n")
