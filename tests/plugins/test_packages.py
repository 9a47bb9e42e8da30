"""Plugins as real packages: the example, and what `bench plugin new` writes."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

ROOT = Path(__file__).parents[2]
CORAL = ROOT / "examples" / "coral"


def install(workshop, source):
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "--target", workshop.folder / "site", source], check=True
    )
    workshop.restart()


def test_installed_coral_conforms_and_gets_its_row(bench, workshop):
    install(workshop, CORAL)
    assert "coral passes all 10 checks" in bench("plugin", "check", "Deep CORAL", "--task", "depth").stdout
    bench("compare", "coral", "source-only", "--set", "steps=2")
    assert re.search(r"Deep CORAL.*\d\.\d{3}", bench("table", "kitti-depth", "--format", "markdown").stdout)


def test_coral_loss_against_numpy():
    source, target = np.random.default_rng(0).normal(size=(2, 2, 5, 3, 4))
    first, second = (np.cov(np.moveaxis(x, 1, 0).reshape(5, -1)) for x in (source, target))
    loss = runpy.run_path(CORAL / "bench_coral" / "method.py")["coral_loss"](torch.tensor(source), torch.tensor(target))
    assert loss.item() == pytest.approx(np.linalg.norm(first - second) ** 2 / (4 * 5**2), rel=1e-5)


def test_the_tutorial_shows_the_example_as_it_is():
    page = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    for name in "method.py", "registry.yaml", "__init__.py":
        assert (CORAL / "bench_coral" / name).read_text(encoding="utf-8") in page


def test_a_new_plugin_passes_its_own_test_and_installs(bench, workshop, monkeypatch):
    monkeypatch.chdir(workshop.folder)
    bench("plugin", "new", "my-idea")
    runpy.run_path(workshop.folder / "my-idea/tests/test_method.py")["test_conforms"](workshop.folder / "scratch")
    assert not (workshop.folder / "scratch").exists()
    assert "exists already" in bench("plugin", "new", "my-idea", fails=True).stderr
    install(workshop, workshop.folder / "my-idea")
    assert "my-idea (depth, segmentation)" in bench("list").stdout


@pytest.mark.parametrize("name", ["My Idea", "../up", "3d", "idea-", "gasda", "dab-gan", "plugins", "builtin"])
def test_an_unusable_name_writes_nothing(bench, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert name in bench("plugin", "new", name, fails=True).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("reads: {target: [image, depth]}", "which adaptation may never train on"),
        ("objective: 'faulty:Faulty'", "faulty.py:6: self.last = step.losses['task'].item()"),
    ],
)
def test_check_fails_a_faulty_method(bench, workshop, change, message):
    code = """\
        from bench_plugins.adaptation.supervised import Supervised

        class Faulty(Supervised):
            def losses(self, batch):
                step = super().losses(batch)
                self.last = step.losses['task'].item()
                return step
    """
    workshop.write("faulty.py", code)
    tasks = f"{{depth: {{stages: {{task: {{{change}}}}}}}}}"
    path = workshop.write("faulty.yaml", f"methods: {{faulty: {{extends: source-only, label: F, tasks: {tasks}}}}}")
    assert message in bench("--registry", path, "plugin", "check", "faulty", fails=True).output
