import subprocess
import sys
import weakref

import numpy as np
import pytest

from bench import registry, scoring
from bench.errors import BenchError
from bench.schema.scoring import Protocol
from bench.scoring import Truth

DEPTH = np.full((20, 40), 10, np.float32)
PLUGIN = """
from bench.scoring import Result, Scorer

class Largest(Scorer):
    largest = 0.0

    def add(self, frame, prediction):
        self.largest = max(self.largest, float(prediction.max()))

    def results(self):
        return [Result({"largest": self.largest}, []) for _ in self.protocols]
"""


def protocols(benchmark, *arguments):
    return scoring.protocols(registry.load().benchmarks[benchmark], *arguments)


def test_a_protocol_comes_once_for_each_cap():
    assert [(name, one.options["cap"]) for name, one in protocols("kitti-depth")] == [("default", 80), ("default", 50)]
    ((name, one),) = protocols("kitti-depth", "t2net", 30)
    assert (name, repr(one.options["cap"])) == ("t2net", "30.0")
    assert "cap" not in protocols("kitti-seg")[0][1].options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("kitti-depth", "monodeph"), "Did you mean 'monodepth'"),
        (("kitti-depth", None, 0), "not a distance"),
        (("kitti-depth", None, float("nan")), "not a distance"),
        (("kitti-seg", None, 80), "scores segmentation"),
    ],
)
def test_a_wrong_choice_is_named(arguments, message):
    with pytest.raises(BenchError, match=message):
        protocols(*arguments)


def test_a_plugins_scorer_shares_the_one_pass_and_no_prediction_is_kept(frames, tmp_path, monkeypatch):
    (tmp_path / "largest_scorer.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    far, near = (one for _, one in protocols("kitti-depth"))
    own = Protocol(description="The largest value", scorer="largest_scorer:Largest", reads=())
    alive = []

    def predictions():
        for _ in range(6):
            assert sum(reference() is not None for reference in alive) <= 2
            alive.append(weakref.ref(prediction := DEPTH * 6))
            yield prediction

    results = scoring.score([far, own, near], Truth(frames(depth=[DEPTH] * 6)), predictions())
    assert [one.metrics.get("rmse") for one in results] == pytest.approx([50, None, 40])
    assert results[1].metrics == {"largest": 60}


@pytest.mark.parametrize(
    ("predictions", "message"),
    [([DEPTH], "1 predictions for 2"), ([DEPTH] * 3, "more than 2"), ([DEPTH, DEPTH * np.nan], "1.png holds NaN")],
)
def test_predictions_must_be_complete_and_finite(frames, scored, predictions, message):
    with pytest.raises(BenchError, match=message):
        scored("kitti-depth", Truth(frames(depth=[DEPTH] * 2)), predictions)


def test_a_misspelt_option_or_scorer_is_named(frames):
    _, good = protocols("kitti-depth")[0]
    for change, message in (
        ({"options": good.options | {"corp": 1}}, "corp"),
        ({"scorer": "no.such:Class"}, "no.such"),
    ):
        with pytest.raises(BenchError, match=message):
            scoring.score([good.model_copy(update=change)], Truth(frames(depth=[DEPTH])), [DEPTH])


def test_depth_and_resources_import_nothing_heavy():
    script = """
import sys
import bench.metrics.depth, bench.metrics.saved_scores
from bench import registry, scoring
print(scoring.resources(scoring.protocols(registry.load().benchmarks["translation"])[0][1]))
assert not {"torch", "timm", "transformers", "scipy", "huggingface_hub"} & set(sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert output.strip() == "{'inception': None, 'dinov2': None}"
