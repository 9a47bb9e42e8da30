"""Listing, removing, packing and unpacking runs, and starting from one."""

import hashlib
import json
import shutil
import stat
import sys
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import bench as api
from bench import BenchError, registry
from bench.commands import clean, pack_checks
from bench.engine import trainer
from bench.engine.build import build
from bench.pipeline.session import Session
from bench.planning import origins
from bench.schema.records import DepthSource, Entry, StageConfig
from bench.store import Store
from bench.support.locks import locked

KEPT = Path(__file__).parent / "engine/format1"
QUICK = {"task": "segmentation", "preset": "tiny"}
FLAGS = ("--task", "segmentation", "--preset", "tiny", "--set", "steps=1")
LEVEL = """
import torch
from bench.api import Adam, Objective, Phase, Step

class Level(Objective):
    def __init__(self, setup, *, init):
        super().__init__()
        self.net = torch.nn.Conv2d(3, 1, 1)
        getattr(torch.nn.init, init)(self.net.weight)

    def phases(self):
        return [Phase([self.losses], [Adam(self.net, lr=0.1, betas=(0.9, 0.999))])]

    def losses(self, batch):
        return Step({"depth": (self.predict(batch.source) - batch.source["depth"]).abs().mean()})

    def predict(self, view):
        return 20 + 10 * self.net(view["image"]).tanh()
"""
DECLARED = """
methods:
  plain:
    label: Plain
    tasks:
      depth:
        supervision: source labels
        stages:
          plain:
            objective: plain_level:Level
            reads: {source: [image, depth]}
            settings: {size: [32, 32], steps: 1, init: zeros_}
"""


def train(results, method, init=None, **settings):
    return api.train(method, init=init, results=results, settings={"steps": 1} | settings, **QUICK)[0]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A store with a run, one that started from it, and one of two stages; and a pack of the second."""
    root = tmp_path_factory.mktemp("trained")
    runs = {"origin": train(root / "store", "source-only"), "styled": train(root / "store", "cyclegan")}
    runs["child"] = train(root / "store", "grl", init="source-only")
    ids = {name: entry.stages[-1] for name, entry in runs.items()}
    api.pack_run(ids["child"], root / "child.zip", results=root / "store")
    return root, ids


@pytest.fixture
def ids(trained, results):
    shutil.copytree(trained[0] / "store", results)
    return trained[1]


@pytest.fixture
def packed(trained):
    return trained[0] / "child.zip"


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "plain_level.py").write_text(LEVEL)
    (tmp_path / "plain.yaml").write_text(DECLARED)
    yield "--registry", tmp_path / "plain.yaml"
    sys.modules.pop("plain_level", None)


def files(root):
    return {path.relative_to(root): path.is_file() and path.read_bytes() for path in root.rglob("*")}


def rows(results):
    return api.table("kitti-seg", results=results).query("origin == 'measured'").set_index("method").sort_index()


def stages(results):
    return {folder.id for folder in Store(results).stages()}


def interrupted(results, monkeypatch, method, **settings):
    """Start a run, and stop it as its last stage is about to finish."""

    def stop(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "finish", stop)
        train(results, method, **settings)
    return api.list_runs(results=results)[-1]


def test_the_list_has_method_settings_and_date_also_of_a_stopped_run(bench, results, ids, monkeypatch):
    stopped = interrupted(results, monkeypatch, "cyclegan", **{"task.flip": False})
    assert (stopped.method, stopped.status) == ("cyclegan", "stopped")
    assert stopped.settings == {"steps": 1, "task.flip": False}
    lines = {line.split()[0]: line for line in bench("runs").stdout.splitlines() if not line.startswith(" ")}
    assert lines.keys() == {*ids.values(), stopped.id}
    assert all(part in lines[stopped.id] for part in ("stopped", "CycleGAN", "task.flip=False"))
    finished = Store(results).find(ids["child"]).run().created.astimezone()
    assert all(part in lines[ids["child"]] for part in (f"{finished:%Y-%m-%d %H:%M}", "GRL", f"init={ids['origin']}"))
    (style,) = (one for one in json.loads(bench("runs", "--json").stdout) if one["stage"] == "style")
    assert [(run["id"], run["status"]) for run in style["runs"]] == [(ids["styled"], "done"), (stopped.id, "stopped")]

    train(results, "cyclegan", **{"task.flip": False})
    assert [run.status for run in api.list_runs(results=results)] == ["done"] * 4
    assert Store(results).started() == []


def test_a_stage_starts_from_the_origin_s_weights_and_its_row_says_so(results, ids, plan_of):
    store = Store(results)
    config = store.find(ids["child"]).config()
    theirs, state = load_file(store.find(ids["origin"]).weights), build(config, store).state_dict()
    assert all(torch.equal(state[name], tensor) for name, tensor in theirs.items())
    assert not all(torch.equal(build(config).state_dict()[name], theirs[name]) for name in list(theirs)[:1])
    scratch = plan_of("grl", steps=1, **QUICK).jobs[-1].config
    assert scratch.id == config.model_copy(update={"init": None}).id != config.id

    row = rows(results).loc["grl"]
    assert row.settings == f"init={ids['origin']}, steps=1"
    assert row.supervision == "source labels, target images; init: source labels (demo -> demo)"
    assert api.load("grl", settings={"init": ids["origin"]}, results=results).config.id == ids["child"]


def test_of_several_stages_the_last_starts_from_the_run_and_keeps_its_frozen_input(results, ids, plan_of):
    store = Store(results)
    style, task = (job.config for job in plan_of("cyclegan", steps=1, init=ids["styled"], **QUICK).jobs)
    assert (style.init, store.folder(style).done, task.init.stage) == (None, True, ids["styled"])

    entry = train(results, "cyclegan", init=ids["styled"], **{"style.init": ids["styled"]})
    assert entry.supervision == "source labels, target images"
    continued, task = (store.find(stage).config() for stage in entry.stages)
    assert continued.init.stage == style.id
    state, theirs = build(task, store).state_dict(), load_file(store.find(ids["styled"]).weights)
    same = {name for name in state if torch.equal(state[name], theirs[name])}
    assert {name for name in state if name.startswith("net.")} <= same < state.keys()


def test_what_cannot_be_started_from_is_named_before_training(bench, results, ids):
    def refusal(method, *arguments):
        return bench("train", method, *arguments, "--dry-run", fails=True).stderr

    message = refusal("source-only", *FLAGS, "--init", ids["origin"], "--set", "width=4")
    assert "cannot start from" in message and "width=8 (here 4)" in message
    assert "matched by name" in refusal("cyclegan", *FLAGS, "--set", f"style.init={ids['origin']}")
    assert "init=nothing is no finished run" in refusal("grl", *FLAGS, "--init", "nothing")
    assert "trains nothing" in refusal("flat-road", "--init", ids["origin"])
    assert "Keep one" in refusal("grl", *FLAGS, "--init", ids["origin"], "--set", f"init={ids['child']}")


def test_an_objective_keeps_its_own_setting_init(bench, results, plugin):
    bench(*plugin, "train", "plain", "--set", "init=ones_")
    for _ in range(2):
        bench(*plugin, "train", "plain", "--init", "plain")
    first, second = api.list_runs(results=results)
    assert (first.settings, second.settings) == ({"init": "ones_"}, {"core:init": first.id})


def labelled(root, train, test):
    for split, numbers in {"train": train, "test": test}.items():
        for number in numbers:
            noise = np.random.default_rng(number).integers(0, 255, (48, 160, 3), np.uint8)
            for folder, picture in {"images": noise, "labels": noise[..., 0] % 3}.items():
                (root / folder / split).mkdir(parents=True, exist_ok=True)
                Image.fromarray(picture).save(root / folder / split / f"{number}.png")
    return root


def test_the_origin_s_pictures_and_labels_count_even_when_its_data_is_gone(tmp_path, results, plan_of):
    first, other = labelled(tmp_path / "first", [0, 1], [2]), labelled(tmp_path / "other", [3, 4], [5])
    (entry,) = api.train("source-only", source=first, target=other, settings={"steps": 1}, results=results, **QUICK)
    given = {"init": entry.stages[-1], "source": str(labelled(tmp_path / "source", [6, 7], [8])), **QUICK}
    assert "init: source labels (first -> other)" in plan_of("grl", target=str(other), **given).entry.supervision
    with pytest.raises(BenchError, match="learnt the ground truth of 'first'"):
        plan_of("grl", target=str(first), **given)
    shutil.rmtree(first)
    with pytest.raises(BenchError, match=f"1 test pictures .* training pictures of the run {entry.stages[-1]}"):
        plan_of("grl", target=str(labelled(tmp_path / "leaky", [9, 10], [1, 11])), **given)


def test_test_frames_from_the_origin_s_drives_are_seen(results, ids, plan_of):
    plan = plan_of("grl", steps=1, init=ids["origin"], **QUICK)
    test, session = plan.tests[0], Session(results)
    names = [frame.name for frame in test.frames]
    frames = [replace(frame, taken_from="a drive") for frame in test.frames]
    test = replace(test, frames=frames, seen=(names[2],), data=test.data.model_copy(update={"spec": "real"}))
    origin = plan.jobs[-1].config.init.model_copy(update={"seen": (names[0], "of another test set")})
    checked = origins.checked(session.store, session.domains_of(plan.entry), test, [origin])
    assert checked.seen == (names[0], names[2])


def test_removing_asks_first_and_takes_only_the_run(bench, results, ids):
    before, others = files(results), rows(results).drop("cyclegan")
    asked = bench("runs", "remove", ids["styled"], fails=True)
    assert f"task-{ids['styled']}" in asked.stdout and "--yes" in asked.stderr
    assert files(results) == before

    bench("runs", "remove", ids["styled"], "--yes")
    assert stages(results) == {ids["origin"], ids["child"]} == {path.name for path in results.glob("scores/*")}
    assert list(rows(results).miou) == list(others.miou)
    written = (results / "tables/kitti-seg.csv").read_text().splitlines()
    assert [line for line in written if line.startswith("measured") and "cyclegan" in line] == []


def test_the_report_loses_a_removed_run(bench, results, ids):
    bench("report")
    assert ids["styled"] in (results / "report/index.html").read_text()
    api.remove_run(ids["styled"], results=results)
    assert ids["styled"] not in (results / "report/index.html").read_text()


def test_an_origin_s_weights_stay_until_the_last_run_that_uses_them_goes(bench, results, ids):
    assert "stays" in bench("runs", "remove", ids["origin"], "--yes").stderr
    assert set(rows(results).index) == {"grl", "cyclegan"}
    bench("clean", "--unfinished", "--yes")
    assert "Everything is trained" in bench("train", "grl", *FLAGS, "--init", ids["origin"]).stderr
    assert "other runs use it" in bench("runs", "remove", ids["origin"], "--yes", fails=True).stderr
    api.remove_run(ids["child"], results=results)
    assert not stages(results) & {ids["origin"], ids["child"]}


def test_a_depth_source_stays(results, ids):
    store = Store(results)
    depth = DepthSource(kind="run", spec=ids["styled"], label="depth", id=ids["styled"], metric=True)
    guided = store.find(ids["origin"]).config().model_copy(update={"depth": depth})
    store.folder(guided).prepare(guided)
    before = stages(results)
    api.remove_run(ids["styled"], results=results)
    assert stages(results) == before and "cyclegan" not in rows(results).index


def test_a_stopped_run_keeps_a_shared_stage_and_can_be_removed(bench, results, ids, monkeypatch):
    stopped = interrupted(results, monkeypatch, "cyclegan", **{"task.flip": False})
    assert "has not finished" in bench("runs", "pack", stopped.id, results / "x.zip", fails=True).stderr
    assert "is a stage and not a run" in bench("runs", "remove", stopped.stages[0], "--yes", fails=True).stderr
    api.remove_run(ids["styled"], results=results)
    assert stages(results) == {ids["origin"], ids["child"], *stopped.stages}
    with locked(Store(results).find(stopped.id).lock), pytest.raises(BenchError, match="training now"):
        api.remove_run(stopped.id, results=results)
    api.remove_run(stopped.id, results=results)
    assert stages(results) == {run.id for run in api.list_runs(results=results)} == {ids["origin"], ids["child"]}


@pytest.mark.parametrize("run", ["*", "..", "", "0" * 12])
def test_an_unknown_id_removes_nothing(results, ids, run):
    with pytest.raises(BenchError, match="has no run"):
        api.remove_run(run, results=results)


@pytest.mark.parametrize("done", [1, 2, 3])
def test_a_removal_that_is_cut_short_can_be_repeated(results, ids, monkeypatch, done):
    remove, calls = clean.Item.remove, iter(range(done))

    def cut_short(item):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return remove(item)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(clean.Item, "remove", cut_short)
        api.remove_run(ids["styled"], results=results)
    assert list(rows(results).index) == ["grl", "source-only"]
    api.remove_run(ids["styled"], results=results)
    assert stages(results) == {ids["origin"], ids["child"]}


def test_a_packed_run_works_in_a_second_store(bench, results, trained, packed):
    first, ids = trained[0] / "store", trained[1]
    assert bench("runs", "unpack", packed).stdout.strip() == ids["child"]
    assert list(rows(results).miou) == list(rows(first).drop("cyclegan").miou)
    before = files(results)
    assert api.unpack_run(packed, results=results) == ids["child"] and files(results) == before

    photo = np.random.default_rng(0).integers(0, 255, (48, 160, 3), np.uint8)
    assert np.array_equal(*(api.load("grl", results=store)(photo) for store in (first, results)))
    assert "Everything is trained" in bench("train", "grl", *FLAGS, "--init", ids["origin"]).stderr
    assert "To train: 1 of 1" in bench("train", "grl", *FLAGS, "--init", ids["child"], "--dry-run").stderr


def test_a_run_of_the_first_format_is_handed_over(tmp_path, results):
    shutil.copytree(KEPT / "store", tmp_path / "old")
    api.pack_run("7fe2f7bd07df", tmp_path / "old.zip", results=tmp_path / "old")
    api.unpack_run(tmp_path / "old.zip", results=results)
    old, new = (api.table("translation", results=store) for store in (tmp_path / "old", results))
    assert new.equals(old) and "measured" in set(new.origin)


def test_a_plugin_s_run_needs_its_plugin_which_is_not_imported(bench, tmp_path, results, plugin):
    bench(*plugin, "train", "plain")
    api.pack_run(api.list_runs(results=results)[0].id, tmp_path / "plain.zip", results=results)
    shutil.rmtree(results)
    del sys.modules["plain_level"]
    assert "plain" not in registry.load().methods
    assert "no plugin here declares" in bench("runs", "unpack", tmp_path / "plain.zip", fails=True).stderr
    bench(*plugin, "runs", "unpack", tmp_path / "plain.zip")
    assert "plain_level" not in sys.modules
    assert "Everything is trained" in bench(*plugin, "train", "plain").stderr


def test_packing_replaces_a_file_only_when_told(bench, tmp_path, ids):
    (file := tmp_path / "run.zip").write_text("mine")
    assert "--overwrite" in bench("runs", "pack", ids["styled"], file, fails=True).stderr
    assert file.read_text() == "mine"
    bench("runs", "pack", ids["styled"], file, "--overwrite")
    api.unpack_run(file, results=tmp_path / "second")
    assert len(stages(tmp_path / "second")) == 2


def edited(ending, **changes):
    def edit(members):
        for name in (name for name in members if name.endswith(ending) and name != "pack.json"):
            members[name] = json.dumps(json.loads(members[name]) | changes)

    return edit


def dropped(part):
    return lambda members: [members.pop(name) for name in list(members) if part in name]


def linked(members):
    link = ZipInfo(f"code/{'0' * 12}")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    members[link] = "../elsewhere"


def other_weights(members):
    members.update({name: b"no tensors" for name in members if name.endswith(".safetensors")})


def vouched_for(members):
    other_weights(members)
    edited("run.json", weights_sha256=hashlib.sha256(b"no tensors").hexdigest())(members)


def renamed_entry(members):
    name = next(name for name in members if name.startswith("entries/"))
    members[name] = Entry.model_validate_json(members[name]).model_copy(update={"seed": 9}).model_dump_json()


def undeclared(members):
    name = next(name for name in members if name.startswith("stages/task-") and name.endswith("config.json"))
    config = StageConfig.model_validate_json(members[name]).model_copy(update={"objective": "builtins:print"})
    old, new = name.removesuffix("config.json"), f"stages/task-{config.id}/"
    members.update({key.replace(old, new): members[key] for key in list(members)})
    members[f"{new}config.json"] = config.model_dump_json()


DAMAGE = {
    "up": (lambda members: members.update({"../outside": "x"}), "no file of a run"),
    "absolute": (lambda members: members.update({"/entries/a-000000000000.json": "x"}), "no file of a run"),
    "datasets": (lambda members: members.update({"datasets.json": "{}"}), "no file of a run"),
    "link": (linked, "is a link"),
    "no manifest": (dropped("pack.json"), "no pack.json"),
    "no origin": (dropped("stages/task-"), "lacks the stage"),
    "no score": (dropped("scores/"), "disagree on the score"),
    "config": (edited("config.json", seed=5), "is that of"),
    "schema": (edited("summary.json", metrics="good"), "summary.json is damaged. Nothing"),
    "date": (edited("run.json", created="2026-01-01T00:00:00"), "no time zone"),
    "newer": (edited("run.json", format=99), "Upgrade bench"),
    "entry": (renamed_entry, "has changed since"),
    "weights": (other_weights, "not those that it was trained to"),
    "not tensors": (vouched_for, "not a safetensors file"),
    "code": (undeclared, "'builtins:print', which no plugin here declares"),
}


@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_an_unsound_pack_is_refused_and_leaves_nothing(tmp_path, results, packed, damage, message):
    with ZipFile(packed) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    damage(members)
    with ZipFile(tmp_path / "bad.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    with pytest.raises(BenchError, match=message):
        api.unpack_run(tmp_path / "bad.zip", results=results)
    assert [path.name for path in tmp_path.iterdir()] == ["bad.zip"]


def test_a_pack_that_is_cut_short_or_too_large_is_refused(tmp_path, results, packed, monkeypatch):
    (tmp_path / "half.zip").write_bytes(packed.read_bytes()[:5000])
    with pytest.raises(BenchError, match="cut short"):
        api.unpack_run(tmp_path / "half.zip", results=results)
    monkeypatch.setattr(pack_checks, "MAX_BYTES", 1000)
    with pytest.raises(BenchError, match="the limit is"):
        api.unpack_run(packed, results=results)
    assert not results.exists()


@pytest.mark.parametrize(
    ("pattern", "change"),
    [("stages/grl-*/run.json", {"weights_sha256": "0"}), ("scores/*/*/summary.json", {"metrics": {"miou": 1}})],
)
def test_unpacking_overwrites_nothing_that_differs(results, ids, packed, pattern, change):
    for path in results.glob(pattern):
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    before = files(results)
    with pytest.raises(BenchError, match="than the pack's"):
        api.unpack_run(packed, results=results)
    assert files(results) == before


def test_a_failure_half_way_through_unpacking_is_undone(results, packed, monkeypatch):
    rename = Path.rename

    def full_disk(source, target):
        if target.parent.name == "entries":
            raise OSError(28, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", full_disk)
    with pytest.raises(BenchError, match="No space"):
        api.unpack_run(packed, results=results)
    assert not results.exists()
