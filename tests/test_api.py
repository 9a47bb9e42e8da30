import io
import json
import pkgutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bench as api
from bench.store import Store

QUICK = {"task": "depth", "settings": {"steps": 2}}
FLAGS = ("--task", "depth", "--set", "steps=2")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    api.compare("source-only", "grl", seeds=2, results=folder, **QUICK)
    return folder


@pytest.fixture
def flat(tmp_path):
    np.save(tmp_path / "flat.npy", np.full((8, 48, 160), 12, np.float32))
    return tmp_path / "flat.npy"


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, bench; assert not {'numpy', 'pydantic', 'click'} & set(sys.modules); bench.table; "
    subprocess.run([sys.executable, "-c", code + "assert 'torch' not in sys.modules"], check=True)


def test_no_submodule_can_shadow_a_function():
    assert not {module.name for module in pkgutil.iter_modules(api.__path__)} & set(api.__all__)


def test_the_table_is_the_csv(bench, results):
    frame = api.table("kitti-depth", cap=50, results=results)
    printed = pd.read_csv(io.StringIO(bench("table", "kitti-depth", "--cap", 50, "--format", "csv").stdout))
    pd.testing.assert_frame_equal(frame[["abs_rel", "abs_rel_std"]], printed[["abs_rel", "abs_rel_std"]])


def test_differences_are_those_of_the_tables_rows(bench, results):
    eigen, stereo = json.loads(bench("compare", "source-only", "grl", "--json", *FLAGS).stdout)
    rows = api.table("kitti-depth", results=results).query("origin == 'measured' and settings == 'steps=2'")
    rows, found = rows.set_index("method"), eigen["metrics"]["abs_rel"]
    assert found["difference"] == pytest.approx(rows.abs_rel["grl"] - rows.abs_rel["source-only"])
    assert found["other"] == pytest.approx(
        {"mean": rows.abs_rel["grl"], "deviation": rows.abs_rel_std["grl"], "seeds": 2}
    )
    assert found["interval"][0] < found["difference"] < found["interval"][1]
    assert (eigen["resampled"], stereo["resampled"]) == ("8 drives", "8 single frames without a drive")
    assert any(key.endswith("reads.target") for key in eigen["settings"])
    assert not any(key.endswith(".batch") for key in eigen["settings"])


def test_outside_predictions_can_be_either_side_or_both(bench, results, flat):
    own = api.score("kitti-depth", flat, test="demo", results=results)
    assert own == json.loads(bench("score", "kitti-depth", flat, "--test", "demo", "--json").stdout)
    (forward,) = api.compare("grl", flat, results=results, **QUICK)
    (backward,) = api.compare(str(flat), "grl", results=results, **QUICK)
    assert forward.metrics["rmse"].other.mean == own["metrics"]["rmse"]
    assert forward.metrics["rmse"].interval == pytest.approx([-end for end in backward.metrics["rmse"].interval[::-1]])
    assert forward.settings is None

    np.save(same := flat.with_name("same.npy"), np.load(flat))
    assert "within noise" in bench("compare", flat, same, "--task", "depth", "--test", "demo").stdout


def test_bad_predictions_are_refused_before_any_training(bench, results, flat):
    before = Store(results).stages()
    np.save(flat, np.load(flat)[:5])
    assert "5" in bench("compare", "grl", flat, *FLAGS, "--seed", 7, fails=True).stderr
    assert "missing.npy" in bench("compare", "grl", "missing.npy", *FLAGS, "--seed", 7, fails=True).stderr
    assert Store(results).stages() == before


def test_a_sweep_trains_only_what_is_missing(results):
    before = len(Store(results).stages())
    found = api.compare("source-only", task="depth", settings={"steps": [2, 3]}, results=results)
    assert len(Store(results).stages()) == before + 1
    assert list(found[0].settings.values()) == [(2, 3)]


def test_an_ablation_can_be_a_side(bench):
    plan = bench("compare", "dabgan", "DAB-GAN:No-Depth", "--dry-run", "--set", "steps=1").stderr
    assert "DAB-GAN, seed 0" in plan
    assert "DAB-GAN (no depth), seed 0" in plan


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "grl", "--set", "steps=2,3"), "bench compare grl"),
        (("compare", "dabgan", "dabgan:no-dept"), "Did you mean 'no-depth'"),
        (("compare", "grl", "gasad"), "Did you mean 'gasda'"),
        (("compare", "a.npy"), "bench score"),
        (("compare", "a.npy", "b.npy"), "--task"),
    ],
)
def test_mistakes(bench, arguments, message):
    assert message in bench(*arguments, fails=True).stderr


def test_rows_trace_to_their_stages_and_scores(bench, results):
    (entry, _) = api.train("grl", seed=1, results=results, **QUICK)
    traced = json.loads(bench("runs", "--table", "kitti-depth", "--json").stdout)
    (run,) = (one for one in traced if (one["method"], one["seed"]) == ("grl", 1))
    assert tuple(run["stages"]) == entry.stages
    assert len(pd.read_csv(f"{run['score']}/per_image.csv")) == 8
    assert entry.stages[-1] in bench("runs", "--table", "kitti-depth").stdout


def test_a_loaded_model_predicts_at_the_photos_size(results):
    with pytest.raises(api.BenchError, match="2 finished runs"):
        api.load("grl", results=results)
    photo = np.random.default_rng(0).integers(0, 256, (75, 211, 3), np.uint8)
    first, second = (api.load("grl", seed=seed, results=results)(photo) for seed in (0, 1))
    assert first.shape == (75, 211)
    assert (first > 0).all()
    assert not np.array_equal(first, second)


def test_python_mistakes_are_bench_errors(results):
    with pytest.raises(api.BenchError, match="Did you mean 'preset'"):
        api.train("grl", presets="tiny", results=results)
    with pytest.raises(api.BenchError, match="0 seeds"):
        api.compare("grl", seeds=0, results=results)
