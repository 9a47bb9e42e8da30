"""Merging stores by copying, and freeing space."""

import json
import shutil

import pytest

import bench as api
from bench.files import cache_folder
from bench.store import Store

QUICK = {"settings": {"steps": 2}, "device": "cpu"}


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    """Two stores with one stage in common, whose weights differ by rounding. The second has a further seed."""
    first, second = (tmp_path_factory.mktemp(name) for name in ("first", "second"))
    api.train("source-only", results=first, **QUICK)
    api.train("source-only", results=second, precision="bfloat16", **QUICK)
    api.train("source-only", results=second, seed=1, **QUICK)
    return first, second


def shown(root, seed=0):
    store = Store(root)
    entry = next(entry for entry in store.entries() if entry.seed == seed and entry.benchmark == "kitti-depth")
    return {score.id: score.metrics for score in store.scores(entry)}


@pytest.mark.parametrize("order", [1, -1])
def test_merged_scores_belong_to_the_weights_that_were_kept(machines, results, bench, order):
    under, over = machines[::order]
    assert shown(under) != shown(over)
    for root in under, over:
        shutil.copytree(root, results, dirs_exist_ok=True)
    assert shown(results) == shown(over) and shown(results, 1) == shown(machines[1], 1)
    assert "Everything is trained" in bench("train", "source-only", "--set", "steps=2").stderr
    assert shown(results) == shown(over)


def test_a_finished_stage_wins_over_its_unfinished_twin_of_another_name(machines, results):
    shutil.copytree(machines[0], results)
    (done,) = Store(results).stages()
    shutil.copytree(done.path, results / "stages" / f"a-{done.id}", ignore=shutil.ignore_patterns("run.json"))
    assert Store(results).find(done.id) == done


def test_another_machines_datasets_leave_tables_readable_and_say_what_to_do(machines, results, bench, tmp_path):
    shutil.copytree(machines[0], results)
    (results / "datasets.json").write_text(json.dumps({name: str(tmp_path / "gone") for name in ("vkitti", "kitti")}))
    assert "measured" in bench("table", "kitti-depth", "--format", "csv").stdout
    assert "bench data add" in bench("train", "source-only", "--dry-run", fails=True).stderr


@pytest.fixture
def littered(machines, results, tmp_path, monkeypatch):
    """A used stage, an unfinished one, a partial file and a cached array."""
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    shutil.copytree(machines[0], results)
    (used,) = Store(results).stages()
    other = next(folder for folder in Store(machines[1]).stages() if folder.id != used.id)
    shutil.copytree(other.path, results / "stages" / other.path.name, ignore=shutil.ignore_patterns("run.json"))
    unfinished = Store(results).find(other.id)
    files = [unfinished.checkpoint, unfinished.path / ".partial-1.pt", cache_folder("arrays", "image") / "values"]
    for path in files:
        path.write_bytes(b"x")
    return used, unfinished, files


def test_clean_lists_first_and_takes_training_only_when_asked(littered, bench):
    used, unfinished, files = littered
    assert str(files[1]) in bench("clean").stdout
    bench("clean", "--checkpoints", "--unused", "--yes", "--dry-run")
    assert all(path.exists() for path in files)
    bench("clean", "--unused", "--yes")
    assert [path.exists() for path in files] == [True, False, False]
    bench("clean", "--checkpoints", "--yes")
    assert not files[0].exists() and unfinished.path.exists()
    bench("clean", "--unused", "--yes")
    assert not unfinished.path.exists() and used.done and used.weights.exists()


def test_clean_leaves_a_running_stage_and_its_arrays(littered, bench):
    _, unfinished, files = littered
    with unfinished.claim(unfinished.config()):
        files[1].touch()
        bench("clean", "--checkpoints", "--unused", "--yes")
    assert all(path.exists() for path in files)
