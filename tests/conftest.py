import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from click.testing import CliRunner
from hypothesis import settings

from bench import registry
from bench.cli import main
from bench.pipeline.session import Session
from bench.planning.selection import Selection, named_rows, plans
from bench.schema.methods import DemoData

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# The hub's client reads these once, and collecting the tests already imports it.
HUB = TemporaryDirectory()
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": HUB.name, "HF_HUB_CACHE": f"{HUB.name}/hub"}


@pytest.fixture(autouse=True, scope="session")
def isolated(tmp_path_factory):
    """One cache for the session, and no downloads."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("BENCH_OFFLINE", "1")
        patch.setenv("COLUMNS", "120")
        patch.delenv("BENCH_RESULTS", raising=False)
        yield


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """Commands put the folders of users' code on it."""
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("BENCH_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real KITTI samples, which cannot be redistributed: set BENCH_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture
def results(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def bench(results):
    """Run a command on the test's own store. It must succeed, or with `fails=True` give a clean error."""

    def run(*arguments, fails=False):
        result = CliRunner().invoke(main, ["--results", str(results), *map(str, arguments)], catch_exceptions=False)
        assert (result.exit_code != 0) == fails, result.output
        return result

    return run


@pytest.fixture(autouse=True, scope="session")
def small_demo(isolated):
    """Every preset generates only a few small scenes. Commands in a subprocess still get the real presets."""
    presets = registry.load().presets
    with pytest.MonkeyPatch.context() as patch:
        for name, preset in list(presets.items()):
            few = DemoData(size=(48, 160), train=16, test=8)
            patch.setitem(presets, name, preset.model_copy(update={"demo": few}))
        yield


@pytest.fixture
def plan_of(results):
    """A method's plan on the demo scenes. Keyword arguments are the command's options, or else settings."""

    def make(method, **given):
        options = {key: given.pop(key) for key in ("task", "ablation", "preset", "source", "target") if key in given}
        session, selection = Session(results), Selection(settings=given, **options)
        return plans(session, named_rows(session.registry, [method], selection), selection)[0]

    return make
