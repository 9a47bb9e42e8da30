"""Drawing source frames by the classes that they show."""

import numpy as np
import pytest
import torch
from scipy.special import softmax

from bench.data.dataset import IGNORE
from bench.engine import feed
from bench.engine.build import build
from bench.engine.distributed import Ranks
from bench.engine.feed import Feed
from bench.engine.model import CPU
from bench.engine.rare_classes import RareClassSampler
from bench.errors import BenchError


def test_frames_come_as_often_as_the_paper_says():
    labels = np.zeros((5, 1000, 1, 1), np.uint8)
    labels[0, :100] = labels[1, :300] = 1
    labels[1, -50:] = 2
    labels[2, :1] = 2  # too little to count as showing it
    labels[3, :1] = 3  # and so no frame shows this class
    labels[4] = IGNORE
    frequency = np.array([3548, 400, 51]) / 4000
    road, car, sign = softmax((1 - frequency) / 0.5)
    expected = [road / 4 + car / 2, road / 4 + car / 2 + sign, road / 4, road / 4, 0]
    drawn = RareClassSampler(labels, 0.5).frame_numbers(0, range(4000))
    np.testing.assert_allclose(np.bincount(drawn, minlength=5) / 4000, expected, atol=0.02)
    assert set(RareClassSampler(labels, 1e-6).frame_numbers(0, range(20))) == {1}


def test_labels_without_any_class_are_refused():
    with pytest.raises(BenchError, match="rare_class_temperature=none"):
        RareClassSampler(np.full((2, 8, 8, 1), IGNORE, np.uint8), 0.01)


def test_a_batch_follows_from_the_seed_and_the_step_for_any_number_of_ranks(plan_of):
    def drawn(job, step, domain="source", *ranks):
        return getattr(Feed.of(job.config, job.frames, CPU).batch(step, *ranks), domain)["index"]

    (plain,) = plan_of("grl", task="segmentation", batch=8).jobs
    (job,) = plan_of("grl", task="segmentation", batch=8, rare_class_temperature=0.01).jobs
    whole = Feed.of(job.config, job.frames, CPU)
    fourth = [whole.batch(step) for step in range(4)][-1].source["index"]
    assert torch.equal(fourth, torch.cat([drawn(job, 3, "source", Ranks(rank, 2)) for rank in (0, 1)]))
    assert not torch.equal(fourth, drawn(job, 2)) and not torch.equal(fourth, drawn(plain, 3))
    assert torch.equal(drawn(job, 3, "target"), drawn(plain, 3, "target"))
    other_seed = Feed.of(job.config.model_copy(update={"seed": 1}), job.frames, CPU)
    assert not torch.equal(fourth, other_seed.batch(3).source["index"])


def test_a_short_run_decodes_every_source_frame_that_it_might_draw(plan_of, monkeypatch):
    monkeypatch.setattr(feed, "SMALL_DATASET", 0)
    (job,) = plan_of("grl", task="segmentation", steps=1, batch=2, rare_class_temperature=0.01).jobs
    fields = feed.stage_fields(job.config, job.frames)
    assert {len(field.wanted) for field in fields["source"].values()} == {len(job.frames["source"])}
    assert len(fields["target"]["image"].wanted) == 2


def test_a_stage_without_labels_refuses_the_setting(plan_of):
    style, task = plan_of("cyclegan", task="segmentation", rare_class_temperature=0.01).jobs
    with pytest.raises(BenchError, match="would do nothing in the stage 'style'"):
        build(style.config)
    assert task.config.recipe.rare_class_temperature == 0.01
