import itertools
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from bench.registry import Declarations, Registry, load
from bench.schema.records import DataRef, Entry, Run, Score, StageConfig
from bench.store import Store
from bench.support.files import digest

STAGES = {"stages": {"only": {"objective": "none:None", "settings": {"hold": 0.5, "cycle": 100.0}}}}


def method(label, *tasks, default=True, **fields):
    variant = {"supervision": "any", "default": default, **STAGES}
    return {"label": label, "tasks": dict.fromkeys(tasks, variant), **fields}


METHODS = {
    "identity": method("Identity", "translation", control=True),
    "cyclegan": method("CycleGAN", "translation", "depth", "segmentation"),
    "cut": method("CUT", "translation", default=False),
    "dabgan": method("DAB-GAN", "translation", ablations={"no-depth": {"label": "no depth", "settings": {}}}),
    "source-only": method("Source only", "depth", "segmentation"),
    "gasda": method("GASDA", "depth"),
}
SWEEPS = {"hyperparameters": {"method": "dabgan", "vary": {"hold": [0.25, 0.5], "cycle": [50.0, 100.0, 200.0]}}}


@pytest.fixture
def registry(monkeypatch, results):
    """The built-in tables and benchmarks with a fixed set of methods, for commands too."""
    declared = Declarations.model_validate({"methods": METHODS, "sweeps": SWEEPS})
    fixed = Registry(**vars(load()) | {"methods": declared.methods, "sweeps": declared.sweeps})
    fixed.origins = dict(fixed.origins)
    monkeypatch.setattr("bench.registry.load", lambda: fixed)
    monkeypatch.setenv("BENCH_RESULTS", str(results))
    return fixed


@pytest.fixture
def store(results):
    return Store(results)


@pytest.fixture
def enter(registry, store):
    return Entrant(registry, store)


@pytest.fixture
def pdflatex(tmp_path):
    """Compiles tables, fails if one sticks out of the page's text, and returns the points of type that they got."""
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex, with booktabs")

    def compiled(sources, columns, graphicx):
        body = "\\clearpage\n".join(sources)
        preamble = rf"\documentclass[{columns}]{{article}}\usepackage{{booktabs}}"
        if graphicx:  # without it, a very wide table may reach evenly into both margins
            body = body.replace(r"\makebox[\linewidth]", r"\mbox")
            body = body.replace(r"\sbox0{\resizebox", r"\typeout{SHRUNK \the\wd0/\the\linewidth}\sbox0{\resizebox")
            preamble += r"\usepackage{graphicx}"
        (tmp_path / "all.tex").write_text(f"{preamble}\\begin{{document}}\n{body}\\end{{document}}", encoding="utf-8")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "all.tex"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert run.returncode == 0, run.stdout
        assert not re.findall("Overfull.*|Float too large.*|.*multiply defined", run.stdout)
        return [8, *(8 * float(line) / float(own) for own, line in re.findall("SHRUNK (.*)pt/(.*)pt", run.stdout))]

    return compiled


class Entrant:
    """Fills a store as training and scoring would, each record newer than the last."""

    def __init__(self, registry, store):
        self.registry, self.store = registry, store
        self.clock = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=tick) for tick in itertools.count())

    def __call__(self, name, metrics, benchmark="kitti-depth", *, source="demo", target="demo", test=None, **fields):
        """Data is `name`, `name#fingerprint`, or `name#` for a domain that was not read."""
        scoring = {key: fields.pop(key) for key in ("notes", "details", "version") if key in fields}
        known = self.registry.methods.get(name)
        task = self.registry.benchmarks[benchmark].task
        values = {
            "method": name,
            "label": known.label if known else name,
            "control": bool(known and known.control),
            "task": task,
            "preset": "tiny",
            "seed": 0,
            "supervision": "unpaired" if task == "translation" else "source labels",
            "data": {"source": data(source), "target": data(target)},
            "recipe": "recipe",
            "benchmark": benchmark,
            "test": data(test or (source if task == "translation" else target).partition("#")[0]),
        } | fields
        entry = Entry(**{"stages": (digest(repr(values)),)} | values, created=next(self.clock))
        self.store.add_entry(entry)
        if metrics is not None:
            self.score(entry, metrics, **scoring)
        return self.store.stored(entry)

    def score(self, entry, metrics, cap=None, protocol="default", version=1, **fields):
        cap = cap or next(iter(self.registry.benchmarks[entry.benchmark].caps), None)
        created = next(self.clock)
        score = Score(
            id=digest(str(created)),
            stage=entry.stages[-1],
            benchmark=entry.benchmark,
            protocol=protocol,
            version=version,
            options={"cap": cap} if cap else {},
            test=entry.test,
            against="truth",
            metrics=metrics,
            created=created,
            **fields,
        )
        self.store.add_score(score, [])
        stored = self.store.stored(entry)
        named = {one.slot: one.id for one in [*self.store.scores(stored), score]}
        self.store.add_entry(stored.model_copy(update={"scores": tuple(named.values())}))

    def stage(self, seconds, **fields):
        """A finished stage's id."""
        seed = len(self.store.stages())
        config = StageConfig(
            name="stage", objective="a:B", version="1", params={}, recipe={"size": (32, 32)}, seed=seed, reads={}
        )
        values = {"steps": 10, "weights_sha256": "", "parameters": 1, "device": "cpu", "precision": "float32"}
        folder = self.store.folder(config)
        with folder.claim(config):
            folder.finish(Run(seconds=seconds, **values | fields))
        return config.id


def data(text):
    name, explicit, fingerprint = text.partition("#")
    fingerprint = fingerprint if explicit else digest(name)
    return DataRef(name=name, spec=name, frames=32 if fingerprint else None, id=fingerprint or None)
