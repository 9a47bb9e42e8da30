import subprocess
import sys

import pytest

from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning import runs
from bench.planning.selection import Selection


def test_several_runs_are_listed_until_the_options_leave_one(bench, trained, picture, tmp_path):
    bench("train", "cyclegan", "--set", "steps=1", "--seed", "3")
    session = Session(trained)
    first, second = (runs.choose(session, "CycleGAN", Selection(seed=seed)).stages[-1] for seed in (0, 3))
    photo = picture(tmp_path / "a.png")

    message = bench("translate", "cyclegan", photo, tmp_path / "b.png", fails=True).output
    assert all(text in message for text in (first, second, "--run ID"))
    for options, run in (["--run", first], first), (["--seed", "3"], second), (["--set", "steps=2"], first):
        assert run in bench("translate", "cyclegan", photo, tmp_path / "b.png", "--overwrite", *options).stderr


@pytest.mark.parametrize(
    "selection",
    [
        Selection(preset="paper"),
        Selection(source="x"),
        Selection(ablation="no-depth"),
        Selection(settings={"width": "8"}),
    ],
)
def test_a_run_that_differs_from_the_options_is_not_used(trained, selection):
    with pytest.raises(BenchError, match="No finished run of dabgan matches"):
        runs.choose(Session(trained), "dabgan", selection)


def test_a_setting_of_the_preset_matches_and_the_first_task_is_the_default(trained):
    session = Session(trained)
    assert runs.choose(session, "source-only", Selection(source="demo", settings={"size": "48x160"})).task == "depth"
    assert runs.choose(session, "source-only", Selection(task="segmentation")).task == "segmentation"


def test_a_misspelt_setting_is_named(trained):
    with pytest.raises(BenchError, match="Did you mean 'steps'"):
        runs.choose(Session(trained), "dabgan", Selection(settings={"stpes": "2"}))


def test_a_missing_run_or_a_wrong_task_says_what_to_do(bench):
    assert "bench train dabgan" in bench("translate", "dabgan", "demo", "out", fails=True).output
    assert "cyclegan --task depth" in bench("predict", "cyclegan", "demo", "out", fails=True).output
    assert "method for translation" in bench("translate", "gasda", "demo", "out", fails=True).output


def test_what_trains_nothing_needs_no_store_and_choosing_needs_no_torch(results):
    script = """
import sys, pathlib
from bench.planning import runs
from bench.planning import selection
from bench.pipeline import session
session = session.Session(pathlib.Path(sys.argv[1]))
entry = runs.choose(session, "physical-fog", selection.Selection(settings={"visibility": "40"}))
print(runs.config_of(session, entry).params["visibility"], "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script, results], text=True).split() == ["40.0", "False"]
    assert not results.exists()


def test_one_stage_is_found_by_each_target_that_it_was_entered_with(bench, trained, own_data):
    bench("train", "source-only", "--source", "demo", "--target", own_data, "--preset", "tiny", "--set", "steps=2")
    session = Session(trained)
    found = [runs.choose(session, "source-only", Selection(target=one)) for one in ("demo", str(own_data), None)]
    assert [entry.data["target"].name for entry in found] == ["demo", "own", "own"]
    assert len({entry.stages[-1] for entry in found}) == 1


def test_a_method_that_trains_nothing_is_the_stage_that_training_would_store(results, plan_of):
    session = Session(results)
    entry = runs.choose(session, "physical-fog", Selection(preset="tiny"))
    assert runs.config_of(session, entry) == plan_of("physical-fog").jobs[0].config
