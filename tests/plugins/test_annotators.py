"""Fields that a plugin's model makes from each picture, `focal`, and further protocols."""

import sys

import numpy as np
import pytest
import torch

from bench import registry
from bench.engine.device import Device
from bench.engine.feed import Feed
from bench.errors import BenchError
from bench.support.files import cache_folder

CPU = Device(torch.device("cpu"))
CODE = """
    import numpy as np

    seen = []

    def load(folder, device):
        def annotate(photo):
            seen.append(photo)
            return {{"sky_ids": {ids}, "green": photo[..., 1] / 255}}
        return annotate
"""
METHOD = """
    methods:
      mine:
        extends: source-only
        label: Mine
        tasks:
          depth:
            stages:
              task:
                annotators: {{finder: {{load: "finder:load", fields: [sky_ids, green]}}}}
                reads: {{source: [image, sky_ids, green, focal]}}
                protocols: [{protocol}]
                settings: {{finder: "{folder}"}}
"""
FRAMES = 16


@pytest.fixture
def plan(workshop, plan_of, monkeypatch, tmp_path):
    for name in "config.json", "preprocessor_config.json", "model.safetensors":
        folder = workshop.write(f"weights/{name}", str(tmp_path)).parent

    def make(ids="np.where(photo[..., 2] > 150, 200, 7)", protocol="no-crop", **settings):
        workshop.write("finder.py", CODE.format(ids=ids))
        monkeypatch.setenv(
            registry.FILES, str(workshop.write("mine.yaml", METHOD.format(folder=folder, protocol=protocol)))
        )
        return plan_of("mine", **settings)

    return make


def source_of(plan):
    (job,) = plan.jobs
    return Feed.of(job.config, job.frames, CPU).batch(0).source


def test_each_picture_is_annotated_once_whatever_the_size_and_again_if_damaged(plan):
    first = source_of(planned := plan(jitter=0))
    assert len(seen := sys.modules["finder"].seen) == FRAMES
    torch.testing.assert_close(first["green"], (first["image"][:, 1:2] + 1) / 2, atol=1e-3, rtol=0)
    assert first["sky_ids"].equal(torch.where(first["image"][:, 2:] > 150.5 / 127.5 - 1, 200.0, 7.0))

    assert source_of(plan(size="32x64"))["sky_ids"].shape == (4, 1, 32, 64) and len(seen) == FRAMES
    cut, flipped, *_ = cache_folder("annotations", planned.jobs[0].models[0].id).glob("*.npz")
    cut.write_bytes(cut.read_bytes()[:100])
    flipped.write_bytes(flipped.read_bytes()[:100] + b"damage" + flipped.read_bytes()[106:])
    source_of(plan(size="32x96"))
    assert len(seen) == FRAMES + 2


def test_ids_are_never_blended_and_the_focal_length_follows_the_crop(plan):
    view = source_of(plan(rotate=10, margin=16, batch=8))
    assert view["sky_ids"].unique().tolist() == [0, 7, 200]
    np.testing.assert_allclose(view["focal"], 1.92 * (48 + 16) / 48, rtol=1e-6)


def test_none_runs_no_model_and_the_row_says_so(plan):
    planned = plan(finder="none")
    assert planned.entry.supervision == "source labels; finder: none" and "finder" not in planned.jobs[0].config.params
    assert not source_of(planned)["sky_ids"].any() and "finder" not in sys.modules


def test_edited_code_is_another_stage_and_may_not_fill_the_old_cache(plan):
    before, after = plan(), plan(ids="photo[..., 0]")
    assert before.jobs[0].config.id != after.jobs[0].config.id
    assert before.entry.code["finder:load"] != after.entry.code["finder:load"]
    with pytest.raises(BenchError, match="was edited"):
        source_of(before)


@pytest.mark.parametrize(("ids", "said"), [("photo", "H x W finite"), ("photo[..., 0] + 0.5", "whole numbers")])
def test_a_wrong_map_is_named(plan, ids, said):
    with pytest.raises(BenchError, match=f"finder:load.*sky_ids.*{said}"):
        source_of(plan(ids))


def test_further_protocols_go_to_the_benchmarks_that_have_them(plan):
    assert {test.benchmark: test.further for test in plan().tests} == {"kitti-depth": ("no-crop",), "kitti-stereo": ()}
    with pytest.raises(BenchError, match="Did you mean 'no-crop'"):
        plan(protocol="no-corp")
