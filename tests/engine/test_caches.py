"""The caches of decoded frames and of depth estimates."""

import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from bench.data import cache
from bench.data.cache import CachedField, Rows
from bench.data.dataset import Field, Frame
from bench.data.fingerprint import fingerprint
from bench.data.resize import resize_photo
from bench.engine import estimators, feed
from bench.engine.device import Device
from bench.engine.distributed import Ranks
from bench.engine.feed import Feed
from bench.errors import BenchError
from bench.pipeline.preparation import _fill_cache
from bench.planning import depth_maps
from bench.planning.plan import Job
from bench.schema.records import DepthSource, Reads
from bench.support.files import cache_folder

CPU = Device.choose("cpu")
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
    fill(guided := depth_maps.attach(frames, SOURCE))
    file = depth_maps.estimate_files(SOURCE, [frames[2].fields["image"]])[0]
    good = file.read_bytes()
    file.write_bytes(damage(good))
    fill(guided)
    assert file.read_bytes() == good and decoded == [0, 1, 2, 3, 4, 2]


def test_a_warm_start_needs_no_estimates_until_a_row_is_damaged(frames, decoded, fill):
    field = CachedField(depth_maps.attach(frames, SOURCE), "guide", (16, 24))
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
        list(pool.map(fill, [depth_maps.attach(frames, SOURCE)] * 4))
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


def some_rows(frames, *numbers):
    return CachedField(frames, "image", (16, 24), only=np.array(numbers))


def test_only_wanted_rows_are_filled_and_each_once(frames, decoded, capsys):
    first, second = some_rows(frames, 3, 1), some_rows(frames, 3, 4)
    assert cache.missing_bytes([first, second]) == 3 * (16 * 24 * 3 + 4)
    rows = first.open()
    assert first.ready and not second.ready and second.missing == [4]
    second.open()
    assert sorted(decoded) == [1, 3, 4] and cache.missing_bytes([first, second]) == 0
    assert np.array_equal(rows[:], [photo(number) for number in range(5)])
    assert "damaged" not in capsys.readouterr().err


def test_free_space_is_needed_only_for_the_missing_rows(frames, monkeypatch):
    usage = shutil.disk_usage(cache_folder())._replace(free=2 * (16 * 24 * 3 + 4))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(BenchError, match=r"Caching 'image' takes .* set BENCH_CACHE"):
        some_rows(frames, 0, 1, 2).open()
    some_rows(frames, 0).open()
    assert np.array_equal(some_rows(frames, 0, 1, 2).open()[2], photo(2))


def test_a_row_that_became_a_hole_is_not_taken_for_black(frames):
    field = CachedField(frames, "image", (16, 24))
    rows = field.open()
    expected = rows[:]
    field.path.write_bytes(bytes(field.path.stat().st_size))
    assert np.array_equal(rows[:], expected)


PROGRAM = """
import os, sys
import numpy as np
from bench.data.cache import CachedField
from bench.data.dataset import Field, Frame

def read(number):
    if sys.argv[1] == "die" and number == 280:
        os._exit(9)
    os.write(1, b"%d\\n" % number)
    return np.full((4, 4, 3), number % 256, np.uint8)

frames = [Frame("", {"image": Field(read, (), (number,))}) for number in range(300)]
only = np.arange(int(sys.argv[2]), int(sys.argv[3]))
rows = CachedField(frames, "image", (4, 4), only=only).open()
assert all((rows.stored(number) == number % 256).all() for number in only)
"""


def test_processes_share_what_a_killed_fill_left():
    def start(*arguments):
        return subprocess.Popen([sys.executable, "-c", PROGRAM, *map(str, arguments)], stdout=subprocess.PIPE)

    killed = start("die", 0, 300)
    killed.communicate()
    others = [start("live", 0, 290), start("live", 270, 300)]
    decoded = sorted(int(line) for process in others for line in process.communicate()[0].split())
    assert [process.returncode for process in (killed, *others)] == [9, 0, 0]
    assert decoded[0] >= cache.CHUNK - 1 and decoded == list(range(decoded[0], 300))


@pytest.fixture
def job_of(plan_of, decoded):
    """A stage of 8 steps of 2 samples, on this many frames."""
    config = plan_of("cyclegan", steps=8, batch=2, size="32x32", margin=8).jobs[0].config

    def read(number):
        decoded.append(number)
        return photo(number)

    def make(count, seed=0, fields=("image",)):
        frames = [Frame(str(number), {"image": Field(read, (), (number,))}) for number in range(count)]
        frames = depth_maps.attach(frames, SOURCE)
        reads = Reads(frames=count, fields={name: fingerprint(frames, name) for name in fields})
        return Job(config.model_copy(update={"reads": {"source": reads}, "seed": seed}), {"source": frames})

    return make


def same(first, second):
    return first.source.keys() == second.source.keys() and all(
        torch.equal(value, second.source[name]) for name, value in first.source.items()
    )


def in_memory(job):
    """The stage's feed without a cache."""
    images = np.stack([resize_photo(photo(number), (40, 40)) for number in range(len(job.frames["source"]))])
    return Feed(job.config, {"source": {"image": images}}, CPU)


def test_stages_decode_just_what_they_draw_before_they_train(job_of, decoded):
    jobs = [job_of(1001, seed) for seed in (0, 1)]
    _fill_cache(jobs)
    before, drawn = sorted(decoded), set()
    for job in jobs:
        cached, plain = Feed.of(job.config, job.frames, CPU), in_memory(job)
        for step in range(8):
            batch = cached.batch(step)
            assert same(batch, plain.batch(step))
            drawn.update(batch.source["index"].tolist())
    assert before == sorted(decoded) == sorted(drawn)


def test_a_small_dataset_is_decoded_whole(job_of, decoded):
    _fill_cache([job_of(1000)])
    assert sorted(decoded) == list(range(1000))


def test_depth_is_estimated_only_for_what_is_drawn(job_of, fill):
    job = job_of(1001, fields=("image", "guide"))
    made = Feed.of(job.config, job.frames, CPU, fill)
    assert all(made.batch(step).source["guide"].std() > 0 for step in range(8))
    assert len(list(cache_folder("depth").rglob("*.npy"))) == 16


@pytest.fixture
def on_read(monkeypatch):
    """Call `act(ahead)` before each read of a row, with whether it is read ahead."""

    def patch(act, stored=Rows.stored):
        def observed(rows, index):
            act(threading.current_thread() is not threading.main_thread())
            return stored(rows, index)

        monkeypatch.setattr(Rows, "stored", observed)

    return patch


def test_all_batches_but_the_first_are_read_ahead(job_of, on_read):
    job, reads = job_of(40), []
    on_read(reads.append)
    cached, plain, ranks = Feed.of(job.config, job.frames, CPU), in_memory(job), Ranks(rank=1, size=2)
    assert all(same(cached.batch(step, ranks), plain.batch(step, ranks)) for step in range(8))
    assert sorted(reads) == [False] + [True] * 7


def test_batches_are_the_same_in_any_order(job_of):
    job = job_of(1001)
    cached, plain = Feed.of(job.config, job.frames, CPU), in_memory(job)
    assert all(same(cached.batch(step), plain.batch(step)) for step in [2, 3, 0, 1, 4, 4, 5, 20, 6, 7, 0])


def test_only_the_training_thread_mends_and_raises(job_of, on_read):
    job, threads = job_of(40), set()
    cached, plain = Feed.of(job.config, job.frames, CPU), in_memory(job)
    rows = cached.arrays["source"]["image"]
    rows.prepare = lambda _: threads.add(threading.current_thread())
    rows.field.path.write_bytes(bytes(rows.field.path.stat().st_size))

    def fail(_):
        raise OSError("Stale file handle")

    assert all(same(cached.batch(step), plain.batch(step)) for step in range(4))
    assert threads == {threading.main_thread()}
    on_read(fail)
    with pytest.raises(OSError, match="Stale"):
        cached.batch(7)


def test_a_stuck_read_holds_up_neither_a_batch_nor_the_exit(job_of, on_read):
    job, released = job_of(40), threading.Event()
    cached, before = Feed.of(job.config, job.frames, CPU), set(threading.enumerate())
    on_read(lambda ahead: ahead and released.wait(60))
    cached.batch(0)
    readers = set(threading.enumerate()) - before
    released.set()
    assert [reader.daemon for reader in readers] == [True] * feed.READ_AHEAD


def test_files_that_changed_since_the_plan_are_not_cached_under_its_fingerprint(job_of):
    job, changed = job_of(40), job_of(41).frames["source"][1:]

    def path_with(frames):
        return feed.stage_fields(job.config, {"source": frames})["source"]["image"].path

    planned = path_with(job.frames["source"])
    assert path_with(changed) != planned
    _fill_cache([job])
    assert path_with(changed) == planned  # all that the stage will draw was decoded in time
