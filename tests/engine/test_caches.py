"""The caches of decoded frames and of depth estimates."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench import guides
from bench.data.cache import CachedField
from bench.data.dataset import Field, Frame
from bench.engine import estimators
from bench.files import cache_folder
from bench.schema.records import DepthSource

SOURCE = DepthSource(kind="model", spec="green", label="green", id="green", metric=False)
DAMAGES = {
    "empty": lambda good: b"",
    "cut": lambda good: good[: len(good) // 2],
    "zeroed": lambda good: bytes(len(good)),
    "one bit": lambda good: good[:300] + bytes([good[300] ^ 1]) + good[301:],
}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))


def photo(number):
    return np.random.default_rng(number).integers(256, size=(16, 24, 3), dtype=np.uint8)


@pytest.fixture
def decoded():
    return []


@pytest.fixture
def frames(decoded):
    def read(number):
        decoded.append(number)
        return photo(number)

    return [Frame(str(number), {"image": Field(read, (), (number,))}) for number in range(5)]


@pytest.fixture
def fill(monkeypatch):
    monkeypatch.setattr(estimators, "estimator", lambda *_: lambda photo: photo[..., 1].astype(np.float32))
    return lambda frames: estimators.fill(SOURCE, frames, None, None)


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_corrupt_cache_is_rebuilt(frames, damage):
    field = CachedField(frames, "image", (16, 24))
    field.open()
    good = field.path.read_bytes()
    field.path.write_bytes(damage(good))
    assert np.array_equal(field.open()[:], [photo(number) for number in range(5)])
    assert field.path.read_bytes() == good


def test_an_open_cache_outlives_deletion_and_truncation(frames):
    field = CachedField(frames, "image", (16, 24))
    rows = field.open()
    expected = rows[:]
    field.path.write_bytes(b"")
    shutil.rmtree(cache_folder())
    assert np.array_equal(rows[:], expected)


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_corrupt_estimate_is_made_again(frames, decoded, fill, damage):
    fill(guided := guides.attach(frames, SOURCE))
    file = guides.estimate_files(SOURCE, [frames[2].fields["image"]])[0]
    good = file.read_bytes()
    file.write_bytes(damage(good))
    fill(guided)
    assert file.read_bytes() == good and decoded == [0, 1, 2, 3, 4, 2]


def test_a_warm_start_needs_no_estimates_until_a_row_is_damaged(frames, decoded, fill):
    field = CachedField(guides.attach(frames, SOURCE), "guide", (16, 24))
    expected = field.open(fill)[:]
    shutil.rmtree(cache_folder("depth"))
    field.path.write_bytes(DAMAGES["one bit"](field.path.read_bytes()))
    decoded.clear()
    rows = field.open(fill)
    assert decoded == []
    assert np.array_equal(rows[:], expected) and decoded == [0]


def test_of_several_that_need_a_cache_one_builds_it(frames, decoded, fill):
    field = CachedField(frames, "image", (16, 24))
    field.path.parent.mkdir()
    for leftover in "lock", ".partial-dead":
        field.path.with_name(leftover).touch()
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(rows[3], photo(3)) for rows in pool.map(lambda _: replace(field).open(), range(4)))
        assert sorted(decoded) == [0, 1, 2, 3, 4] and not list(field.path.parent.glob(".partial-*"))
        decoded.clear()
        list(pool.map(fill, [guides.attach(frames, SOURCE)] * 4))
    assert decoded == [0, 1, 2, 3, 4]


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux")
def test_reading_every_frame_leaves_none_in_memory():
    def resident_kb():
        return int(re.findall(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    grey = np.full((256, 256, 3), 7, np.uint8)
    frames = [Frame(str(number), {"image": Field(lambda _: grey, (), (number,))}) for number in range(250)]
    rows = CachedField(frames, "image", (256, 256)).open()
    before = resident_kb()
    assert all(rows[index].max() == 7 for index in range(len(rows)))
    assert resident_kb() - before < 10_000  # of 49,000
