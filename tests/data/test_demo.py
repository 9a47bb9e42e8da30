import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

from bench.data import demo
from bench.data.dataset import IGNORE
from bench.data.demo import layouts
from bench.data.demo.camera import BASELINE, Camera
from bench.data.demo.layouts import Shot
from bench.data.demo.looks import CAMERA, SYNTHETIC
from bench.data.demo.render import render
from bench.data.demo.streets import sample_scene
from bench.data.fog import add_fog
from bench.data.labels import class_set, in_classes
from bench.data.layouts import open_dataset
from bench.errors import BenchError
from bench.schema.data import KITTI_CLASSES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SIZE = (48, 160)
ROAD, SKY = KITTI_CLASSES.index("road"), KITTI_CLASSES.index("sky")


def frames(name, split, size=SIZE):
    return open_dataset(demo.ensure(name, size, 3, 2), "demo", name).frames(split)


def kitti_label(frame, classes):
    return in_classes(frame.fields["label"], classes, KITTI_CLASSES).read()


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def read(frame, field):
    return frame.fields[field].read()


def test_another_process_writes_the_same_bytes(tmp_path, monkeypatch):
    here = contents(demo.ensure("kitti", SIZE, 3, 2))
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path))
    subprocess.run(
        [sys.executable, "-c", f"from bench.data import demo; demo.ensure('kitti', {SIZE}, 3, 2)"], check=True
    )
    assert contents(demo.ensure("kitti", SIZE, 3, 2)) == here


def test_existing_data_needs_no_heavy_import():
    demo.ensure("vkitti", SIZE, 3, 2)
    code = f"import sys; from bench.data import demo; demo.ensure('vkitti', {SIZE}, 3, 2); print(*sys.modules)"
    assert not {"numpy", "scipy", "torch"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


def test_an_interrupted_dataset_is_never_used(tmp_path, monkeypatch):
    whole = contents(demo.ensure("vkitti", SIZE, 3, 2))
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path))

    def interrupted(layout, root, *_):
        (root / "half.png").touch()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(layouts, "write", interrupted)
        demo.ensure("vkitti", SIZE, 3, 2)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: contents(demo.ensure("vkitti", SIZE, 3, 2)), range(2))) == [whole, whole]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("kiti", SIZE, 1, 1), "Did you mean 'kitti'"), (("kitti", (0, 8), 1, 1), "0x8"), (("kitti", SIZE, -1, 1), "-1")],
)
def test_bad_requests(arguments, message):
    with pytest.raises(BenchError, match=message):
        demo.ensure(*arguments)


def test_no_scene_or_group_is_shared_between_splits_or_datasets():
    shots = [
        Shot(layout, split, index, SIZE)
        for layout in layouts.WRITERS
        for split in ("train", "test")
        for index in range(8)
    ]
    assert len({sample_scene(shot.name).parts.centre.tobytes() for shot in shots}) == len(shots)
    for name in ("vkitti", "kitti", "clear"):
        train, test = ({frame.group for frame in frames(name, split)} for split in ("train", "test"))
        assert (len(train), len(test), len(train | test)) == (3, 2, 5)


@pytest.mark.parametrize("size", [(64, 64), (96, 320), (375, 1242)])
def test_road_depth_follows_from_the_camera_height(size):
    [view] = render(sample_scene("road"), SYNTHETIC, Camera(*size))
    rows, columns = np.nonzero(view.label == ROAD)
    native_rows = (rows + 0.5) * 375 / size[0] - 0.5
    assert len(rows) > 0.05 * view.label.size
    np.testing.assert_allclose(view.depth[rows, columns], 721.5377 * 1.65 / (native_rows - 172.854), rtol=2e-4)


@pytest.mark.parametrize("look", [SYNTHETIC, CAMERA], ids=["synthetic", "camera"])
@pytest.mark.parametrize("name", "abc")
def test_true_depth_warps_the_right_view_best(look, name):
    left, right = render(sample_scene(name), look, Camera(96, 320), Camera(96, 320, BASELINE))
    rows, columns = np.indices((96, 320))
    scored = (left.label != SKY) & (columns > 40)

    def error(depth):
        source = columns - 721.5377 * 320 / 1242 * 0.5327 / depth
        warped = map_coordinates(right.image.mean(2), [rows, source], order=1, mode="nearest")
        return np.abs(warped - left.image.mean(2))[scored].mean()

    assert error(left.depth) < 0.75 * min(error(0.8 * left.depth), error(1.25 * left.depth))


def test_looks_differ_in_appearance_alone():
    [synthetic], [camera] = (render(sample_scene("looks"), look, Camera(*SIZE)) for look in (SYNTHETIC, CAMERA))
    np.testing.assert_array_equal(synthetic.depth, camera.depth)
    np.testing.assert_array_equal(synthetic.label, camera.label)
    assert np.abs(synthetic.image.astype(int) - camera.image).mean() > 25


def test_a_test_set_holds_every_class():
    dataset = open_dataset(demo.ensure("kitti-semantics", (96, 320), 0, 24), "demo", "kitti-semantics")
    labels = [kitti_label(frame, dataset.classes) for frame in dataset.frames("test")]
    assert np.unique(labels).tolist() == [*range(len(KITTI_CLASSES)), IGNORE]


def test_fog_keeps_a_twentieth_of_the_contrast_at_the_visibility():
    image, depth = np.zeros((2, 3, 1, 7), np.float32), np.full((2, 1, 1, 7), 40, np.float32)
    foggy = add_fog(image, depth, 4, 50, airlight=1)
    np.testing.assert_allclose(foggy[..., [0, 6]], 0.95, rtol=1e-6)  # a 3-4-5 triangle: 50 m along the ray
    np.testing.assert_allclose(foggy[..., 3], 1 - np.exp(-2.9957 * 40 / 50), rtol=1e-5)
    tensor = add_fog(torch.from_numpy(image), torch.from_numpy(depth), 4, torch.full((2, 1, 1, 1), 50), airlight=1)
    np.testing.assert_allclose(tensor.numpy(), foggy, rtol=1e-6)


def test_the_foggy_twin_follows_the_optical_model(monkeypatch, tmp_path):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path))
    monkeypatch.setattr(layouts, "VISIBILITY", (60, 60))
    monkeypatch.setattr(layouts, "AIRLIGHT", (0.8, 0.8))
    root = demo.ensure("clear", (64, 64), 3, 2)
    assert demo.ensure("foggy", (64, 64), 3, 2) == root
    camera = json.loads(next(root.rglob("*_camera.json")).read_text())["intrinsic"]
    rows, columns = np.indices((64, 64))
    ray = np.sqrt(1 + ((columns - camera["u0"]) / camera["fx"]) ** 2 + ((rows - camera["v0"]) / camera["fy"]) ** 2)
    for clear, foggy in zip(frames("clear", "test", (64, 64)), frames("foggy", "test", (64, 64)), strict=True):
        transmittance = np.exp(-2.996 / 60 * read(clear, "depth") * ray)[..., None]
        assert clear.scene == foggy.scene
        np.testing.assert_allclose(
            read(foggy, "image"), transmittance * read(clear, "image") + (1 - transmittance) * 204, atol=1
        )


@pytest.mark.parametrize(
    ("name", "split", "fields"),
    [
        ("vkitti", "train", ["depth", "label"]),
        ("vkitti", "test", ["depth", "label"]),
        ("kitti", "train", ["right", "stereo"]),
        ("kitti", "test", ["depth"]),
        ("kitti-stereo", "test", ["depth", "right"]),
        ("kitti-semantics", "test", ["label"]),
        ("clear", "train", ["depth", "label"]),
        ("clear", "test", ["depth", "label"]),
    ],
)
def test_the_real_readers_return_what_was_rendered(name, split, fields):
    listed = frames(name, split)
    assert len(listed) == {"train": 3, "test": 2}[split]
    for index, frame in enumerate(listed):
        left, right = Shot("cityscapes" if name == "clear" else name, split, index, SIZE).views(stereo=True)
        np.testing.assert_array_equal(read(frame, "image"), left.image)
        if "right" in fields:
            np.testing.assert_array_equal(read(frame, "right"), right.image)
        if "stereo" in fields:
            assert read(frame, "stereo") == pytest.approx(721.5377 * 0.5327 / 1242)
        if "label" in fields:
            classes = KITTI_CLASSES if name == "vkitti" else class_set("cityscapes")
            np.testing.assert_array_equal(kitti_label(frame, classes), left.label)
        if "depth" in fields:
            depth, known = read(frame, "depth"), left.depth < {"kitti": 120, "kitti-stereo": 80}.get(name, np.inf)
            np.testing.assert_array_equal(depth > 0, known)
            if name in ("kitti-stereo", "clear"):  # disparity is stored in 256ths of a pixel
                np.testing.assert_allclose(1 / depth[known], 1 / left.depth[known], atol=0.5 / 256 / 49.5)
            else:
                np.testing.assert_allclose(depth[known], left.depth[known], atol=0.0051 if name == "vkitti" else 1e-4)


def test_a_thinned_scan_still_lands_on_its_own_pixels():
    depth = read(open_dataset(demo.ensure("kitti", (192, 640), 0, 1), "demo", "kitti").frames("test")[0], "depth")
    [view] = Shot("kitti", "test", 0, (192, 640)).views()
    assert (depth > 0).mean() > 0.15
    np.testing.assert_allclose(depth[depth > 0], view.depth[depth > 0], rtol=1e-5)
