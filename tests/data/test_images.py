import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from bench.data.images import find_names, read_depth, read_label, read_photo
from bench.errors import BenchError

RGB = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
GREY = np.repeat(RGB[..., :1], 3, axis=2)


def png(width, height, bits, colour_type, rows=b""):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("a.bmp", Image.fromarray(RGB), RGB),
        ("a.webp", Image.fromarray(RGB), RGB),
        ("a.TIFF", Image.fromarray(RGB).convert("CMYK"), RGB),
        ("a.png", Image.fromarray(RGB).convert("RGBA"), RGB),
        ("a.png", Image.fromarray(RGB).quantize(), RGB),
        ("a.png", Image.fromarray(RGB[..., 0]), GREY),
        ("a.png", Image.fromarray(RGB[..., 0].astype(np.uint16) * 257), GREY),
        ("a.tif", Image.fromarray(RGB[..., 0].astype(np.uint16) * 257), GREY),
        ("a.png", Image.new("RGBA", (7, 5), (0, 0, 0, 51)), np.full_like(RGB, 204)),
    ],
)
def test_every_encoding_gives_the_same_picture(tmp_path, name, image, expected):
    image.save(tmp_path / name, lossless=True)
    photo = read_photo(tmp_path / name)
    np.testing.assert_array_equal(photo, expected, strict=True)
    assert photo.flags.writeable


def test_sixteen_bit_colour_is_scaled(tmp_path):
    rows = b"".join(b"\0" + (row.astype(int) * 257).astype(">u2").tobytes() for row in RGB)
    (tmp_path / "a.png").write_bytes(png(7, 5, 16, 2, rows))
    np.testing.assert_array_equal(read_photo(tmp_path / "a.png"), RGB)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp"])
def test_rotation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(RGB)).save(tmp_path / name, exif=exif, lossless=True)
    np.testing.assert_array_equal(read_photo(tmp_path / name), RGB)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.bmp"])
@pytest.mark.parametrize("share", [0, 0.1, 0.6])
def test_a_cut_file_is_named(tmp_path, name, share):
    path = tmp_path / name
    Image.fromarray(RGB).resize((90, 90)).save(path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(BenchError, match=name):
        read_photo(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [8193, 10_000, 100_000])
def test_size_limit_needs_only_the_header(tmp_path, side):
    (tmp_path / "a.png").write_bytes(png(side, side, 8, 2))
    with pytest.raises(BenchError, match="8192 x 8192"):
        read_photo(tmp_path / "a.png")


def test_depth(tree):
    root = tree({"a.png": np.array([[0, 384, 65535]], "u2"), "a.npy": np.array([[1.5, np.nan, np.inf, -1]])})
    np.testing.assert_array_equal(read_depth(root / "a.png"), np.float32([[0, 1.5, 65535 / 256]]), strict=True)
    np.testing.assert_allclose(read_depth(root / "a.png", 100), [[0, 3.84, 655.35]], rtol=1e-6)
    np.testing.assert_array_equal(read_depth(root / "a.npy"), np.float32([[1.5, 0, 0, 0]]), strict=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.png", RGB[..., 0]), ("a.png", RGB), ("a.npy", np.ones((2, 2), int)), ("a.npy", np.array([{}])), ("a.npy", "")],
)
def test_what_is_not_depth_is_refused(tree, name, content):
    with pytest.raises(BenchError, match=name):
        read_depth(tree({name: content}) / name)


def test_labels_keep_palette_indices_and_refuse_colours(tree):
    root = tree("colour.png")
    image = Image.fromarray(np.uint8([[0, 7, 255]]))
    image.putpalette(list(range(255, -1, -1)) * 3)
    image.save(root / "palette.png")
    assert read_label(root / "palette.png").tolist() == [[0, 7, 255]]
    with pytest.raises(BenchError, match="not a label map"):
        read_label(root / "colour.png")


def test_find_names(tree):
    wanted = ["1.jpg", "2.Png", "10.JPEG", "a/1.jpg", "B/café noir.webp", "clip2/1.jpg", "clip10/1.jpg"]
    root = tree(*wanted, "._1.jpg", ".git/1.jpg", "__MACOSX/1.jpg", {"LICENSE.txt": "", "clip.mp4": ""})
    (root / "a/loop").symlink_to(root)
    assert find_names(root) == wanted
