import json
import math
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.optim.optimizer import register_optimizer_step_pre_hook

import bench as api
from bench import registry
from bench.engine.build import build
from bench.engine.rates import rate_factor
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning import runs
from bench.planning.selection import Selection, named_rows, plans
from bench.registry import settings
from bench.schema.methods import Stage

STAGE = Stage(objective="a:B", settings={"size": [64, 64], "betas": [0.5, 0.999], "lr": 0.1, "width": 8, "look": "a"})
LISTS = {"size", "betas", "halve_at"}

numbers = st.floats(0, 1e6)
sides = st.integers(2, 64).map(lambda side: 16 * side)
commas = st.sampled_from([",", ", ", " , "])


def parsed(*assignments):
    combinations = settings.sweep(settings.split_assignments(assignments), LISTS)
    return [{key: settings.convert(STAGE, key, value) for key, value in one.items()} for one in combinations]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("size=96x320", [[96, 320]]),
        ("size=96,320", [[96, 320]]),
        ("size=64x64,96x96", [[64, 64], [96, 96]]),
        ("size=[64,64],(96, 96)", [[64, 64], [96, 96]]),
        ("betas=[0.5,0.999]", [[0.5, 0.999]]),
        ("betas=0.5,0.999", [[0.5, 0.999]]),
        ("halve_at=[],[0.5],[0.5,0.75]", [[], [0.5], [0.5, 0.75]]),
        ("lr=1e-4, 2e-4,1e-4", [1e-4, 2e-4]),
        ("flip=true,false", [True, False]),
        ("look=photos (old, 2),b", ["photos (old, 2)", "b"]),
    ],
)
def test_lists_and_sweeps(text, values):
    assert parsed(text) == [{text.partition("=")[0]: value} for value in values]


@pytest.mark.parametrize(
    "text", ["lr=1,", "lr=,1", "lr=1,,2", "width=10,000", "lr=0,001", "size=[64,64", "size=64x64,96", "lr=1,nan", "lr"]
)
def test_mistakes_are_refused(text):
    with pytest.raises(BenchError, match=text.partition("=")[0]):
        parsed(text)


@given(st.lists(numbers, min_size=1, max_size=6, unique=True), commas)
def test_numbers_come_back_in_order(values, comma):
    assert parsed(f"lr={comma.join(map(repr, values))}") == [{"lr": value} for value in values]
    assert settings.sweep({"lr": values}) == [{"lr": value} for value in values]


@given(st.lists(st.tuples(sides, sides), min_size=1, max_size=4, unique=True), commas, st.data())
def test_lists_come_back_however_they_are_written(sizes, comma, data):
    forms = st.sampled_from(["{}x{}", "[{},{}]", "({}, {})"])
    text = comma.join(data.draw(forms).format(*size) for size in sizes)
    assert parsed(f"size={text}") == [{"size": list(size)} for size in sizes]


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4))
def test_several_keys_give_their_product_up_to_the_limit(counts):
    texts = {f"key{i}": ",".join(map(str, range(count))) for i, count in enumerate(counts)}
    if math.prod(counts) > settings.MAX_COMBINATIONS:
        with pytest.raises(BenchError, match="the limit is 100"):
            settings.sweep(texts)
    else:
        assert len(set(map(json.dumps, settings.sweep(texts)))) == math.prod(counts)


@given(st.sampled_from([*STAGE.settings, "halve_at", "steps"]), st.text("0169.,-ex[]() =", max_size=12))
def test_any_text_gives_values_of_the_right_type_or_a_message(key, text):
    try:
        found = parsed(f"{key}={text}")
    except BenchError as error:
        assert key in str(error)
    else:
        assert found
        assert all(isinstance(one[key], list) == (key in LISTS) for one in found)


def planned(results, methods, **given):
    session, selection = Session(results), Selection(settings=given)
    made = plans(session, named_rows(session.registry, methods, selection), selection)
    return [(plan.entry.method, plan.entry.settings) for plan in made]


def test_a_sweep_reaches_only_the_methods_that_have_the_setting(results):
    assert planned(results, ["cyclegan", "pix2pix"], cycle="10,20", betas="0.5,0.999") == [
        ("cyclegan", {}),
        ("cyclegan", {"cycle": 20.0}),
        ("pix2pix", {}),
    ]


def test_a_swept_translator_brings_its_own_settings(results):
    found = planned(results, ["gasda"], translator="cyclegan,dabgan", depth="none", attention="false")
    assert [own.get("translator") for _, own in found] == [None, "dabgan"]
    assert ["attention" in own for _, own in found] == [False, True]


@pytest.fixture
def stepped():
    """The rate of every step that a torch optimiser takes."""
    rates = []
    hook = register_optimizer_step_pre_hook(lambda optimiser, *_: rates.append(optimiser.param_groups[0]["lr"]))
    yield rates
    hook.remove()


# T2Net's recipe has lr 1e-4 and style_lr 5e-5, and the preset an lr_scale of 60.
@pytest.mark.parametrize(
    ("chosen", "rates"),
    [
        ({}, [6e-3, 3e-3]),
        ({"lr": 6e-5}, [6e-5, 3e-3]),
        ({"lr": 1e-4}, [1e-4, 3e-3]),
        ({"t2net.style_lr": 5e-5}, [6e-3, 5e-5]),
        ({"lr": 1e-4, "lr_scale": 2}, [2e-4, 1e-4]),
        ({"lr": 6e-5, "t2net.lr_scale": 60}, [3.6e-3, 3e-3]),
        ({"lr_scale": 2}, [2e-4, 1e-4]),
    ],
)
def test_the_optimiser_gets_the_given_rate_and_the_row_shows_it(results, stepped, monkeypatch, chosen, rates):
    monkeypatch.setattr("bench.pipeline.training.announce", lambda *_: None)  # its rehearsal takes steps too
    api.train("t2net", results=results, device="cpu", settings=chosen | {"steps": 1})
    assert sorted(set(stepped)) == pytest.approx(sorted(rates))
    assert Session(results).store.entries()[0].settings == chosen | {"steps": 1}


def first_rates(plan):
    return {
        job.config.name: {adam.lr * rate_factor(job.config.recipe, 0) for adam in phase.optimisers}.pop()
        for job in plan.jobs
        for phase in build(job.config).phases()[:1]
    }


def test_a_stage_s_rate_leaves_the_other_stages_alone(plan_of):
    usual, own = plan_of("cyclegan", task="depth"), plan_of("cyclegan", task="depth", **{"task.lr": "1e-4"})
    assert first_rates(own) == pytest.approx({"style": 1e-3, "task": 1e-4})
    assert own.jobs[0].config.id == usual.jobs[0].config.id


def test_swept_rates_are_the_rates(results):
    session, selection = Session(results), Selection(settings={"lr": "1e-4,2e-4"})
    made = plans(session, named_rows(session.registry, ["source-only"], selection), selection)
    assert [(plan.entry.settings["lr"], first_rates(plan)["task"]) for plan in made] == [(1e-4, 1e-4), (2e-4, 2e-4)]


def test_the_recipe_s_rate_changes_nothing_where_no_preset_scales_it(plan_of):
    assert plan_of("source-only", preset="paper", lr=1e-4).entry.id == plan_of("source-only", preset="paper").entry.id


def test_a_rate_picks_the_run_that_trained_at_it(bench, results):
    bench("train", "source-only", "--set", "steps=1")
    bench("train", "source-only", "--set", "steps=1", "--set", "lr=1e-4")
    session = Session(results)
    picked = [runs.choose(session, "source-only", Selection(settings={"lr": rate})) for rate in ("1e-4", "6e-3")]
    assert [entry.settings.get("lr") for entry in picked] == [1e-4, None]


MINE = """
stages:
  short: {use: task, settings: {steps: 7}}
methods:
  mine:
    extends: source-only
    label: Mine
    tasks: {depth: {stages: {task: {settings: {steps: 7, lr: 1e-5, size: [64, 96], jitter: 0.1, batch: 4}}}}}
    ablations: {long: {label: long, settings: {steps: 9, lr: 2e-5, size: [64, 64]}}}
  heir: {extends: mine, label: Heir, tasks: {depth: {stages: {task: {settings: {size: [48, 160], lr: 1e-3}}}}}}
  anew: {extends: mine, label: Anew, tasks: {depth: {stages: {task: {use: task}}}}}
  shared: {label: Shared, tasks: {depth: {supervision: labels, stages: {task: {use: short}}}}}
  epochs: {extends: source-only, label: Epochs, tasks: {depth: {stages: {task: {settings: {epochs: 3}}}}}}
  free: {extends: mine, label: Free, tasks: {depth: {stages: {task: {budgets: []}}}}}
  wide: {extends: cyclegan, label: Wide, tasks: {translation: {stages: {cyclegan: {settings: {width: 32}}}}}}
  styled: {extends: cyclegan, label: Styled, tasks: {depth: {stages: {style: {settings: {cycle: 5.0}}}}}}
"""


@pytest.fixture
def mine(tmp_path):
    (tmp_path / "mine.yaml").write_text(MINE)
    with registry.using([tmp_path / "mine.yaml"]):
        yield


@pytest.mark.parametrize(
    ("method", "options", "changes"),
    [
        (
            "mine",
            {},
            [
                "replaces steps=7 with steps=250",
                "scales lr=1e-05 to lr=0.0006",
                "replaces size=[64,96] with size=[48,160]",
            ],
        ),
        ("heir", {}, ["replaces steps=7 with steps=250", "scales lr=0.001 to lr=0.06"]),
        ("heir", {"epochs": 1, "lr_scale": 2}, []),
        ("shared", {}, ["replaces steps=7 with steps=250"]),
        ("epochs", {}, ["replaces epochs=3 with steps=250"]),
        ("gasda", {"translator": "wide"}, ["replaces width=32 with width=8"]),
        ("mine", {"preset": "paper"}, []),
        ("mine", {"ablation": "long"}, []),
        ("anew", {}, []),
        ("free", {}, []),
        ("gasda-dacl", {}, []),
    ],
)
def test_a_preset_names_the_outside_settings_that_it_overrules(mine, plan_of, capsys, method, options, changes):
    plan_of(method, **options)
    assert re.findall(r"The preset tiny (.*) in the stage", capsys.readouterr().err) == changes


def test_the_notice_comes_once_and_its_remedy_keeps_the_setting(mine, plan_of, results, capsys):
    session, selection = Session(results), Selection(settings={"flip": "true,false"})
    plans(session, named_rows(session.registry, ["mine"], selection), selection, seeds=2)
    remedies = re.findall(r"add --set (\S+),", capsys.readouterr().err)
    assert len(remedies) == 3
    plan = plan_of("mine", **settings.split_assignments(shlex.split(" ".join(remedies))))
    config = plan.jobs[0].config
    assert (config.steps, config.recipe.size, first_rates(plan)) == (7, (64, 96), {"task": 1e-5})
    assert "The preset" not in capsys.readouterr().err


@pytest.mark.parametrize("chosen", [{}, {"translator": "wide"}])
def test_a_style_stage_keeps_the_settings_that_a_file_gives_it(mine, plan_of, chosen):
    assert plan_of("styled", **chosen).jobs[0].config.params["cycle"] == 5
