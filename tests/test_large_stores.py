"""Reading a store takes work in proportion to its runs. Work is counted in lines of Python, and not timed."""

import json
import shutil
import sys

import pytest
from click.testing import CliRunner

from bench import registry
from bench.cli import main
from bench.planning import picker
from bench.report.contents import Contents
from bench.store import StageFolder, Store

STEP = 30
SHAPES = {
    "settings": lambda number, entry: {"settings": {"wall": number}},
    "seeds": lambda number, entry: {"seed": number},
    "test sets": lambda number, entry: {"test": entry["test"] | {"name": f"set{number}", "id": f"{number:012x}"}},
}


def command(*words):
    def run(root):
        result = CliRunner().invoke(main, ["--results", str(root), *words], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    return run


READERS = {
    "table": command("table", "kitti-depth"),
    "runs": command("runs"),
    "report": lambda root: Contents(registry.load(), root),
    "find": lambda root: picker.finished(Store(root), ["depth"]),
}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """For each shape, stores of 1, 2 and 3 times STEP copies of one run."""
    original = tmp_path_factory.mktemp("original")
    command("train", "flat-road")(original)
    entry = next(one for one in Store(original).entries() if one.benchmark == "kitti-depth").model_dump(mode="json")
    (stage,) = entry["stages"]
    records = {str(path.relative_to(original)): path.read_text() for path in original.glob(f"s*/*{stage}/**/*.json")}

    def filled(changes, count):
        root = tmp_path_factory.mktemp("copies")
        for number in range(count):
            key = f"{number:012x}"
            for name, text in (records | {f"entries/{key}.json": json.dumps(entry | changes(number, entry))}).items():
                path = root / name.replace(stage, key)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text.replace(stage, key))
        return root

    return {shape: [filled(changes, times * STEP) for times in (1, 2, 3)] for shape, changes in SHAPES.items()}


def lines_run(function, *arguments):
    count, earlier = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal count
        count += event == "line"
        return trace

    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize(
    ("reader", "shape"),
    [*(("table", shape) for shape in SHAPES), *((name, "settings") for name in ("runs", "report", "find"))],
)
def test_each_further_run_adds_the_same_work(stores, reader, shape):
    READERS[reader](stores[shape][-1])  # imports, and what is cached
    small, middle, large = (lines_run(READERS[reader], root) for root in stores[shape])
    assert middle - small > STEP
    assert large - middle < 1.01 * (middle - small)


def test_find_sees_what_another_process_did_since(results):
    def stage(name, done):
        (path := results / "stages" / f"{name}-0123456789ab").mkdir(parents=True)
        (path / ("run.json" if done else "config.json")).touch()
        return StageFolder(path)

    store = Store(results)
    assert store.find("0123456789ab") is None
    started = stage("a", done=False)
    assert store.find("0123456789ab") == started
    finished = stage("b", done=True)
    assert store.find("0123456789ab") == finished
    shutil.rmtree(finished.path)
    assert store.find("0123456789ab") == started
    shutil.rmtree(started.path)
    assert store.find("0123456789ab") is None
