"""What a plugin can add, and that an edit of its code is never answered with the old code's results."""

import csv
import io
import json

import numpy as np
import pytest
from PIL import Image

from bench.data.catalog import Catalog
from bench.data.fingerprint import fingerprint
from bench.registry import using
from bench.store import Store

QUICK = ("--set", "steps=2")
OBJECTIVE = """
    from bench_plugins.adaptation.gasda import Joint
    from constants import SCALE

    class Mine(Joint):
        def target_half(self, batch):
            step = super().target_half(batch)
            shift = step.keep["fake_source"].mean((2, 3)) - batch.target["image"].mean((2, 3))
            step.losses["colour"] = SCALE * self.weights["colour"] * shift.abs().mean()
            return step
"""
METHOD = """
    methods:
      mine:
        extends: gasda
        label: Mine
        tasks: {depth: {stages: {joint: {objective: "mine:Mine", settings: {colour: 1.0}}}}}
"""
SCORER = """
    from bench.scoring import Result, Scorer

    class Count(Scorer):
        seen = 0

        def add(self, frame, prediction):
            self.seen += {step}

        def results(self):
            return [Result({{"count": self.seen}}, [{{"frame": "all", "group": None}}]) for _ in self.protocols]
"""
METRIC = """
    benchmarks:
      counting:
        task: depth
        data: kitti
        protocols: {default: &count {description: C, scorer: "counts:Count", reads: [depth]}}
    tables:
      counting: {title: Frames, benchmark: counting, columns: {count: {label: Frames seen}}}
    protocols: {kitti-depth: {count: *count}}
    columns: {kitti-depth: {count: {label: Frames seen}}}
"""


def measured(result):
    return [row for row in csv.DictReader(io.StringIO(result.stdout)) if row["origin"] == "measured"]


def stages(results):
    return sorted(folder.config().name for folder in Store(results).stages())


def test_gasda_plus_a_term_reuses_its_stages_until_the_code_is_edited(bench, workshop, results):
    workshop.write("mine.py", OBJECTIVE)
    workshop.write("constants.py", "SCALE = 1")
    own = ("--registry", workshop.write("mine.yaml", METHOD))
    bench(*own, "compare", "gasda", "mine", *QUICK)
    assert stages(results) == ["depth-source", "depth-target", "flat-road", "joint", "joint", "style"]
    assert sum("colour" in line for folder in Store(results).stages() for line in folder.history()[-1:]) == 1

    workshop.write("unrelated.py", "import mine")
    assert "Everything is trained" in bench(*own, "train", "mine", *QUICK).stderr
    table = (*own, "table", "kitti-depth", "--format", "csv")
    assert [row["method"] for row in measured(bench(*table))] == ["flat-road", "gasda", "mine"]
    workshop.write("constants.py", "SCALE = 2")
    assert [row["method"] for row in measured(bench(*table))] == ["flat-road", "gasda"]
    assert "restart Python" in bench(*own, "train", "mine", *QUICK, fails=True).stderr
    workshop.forget()
    assert "To train: 1 of 4" in bench(*own, "train", "mine", *QUICK).stderr
    assert stages(results).count("joint") == 3


def test_a_metric_with_its_own_table_or_in_a_built_in_one(bench, workshop, results):
    own = ("--registry", workshop.write("counts.yaml", METRIC))
    for step in 1, 3:
        workshop.forget()
        workshop.write("counts.py", SCORER.format(step=step))
        assert not any(row["count"] for row in measured(bench(*own, "table", "counting", "--format", "csv")))
        bench(*own, "train", "source-only", *QUICK)
        (row,) = measured(bench(*own, "table", "counting", "--format", "csv"))
        assert float(row["count"]) == 8 * step
    assert stages(results) == ["task"]
    assert "Frames seen" in bench(*own, "table", "kitti-depth", "--protocol", "count", "--format", "markdown").stdout
    assert "Frames seen" not in bench(*own, "table", "kitti-depth", "--format", "markdown").stdout


def test_a_depth_source(bench, workshop):
    code = """
        import numpy as np

        def load(device):
            return lambda photo: np.full(photo.shape[:2], 1 / {metres})
    """
    own = ("--registry", workshop.write("flat.yaml", "depth_sources: {wall: {load: 'flat:load', metric: true}}"))
    likeness = []
    for metres in 2, 500:
        workshop.forget()
        workshop.write("flat.py", code.format(metres=metres))
        bench(*own, "train", "physical-fog", "--set", "depth=wall")
        (row,) = measured(bench(*own, "table", "translation", "--format", "csv"))
        assert "depth: wall" in row["supervision"]
        likeness.append(float(row["psnr_input"]))
    assert likeness[0] > likeness[1] + 10


def test_a_dataset(bench, workshop, results):
    code = """
        import json
        import numpy as np
        from bench.data.dataset import Dataset, Field, Frame
        from bench.data.images import read_photo
        from bench.data.layouts.base import Layout

        def read_range(path):
            return np.load(path) / np.float32({unit})

        def open_rig(root, name, role):
            def frames(split):
                return [
                    Frame(stem, {{
                        "image": Field(read_photo, (root / f"{{stem}}.png",)),
                        "depth": Field(read_range, (root / f"{{stem}}.npy",)),
                    }})
                    for stem in json.loads((root / "rig.json").read_text())[split]
                ]
            return Dataset(name, "Rig", root, frames)

        LAYOUT = Layout("Rig", "rig.json", "", lambda root: (root / "rig.json").exists(), open_rig)
    """
    root = workshop.write("rig/rig.json", json.dumps({"train": ["a", "b"], "test": ["c"]})).parent
    random = np.random.default_rng(0)
    for stem in "abc":
        Image.fromarray(random.integers(256, size=(48, 160, 3), dtype=np.uint8)).save(root / f"{stem}.png")
        np.save(root / f"{stem}.npy", np.full((48, 160), 1000, np.uint16))
    workshop.write("rigs.py", code.format(unit=100))
    path = workshop.write("rigs.yaml", "layouts: {rig: 'rigs:LAYOUT'}")
    bench("--registry", path, "data", "add", "ours", root)
    bench(
        "--registry", path, "train", "source-only", "--source", "ours", "--target", "ours", "--preset", "tiny", *QUICK
    )
    (row,) = measured(bench("table", "kitti-depth", "--format", "csv"))
    assert row["data"] == "ours -> ours" and float(row["abs_rel"]) > 0

    with using([path]):
        before = Catalog(results).open("ours", None).frames("train")
        workshop.forget()
        workshop.write("rigs.py", code.format(unit=1000))
        after = Catalog(results).open("ours", None).frames("train")
    assert [frames[0].fields["depth"].read().max() for frames in (before, after)] == [10, 1]
    assert fingerprint(before, "depth") != fingerprint(after, "depth")


def test_a_logger_that_raises_stops_neither_training_nor_other_loggers(bench, workshop, results):
    workshop.install("angry", "@hookimpl\ndef bench_event(values):\n    values.clear()\n    raise OSError('no server')")
    workshop.install(
        "calm", "seen = []\n@hookimpl\ndef bench_event(event, values):\n    seen.append((event, values['step']))"
    )
    result = bench("train", "source-only", *QUICK)
    import calm

    assert result.stderr.count("the logger of the plugin 'angry' failed: OSError('no server')") == 1
    assert [calm.seen[0], *calm.seen[-4:]] == [("start", 0), ("log", 2), ("preview", 2), ("finish", 2), ("score", 2)]
    assert [folder.done for folder in Store(results).stages()] == [True]
    assert not list(results.rglob("tensorboard"))


def test_tensorboard_gets_the_logged_losses(bench, results, monkeypatch):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    monkeypatch.setenv("BENCH_TENSORBOARD", "1")
    bench("train", "source-only", *QUICK)
    (folder,) = Store(results).stages()
    points = events.EventAccumulator(str(folder.path / "tensorboard")).Reload().Scalars("loss/task")
    assert {point.step: point.value for point in points} == pytest.approx(
        {line["step"]: line["task"] for line in folder.history()}
    )
