import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from bench.data import fingerprint as module
from bench.data.checks import require
from bench.data.fingerprint import field_digests, fingerprint
from bench.data.layouts import open_dataset
from bench.data.overlap import equal_pictures
from bench.errors import BenchError


def frames(root, split="train"):
    return open_dataset(root, "name", None).frames(split)


def test_contents_options_and_order_count_but_not_paths(kitti):
    here, there = frames(kitti()), frames(kitti("elsewhere"))
    assert fingerprint(here, "image") == fingerprint(there, "image") != fingerprint(here[::-1], "image")
    assert field_digests(here, "image")[::-1] == field_digests(there[::-1], "image")
    test = frames(kitti(), "test")
    assert fingerprint(test, "depth") != fingerprint(test, "depth_velodyne")


def test_hashes_are_remembered_until_a_file_changes(tree, monkeypatch):
    monkeypatch.setattr(module, "SETTLED_NS", -(10**9))
    chosen = frames(tree(*(f"{number}.bmp" for number in range(20))))
    with ThreadPoolExecutor(4) as pool:
        [before] = set(pool.map(lambda _: fingerprint(chosen, "image"), range(4)))
    with monkeypatch.context() as patch:
        patch.setattr(module, "file_digest", None)
        assert fingerprint(chosen, "image") == before
    [path] = chosen[0].fields["image"].files
    old = path.stat()
    while path.stat().st_ctime_ns == old.st_ctime_ns:
        path.write_bytes(bytes(old.st_size))
        os.utime(path, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert fingerprint(chosen, "image") != before


def test_require(kitti, tree):
    dataset = open_dataset(kitti(), "kitti", None)
    assert require(dataset, "train", ["image", "right", "stereo"]) == dataset.frames("train")
    with pytest.raises(BenchError, match=r"2 missing for 'depth': .*0000000001\.bin.*train\.txt"):
        require(dataset, "train", ["image", "depth"])
    with pytest.raises(BenchError, match="has no 'label'"):
        require(dataset, "test", ["label"])
    with pytest.raises(BenchError, match="has no test frames"):
        require(open_dataset(tree("a.png", root="one"), "one", None), "test", ["image"])


def test_equal_pictures_are_found_however_they_are_saved(tmp_path):
    same, other = np.random.default_rng(0).integers(0, 256, (2, 8, 12, 3), np.uint8)
    turned = Image.Exif()
    turned[0x0112] = 6
    files = {
        "train/a.png": (same, {}),
        "train/b.png": (other, {}),
        "test/b.png": (other[::-1], {}),
        "test/c.png": (same, {"compress_level": 0}),
        "test/d.bmp": (same, {}),
        "test/e.png": (np.rot90(same), {"exif": turned}),
        "test/f.png": (same.reshape(12, 8, 3), {}),
    }
    for name, (pixels, options) in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / name, **options)
    for _ in "cold", "warm":
        found = [(one.name, other.name) for one, other in equal_pictures(frames(tmp_path), frames(tmp_path, "test"))]
        assert found == [("train/a.png", f"test/{name}") for name in ("c.png", "d.bmp", "e.png")]
