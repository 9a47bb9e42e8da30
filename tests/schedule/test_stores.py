"""Merging stores by copying, and freeing space."""

import json
import os
import shutil
import stat

import pytest

import bench as api
from bench.store import Store, write_record
from bench.support.files import atomic, cache_folder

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
    array = cache_folder("arrays", "image-0123456789ab-48x160-v2") / "values"
    files = [unfinished.checkpoint, unfinished.path / ".partial-0123abcd.pt", array]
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


def age(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("x")
    for each in path, path.parent:
        os.utime(each, (1, 1))
    return path


def test_clean_takes_only_files_that_are_its_own_by_name_and_place(littered, results, bench):
    used, cache, score = littered[0], cache_folder(), next(results.glob("scores/*/*"))
    with atomic(results / "table.csv") as partial:
        partial.touch()
    places = [results, results / "tables", results / "figures", score, used.path, cache / "features"]
    own = [age(place / partial.name) for place in [*places, cache / "depth" / used.id]]
    own.append(age(results / "slurm" / used.id / "17_submitted.pkl"))
    foreign = [age(place / name) for place in places for name in (".partial-notes.txt", f"mine/{partial.name}")]
    foreign += [
        age(cache / name) for name in (".partial-0123abcd/a", "features/.partial-0123abcd/a", "arrays/a/values")
    ]
    foreign += [age(results / "slurm" / name) for name in ("mine/17_submitted.pkl", f"{used.id}/model.pkl")]
    foreign.append(shutil.copytree(used.path, used.path.with_suffix(".backup")) / "weights.safetensors")
    bench("clean", "--checkpoints", "--unfinished", "--yes")
    assert [path for path in own if path.exists()] == []
    assert [path for path in foreign if not path.exists()] == []


@pytest.fixture(scope="module")
def atapour(tmp_path_factory):
    """A store with a style stage and a task stage, of which neither needs the other, and a last one on both."""
    root = tmp_path_factory.mktemp("atapour")
    api.train("atapour", results=root, **QUICK)
    return root


@pytest.fixture
def stages(atapour, results, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    shutil.copytree(atapour, results)
    return {folder.config().name: folder for folder in Store(results).stages()}


def finished(results):
    return {folder.config().name for folder in Store(results).stages() if folder.done and folder.weights.exists()}


@pytest.mark.parametrize(
    ("failed", "unstarted"),
    [(["atapour"], []), (["task"], ["atapour"]), ([], ["atapour"]), ([], [])],
    ids=["last stage failed", "a sibling failed", "stopped between stages", "stopped before scoring"],
)
def test_clean_keeps_what_a_retry_needs_until_the_run_is_given_up(stages, results, bench, failed, unstarted):
    for path in results / "entries", results / "scores", *(stages[name].path for name in unstarted):
        shutil.rmtree(path)
    for name in failed:
        (stages[name].path / "run.json").unlink()
        stages[name].fail("A loss is not finite.")
    for _ in range(2):
        bench("clean", "--unused", "--checkpoints", "--yes")
    assert finished(results) == stages.keys() - {*failed, *unstarted}
    bench("clean", "--unfinished", "--yes")
    assert Store(results).stages() == []


def test_clean_keeps_a_run_whose_scoring_failed(stages, results, bench):
    shutil.rmtree(results / "scores")
    bench("clean", "--unfinished", "--yes")
    assert finished(results) == stages.keys()


def test_clean_takes_a_scored_run_whose_entries_were_deleted(stages, results, bench):
    shutil.rmtree(results / "entries")
    bench("clean", "--unused", "--yes")
    assert [*results.glob("stages/*"), *results.glob("scores/*")] == []


def test_clean_keeps_the_depth_source_of_a_failed_stage(stages, plan_of, results, bench):
    config = plan_of("dabgan", depth="atapour").jobs[0].config
    Store(results).folder(config).prepare(config)
    shutil.rmtree(results / "entries")
    for _ in range(2):
        bench("clean", "--unused", "--yes")
    assert finished(results) == stages.keys()


def test_clean_keeps_the_weights_of_an_edited_plugin(stages, results, bench, tmp_path, monkeypatch):
    (tmp_path / "edited.py").write_text("class Mine: ...")
    monkeypatch.syspath_prepend(tmp_path)
    for entry in Store(results).entries():
        earlier = entry.model_copy(update={"code": {"edited:Mine": "0123456789ab"}})
        write_record(earlier, results / "entries" / f"{entry.method}-{entry.id}.json")
    bench("clean", "--checkpoints", "--unfinished", "--yes")
    assert finished(results) == stages.keys() and any(results.glob("scores/*/*/summary.json"))


@pytest.mark.parametrize("umask", [0o022, 0o002])
def test_what_bench_writes_follows_the_umask(bench, tmp_path, monkeypatch, request, umask):
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    before = os.umask(umask)
    request.addfinalizer(lambda: os.umask(before))
    bench("compare", "source-only", "--task", "depth", "--set", "steps=1", "--devices", "cpu")
    bench("predict", "source-only", "demo", tmp_path / "predicted")
    modes = {path: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert any(path.name == "weights.safetensors" for path in modes)
    assert [path for path, mode in modes.items() if mode != (0o777 if path.is_dir() else 0o666) & ~umask] == []
