import pickle

import pytest
import torch

import bench as api
from bench.engine import trainer
from bench.pipeline.session import Session
from bench.planning.graph import Graph, parents
from bench.planning.selection import Selection, named_rows, plans
from bench.schedule import placement
from bench.schedule.packing import pack
from bench.store import Store


def planned(session, *methods, **options):
    selection = Selection(**options)
    return plans(session, named_rows(session.registry, methods, selection), selection)


def test_the_longest_chain_starts_first_and_no_stage_before_its_parents_are_done(results):
    made = planned(Session(results), "source-only", "gasda")
    jobs = {job.config.id: job for plan in made for job in plan.jobs}
    graph = Graph(jobs, dict.fromkeys(jobs, 1.0))
    style, alone = graph.take(), graph.take()
    assert (style.config.name, alone.config.name, graph.take()) == ("style", "task", None)
    graph.done(alone)
    assert graph.take() is None
    graph.done(style)
    started = [alone, style]
    while job := graph.take():
        assert parents(job) <= {earlier.config.id for earlier in started}
        started.append(job)
        graph.done(job)
    assert sorted(job.config.id for job in started) == sorted(jobs)


@pytest.mark.parametrize("method", ["dabgan", "gasda"])
def test_plans_reach_another_process_with_their_data(results, method):
    (plan,) = planned(Session(results), method)
    copy = pickle.loads(pack(plan))
    for ours, theirs in zip(plan.jobs, copy.jobs, strict=True):
        for name, field in ours.frames["target"][0].fields.items():
            assert (theirs.frames["target"][0].fields[name].read() == field.read()).all()


def test_the_default_placement_ignores_what_is_done(results, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda **_: 3)
    monkeypatch.setattr(placement, "WORKER_BYTES", 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    session = Session(results)
    many = planned(session, "gasda")
    assert placement.choose(session, many, ()) == placement.Placement(("cpu",) * 3, 1)
    for job in many[0].jobs[:-1]:
        session.store.folder(job.config).path.mkdir(parents=True)
        (session.store.folder(job.config).path / "run.json").touch()
    assert placement.choose(session, many, ()) == placement.Placement(("cpu",) * 3, 1)
    monkeypatch.setattr(placement, "WORKER_BYTES", 1e15)
    assert placement.choose(session, many, ()) == placement.Placement((), 1)
    assert placement.choose(Session(results, "cpu"), many, ()) == placement.Placement()
    assert placement.choose(session, planned(session, "gasda", settings={"steps": 2}), ()) == placement.Placement()
    assert placement.choose(session, planned(session, "cyclegan"), ()) == placement.Placement()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--devices 0,,1", "List GPUs by number"),
        ("--devices 99", "cuda:99"),
        ("--devices cpu --device cpu", "either --device"),
        ("--devices cpu --slurm", "or --slurm"),
        ("--slurm-set time=5", "needs --slurm"),
        ("--slurm --slurm-set partition", "KEY=VALUE"),
    ],
)
def test_mistakes_are_named(bench, arguments, message):
    assert message in bench("compare", "source-only", *arguments.split(), fails=True).stderr


def test_train_stops_at_its_first_error_and_compare_trains_the_rest(results, monkeypatch):
    tried = []
    monkeypatch.setattr(trainer, "train", lambda job, *_: tried.append(job.config.name) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        api.train("atapour", results=results, settings={"steps": 2})
    assert len(tried) == 1
    with pytest.raises(api.BenchError, match="ZeroDivisionError"):
        api.compare("atapour", results=results, settings={"steps": 2})
    assert {"style", "task"} <= set(tried[1:]) and "atapour" not in tried


def test_a_shared_stage_that_fails_is_tried_once(bench, results, monkeypatch):
    tried = []
    monkeypatch.setattr(trainer, "train", lambda job, *_: tried.append(job.config.name) or 1 / 0)
    result = bench("compare", "gasda", "gasda-dacl", "--set", "steps=2", fails=True)
    assert tried.count("style") == 1 and "joint" not in tried
    assert "ZeroDivisionError" in result.stderr and not Store(results).entries()
