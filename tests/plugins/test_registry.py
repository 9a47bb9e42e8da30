import json
import os
import subprocess
import sys

import pytest

from bench import registry
from bench.errors import BenchError


def method(name, base="gasda", stages="{joint: {settings: {cycle: 2.0}}}", label=None):
    return f"methods:\n  {name}: {{extends: {base}, label: {label or name}, tasks: {{depth: {{stages: {stages}}}}}}}\n"


def listed(result):
    return [one["name"] for one in json.loads(result.stdout)["methods"]]


def test_an_extension_is_its_base_with_the_changes(workshop):
    stages = "{early: {use: task}, joint: {settings: {cycle: 2.0}}, late: {use: task}}"
    with registry.using([workshop.write("one.yaml", method("mine", stages=stages))]):
        known = registry.load()
    base, own = known.graph("gasda", "depth"), known.graph("mine", "depth")
    assert list(own) == ["style", "depth-target", "depth-source", "early", "joint", "late"]
    assert own["joint"].settings == base["joint"].settings | {"cycle": 2.0}
    assert own["depth-target"] == base["depth-target"]
    assert known.methods["mine"].tasks["depth"].supervision == "source labels, target stereo"
    assert known.methods["mine"].tasks["depth"].importer is None
    assert "mine" not in registry.load().methods


def test_an_extension_has_only_the_tasks_that_it_names(workshop):
    with registry.using([workshop.write("one.yaml", method("mine", "cyclegan", "{task: {settings: {lr: 0.1}}}"))]):
        assert list(registry.load().methods["mine"].tasks) == ["depth"]


def test_files_add_up_and_reach_other_processes(bench, workshop):
    first, second = workshop.write("a.yaml", method("one")), workshop.write("b/b.yaml", method("two", "one"))
    assert listed(bench("--registry", first, "--registry", second, "list", "--json"))[-2:] == ["one", "two"]
    assert not os.environ[registry.FILES]
    script = "import sys; from bench import registry; print(*registry.load().methods, 'torch' in sys.modules)"
    with registry.using([first, second]):
        assert subprocess.check_output([sys.executable, "-c", script], text=True).split()[-3:] == [
            "one",
            "two",
            "False",
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (method("mine", "gasd"), "Did you mean 'gasda'?"),
        (method("mine", "mine"), "extends itself"),
        (method("mine", "dabgan"), "Unknown DAB-GAN task 'depth'"),
        (method("mine", stages="{joint: {setings: {}}}"), "setings"),
        (method("mine", stages="{jiont: {settings: {cycle: 1.0}}}"), "jiont"),
        (method("mine", stages="{joint: {objective: 'nowhere:Joint'}}"), "'nowhere' is neither installed"),
        (method("gasda"), "registry.yaml and"),
        (method("mine", label="GASDA+dacl"), "share a label"),
        ("tables: {t: {title: T, benchmark: kitti, columns: {a: {label: A}}}}", "Unknown benchmark 'kitti'"),
        ("columns: {kitti-depth: {rmse: {label: A}}}", "tables.yaml and"),
        ("methods: [", "not valid YAML"),
    ],
)
def test_a_faulty_file_is_named(bench, workshop, text, message):
    path = workshop.write("mine.yaml", text)
    error = bench("--registry", path, "list", fails=True).stderr
    assert message in error and str(path) in error


def test_a_missing_file_is_named(bench):
    assert "absent.yaml is not a file" in bench("--registry", "absent.yaml", "list", fails=True).stderr


def test_code_that_another_module_would_hide_is_refused(bench, workshop):
    workshop.write("random.py", "")
    path = workshop.write("mine.yaml", method("mine", stages="{joint: {objective: 'random:Joint'}}"))
    assert "in place of" in bench("--registry", path, "list", fails=True).stderr


@pytest.mark.parametrize("name", ["../up", "/top", "a/b", "a\\\\b", "..", "a\\n"])
@pytest.mark.parametrize(
    "text",
    [
        method("NAME", label="Mine"),
        method("mine", stages="{NAME: {use: task}}"),
        "tables: {NAME: {title: T, columns: {a: {label: A}}}}",
        "protocols: {kitti-depth: {NAME: {description: D, scorer: 'bench.metrics.depth:Depth', reads: []}}}",
        "benchmarks: {b: {task: depth, data: NAME, protocols: {p: {description: D, scorer: 'bench:S', reads: []}}}}",
        "tasks: {t: {source: NAME, target: kitti}}",
        "depth_sources: {NAME: {load: 'bench:load'}}",
    ],
)
def test_no_name_that_becomes_a_path_can_leave_its_folder(workshop, text, name):
    assert registry.read(workshop.write("good.yaml", text.replace("NAME", "fine")))
    with pytest.raises(BenchError, match="should match pattern"):
        registry.read(workshop.write("bad.yaml", text.replace("NAME", f'"{name}"')))


@pytest.mark.parametrize(
    ("code", "declarations", "message"),
    [
        ("import nothing_here", method("lost"), "nothing_here"),
        ("raise SystemExit(3)", method("lost"), "SystemExit"),
        ("@hookimpl\ndef bench_events(event): pass", method("lost"), "Did you mean 'bench_event'?"),
        ("@hookimpl\ndef bench_event(evnt): pass", method("lost"), "evnt"),
        ("def bench_registry(): return []", None, "@hookimpl"),
        ("", "methods: [", "not valid YAML"),
        ("", method("lost", "absent"), "absent"),
    ],
)
def test_a_broken_plugin_is_named_and_skipped(bench, workshop, code, declarations, message):
    workshop.install("broken", code, declarations)
    workshop.install("sound", "", method("kept"))
    result = bench("list", "--json")
    assert "Skipping the plugin 'broken'" in result.stderr and message in result.stderr
    assert {"gasda", "kept", "lost"} & set(listed(result)) == {"gasda", "kept"}


def test_a_plugin_extends_one_that_loads_later(bench, workshop):
    workshop.install("ant", "", method("second", "first"))
    workshop.install("zebra", "", method("first"))
    result = bench("list", "--json")
    assert listed(result)[-2:] == ["first", "second"] and not result.stderr


@pytest.mark.parametrize(("names", "methods"), [(["same", "same"], ["a", "b"]), (["a", "b"], ["same", "same"])])
def test_one_name_twice_is_an_error_that_names_both(bench, workshop, names, methods):
    for module, name, own in zip(["left_plugin", "right_plugin"], names, methods, strict=True):
        workshop.install(module, "", method(own), name=name)
    error = bench("list", fails=True).stderr
    assert "'same'" in error and "left_plugin" in error and "right_plugin" in error
