import numpy as np
import pytest
from PIL import Image

from bench.apply import outputs
from bench.data.images import find_names, read_photo


def test_a_tree_is_mirrored_with_each_size_and_name(bench, trained, picture, clip, tmp_path):
    sizes = {"1.png": (37, 53), "1.JPG": (90, 40), "été 2/1.png": (375, 1242), "été 2/10.tif": (48, 64)}
    for name, size in sizes.items():
        picture(tmp_path / "in" / name, *size)
    clip(tmp_path / "in" / "clips" / "a.mp4")
    (tmp_path / "in" / "._1.png").write_text("not a picture")

    bench("translate", "DAB-GAN", tmp_path / "in", tmp_path / "out", "--set", "depth=source-only")

    assert set(find_names(tmp_path / "out", ("",))) == {*sizes, "clips/a.mp4"}
    assert {name: read_photo(tmp_path / "out" / name).shape[:2] for name in sizes} == sizes


def test_identity_gives_the_upright_picture_exactly(bench, scene, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(scene(37, 53)).save(tmp_path / "a.png", exif=exif)
    bench("translate", "identity", tmp_path / "a.png", tmp_path / "out")
    assert np.array_equal(read_photo(tmp_path / "out" / "a.png"), np.rot90(scene(37, 53), -1))


def test_strength_goes_from_the_input_to_the_translation(bench, trained, picture, tmp_path):
    photo = picture(tmp_path / "a.png")
    for strength in 0, 0.5, 1:
        bench("translate", "cyclegan", photo, tmp_path / f"{strength}.png", "--strength", strength)
    none, half, full = (read_photo(tmp_path / f"{strength}.png").astype(int) for strength in (0, 0.5, 1))
    assert np.array_equal(none, read_photo(photo))
    assert np.abs(full - none).mean() > 5
    assert np.abs(half - (none + full) / 2).max() <= 1
    assert "0 to 1" in bench("translate", "cyclegan", photo, tmp_path / "b.png", "--strength", 2, fails=True).output


@pytest.mark.parametrize("options", [["--visibility", 60], ["--set", "visibility=120", "--strength", 2]])
def test_physical_fog_leaves_a_twentieth_of_the_contrast_at_its_visibility(bench, own_data, tmp_path, options):
    bench("translate", "physical-fog", own_data, tmp_path / "out", "--set", "airlight=0.8", *options)
    assert find_names(tmp_path / "out") == [f"images/{index}.png" for index in range(3)]
    clear, foggy = (read_photo(root / "images" / "0.png")[24, 31:33] for root in (own_data, tmp_path / "out"))
    kept = 0.05 ** (np.array([[10], [60]]) / 60)
    assert foggy == pytest.approx(kept * clear + (1 - kept) * 204, abs=1)


def test_input_without_depth_asks_for_a_source(bench, trained, own_data, clip, tmp_path):
    for method in "dabgan", "physical-fog":
        assert "--set depth=" in bench("translate", method, own_data / "images", tmp_path / "out", fails=True).output
    maps = f"depth={own_data / 'depth'}"
    bench("translate", "dabgan", own_data / "images", tmp_path / "by-folder", "--set", maps)
    bench("translate", "dabgan", own_data, tmp_path / "by-dataset")
    assert (tmp_path / "by-folder/1.png").read_bytes() == (tmp_path / "by-dataset/images/1.png").read_bytes()
    video = clip(tmp_path / "a.mp4")
    assert "no dense depth" in bench("translate", "dabgan", video, tmp_path / "b.mp4", "--set", maps, fails=True).output


def test_the_input_is_never_overwritten(bench, picture, tmp_path):
    photo = picture(tmp_path / "in" / "a.jpg")
    before = photo.read_bytes()
    (tmp_path / "link").symlink_to(photo.parent)
    for given, output in (photo, photo), (photo, tmp_path / "link"), (photo.parent, photo.parent / "fog"):
        assert "input" in bench("translate", "identity", given, output, "--overwrite", fails=True).output
    assert photo.read_bytes() == before


def test_existing_output_stays_unless_asked(bench, picture, tmp_path):
    for name in "ab":
        picture(tmp_path / "in" / f"{name}.png")
    old = picture(tmp_path / "out" / "b.png", seed=1)
    before, command = old.read_bytes(), ("translate", "identity", tmp_path / "in", tmp_path / "out")
    assert "--overwrite" in bench(*command, fails=True).output
    assert find_names(old.parent) == ["b.png"]
    bench(*command, "--skip-existing")
    assert (find_names(old.parent), old.read_bytes()) == (["a.png", "b.png"], before)
    bench(*command, "--overwrite")
    assert old.read_bytes() != before


def test_an_interrupted_video_leaves_no_file(bench, clip, tmp_path, monkeypatch):
    from bench.apply.runner import Runner

    def interrupted(self, sequence, run=Runner.run):
        for index, outcome in enumerate(run(self, sequence)):
            if index == 30:
                raise KeyboardInterrupt
            yield outcome

    monkeypatch.setattr(Runner, "run", interrupted)
    bench("translate", "identity", clip(tmp_path / "a.mp4", 40), tmp_path / "out" / "a.mp4", fails=True)
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize(
    ("size", "message"), [((8193, 8193), "8192 x 8192"), ((3, 40), "Each side needs 16"), (None, "empty, broken")]
)
def test_an_unusable_picture_is_named_before_any_work(bench, picture, tmp_path, size, message):
    picture(tmp_path / "in" / "a.png")
    bad = tmp_path / "in" / "z.png"
    Image.new("1", size).save(bad) if size else bad.touch()
    output = bench("translate", "identity", tmp_path / "in", tmp_path / "out", fails=True).output
    assert "z.png" in output and message in output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("suffix", [".png", ".JPEG", ".tiff", ".webp", ".bmp", ".ppm", ".pgm"])
def test_every_type_that_is_read_can_be_written(scene, tmp_path, suffix):
    outputs.save(scene(), tmp_path / f"a{suffix}")
    assert np.abs(read_photo(tmp_path / f"a{suffix}").astype(int) - scene()).mean() < 4


def test_a_part_of_a_dataset_can_be_named(bench, own_data, picture, tmp_path):
    picture(own_data / "foggy" / "0.png", seed=7)
    bench("data", "add", "roads", own_data)
    for index, spec in enumerate([f"{own_data}:fog", "roads:fog"]):
        bench("translate", "identity", spec, tmp_path / f"out{index}")
        assert find_names(tmp_path / f"out{index}") == ["foggy/0.png"]
    assert "Unknown part" in bench("translate", "identity", "roads:snow", tmp_path / "out", fails=True).output
