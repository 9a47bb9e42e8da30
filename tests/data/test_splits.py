import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.data.layouts import open_dataset
from bench.data.splits import held_out, read_list
from bench.data.survey import known_overlaps
from bench.errors import BenchError

DRIVE = "2011_09_26/2011_09_26_drive_0009_sync"
WORD = st.text("abé_-19", min_size=1, max_size=4)
PART = st.lists(WORD, min_size=1, max_size=2).map(" ".join)
NAME = st.lists(PART, min_size=1, max_size=3).map(lambda parts: "/".join(parts) + ".png")


@pytest.mark.parametrize(
    "line",
    [
        f"{DRIVE}/image_02/data/0000000007.png {DRIVE}/image_03/data/0000000007.png 2011_09_26 {DRIVE}/x.bin",
        f"{DRIVE}/image_02/data/0000000007.jpg\t{DRIVE}/image_03/data/0000000007.jpg",
        f"./{DRIVE}/image_02/data/0000000007.png",
        f"{DRIVE} 7 l",
        f"{DRIVE} 0000000007 l".replace("/", "\\"),
    ],
)
def test_every_line_format_names_the_same_frame(kitti, tree, line):
    kitti()
    [frame] = open_dataset(tree({"test.txt": line}), "kitti", None).frames("test")
    assert frame.name == f"{DRIVE}/image_02/data/0000000007.png"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("../a.png", "below the dataset's root"),
        ("a/../../a.png", "below the dataset's root"),
        ("/data/a.png", "below the dataset's root"),
        ("C:\\data\\a.png", "below the dataset's root"),
        (f"{DRIVE} 7 r", "right camera"),
        (f"{DRIVE} 7 l", "already on line 1"),
        ("rgb/0001/clone/00000.png", "not the path of a picture in this layout"),
    ],
)
def test_a_bad_line_is_numbered(kitti, tree, line, cause):
    kitti()
    with pytest.raises(BenchError, match=f"test.txt, line 3: .*{cause}"):
        open_dataset(tree({"test.txt": f"{DRIVE} 7 l\n\n{line}"}), "kitti", None).frames("test")


@given(
    names=st.lists(NAME, unique=True, max_size=5),
    rest=st.sampled_from(["", " ", " depth/b.png", "\tb.png\t2011_09_26"]),
    end=st.sampled_from(["\n", "\r\n", "\r", "\n \n"]),
    slash=st.sampled_from("/\\"),
    mark=st.sampled_from(["", "\ufeff"]),
)
def test_spelling_does_not_change_a_list(tmp_path_factory, names, rest, end, slash, mark):
    path = tmp_path_factory.getbasetemp() / "list.txt"
    path.write_bytes((mark + end.join(name.replace("/", slash) + rest for name in names)).encode())
    assert read_list(path, str) == names


@given(
    st.binary(max_size=20) | st.lists(st.sampled_from([b"..", b"/", b"\\", b"a", b".png", b" ", b"\n"])).map(b"".join)
)
def test_any_bytes_give_paths_below_the_root_or_a_message(tmp_path_factory, content):
    root = tmp_path_factory.getbasetemp().resolve()
    (root / "list.txt").write_bytes(content)
    try:
        assert all((root / name).resolve().is_relative_to(root) for name in read_list(root / "list.txt", str))
    except BenchError as error:
        assert "list.txt" in str(error)


@given(st.lists(NAME, unique=True, min_size=2, max_size=30))
def test_both_splits_are_filled(names):
    assert 0 < len(held_out(names)) < len(names)


def test_the_held_out_tenth_is_stable():
    names = [f"{number}.png" for number in range(2000)]
    test = held_out(names)
    assert 160 < len(test) < 240
    assert held_out(names[:500]) == test & set(names[:500])
    assert held_out([name.replace("png", "jpg") for name in names]) == {name.replace("png", "jpg") for name in test}


def test_published_lists_and_their_known_overlaps(real_data, kitti, tree):
    kitti()
    lists = {
        "train.txt": gzip.decompress((real_data / "splits/eigen_train.txt.gz").read_bytes()).decode(),
        "test.txt": (real_data / "splits/eigen_test.txt").read_text(),
    }
    dataset = open_dataset(tree(lists), "kitti", "kitti")
    train, test = dataset.frames("train"), dataset.frames("test")
    assert [(len(part), len({frame.group for frame in part})) for part in (train, test)] == [(22_600, 33), (697, 28)]
    stereo, clones = known_overlaps(dataset, train, test)
    assert "5,166" in stereo
    assert "copy: 50 " in clones
