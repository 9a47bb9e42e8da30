"""What shares a block, a row and a ranking."""

import math
import shlex

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bench.report import tables
from bench.report.grouping import by_contents
from bench.report.samples import Sample
from bench.schema.records import DataRef


@pytest.fixture
def measured(registry, store):
    def blocks(name="kitti-depth", **options):
        return [block for block in tables.build(registry, store, name, **options).blocks if block.origin == "measured"]

    return blocks


def means(block, metric="abs_rel"):
    return [(row.method, row.cells[metric].mean) for row in block.rows]


def best(block, metric):
    return [row.method for row in block.rows if row.cells[metric].best]


def test_seeds_give_the_mean_and_the_sample_deviation(enter, measured):
    values = [0.31, 0.22, 0.27]
    for seed, value in enumerate(values):
        enter("gasda", {"abs_rel": value}, seed=seed)
    enter("source-only", {"abs_rel": 0.4})
    single, triple = measured()[0].rows
    assert (single.seeds, single.cells["abs_rel"].deviation) == (1, None)
    cell = triple.cells["abs_rel"]
    assert (triple.seeds, cell.mean, cell.deviation) == pytest.approx((3, np.mean(values), np.std(values, ddof=1)))


def test_a_seed_without_a_value_is_named_and_costs_the_rank(enter, measured, registry, store):
    enter("gasda", {"abs_rel": 0.1})
    enter("gasda", {"abs_rel": None}, seed=7, notes={"abs_rel": "It diverged."})
    enter("source-only", {"abs_rel": 0.4})
    row = measured()[0].rows[1]
    assert row.cells["abs_rel"].note == "From 1 of 2 seeds, so not ranked. No value for seed 7: Not measured."
    assert row.cells["abs_rel"].causes == ("It diverged.",)
    assert (row.rank, row.cells["abs_rel"].best) == (None, False)
    assert math.isnan(tables.data_frame(tables.build(registry, store, "kitti-depth")).abs_rel[1])


def test_only_the_newest_recipe_and_the_newest_score_count(enter, measured):
    enter("gasda", {"abs_rel": 0.1}, recipe="old")
    enter("gasda", {"abs_rel": 0.2}, recipe="old", seed=1)
    enter.score(enter("gasda", {"abs_rel": 0.3}, recipe="new"), {"abs_rel": 0.4})
    (block,) = measured()
    assert (means(block), block.rows[0].seeds) == ([("gasda", 0.4)], 1)


def test_caps_and_protocols_keep_their_own_scores(enter, measured):
    entry = enter("gasda", {"abs_rel": 0.8})
    enter.score(entry, {"abs_rel": 0.5}, cap=50)
    enter.score(entry, {"abs_rel": 0.1}, protocol="median-scaled")
    blocks = measured() + measured(cap=50) + measured(protocol="median-scaled") + measured(cap=30)
    assert [means(block)[0][1] for block in blocks] == [0.8, 0.5, 0.1, None]
    assert ["fitted to the test labels" in block.heading for block in blocks] == [False, False, True, False]
    assert blocks[3].rows[0].cells["abs_rel"].note == "Not scored under this protocol."


@pytest.mark.parametrize(
    "change",
    [
        {"preset": "small"},
        {"preset": "imported"},
        {"source": "vkitti"},
        {"source": "demo#changed"},
        {"test": "kitti"},
        {"test": "demo#changed"},
        {"version": 2},
    ],
    ids=str,
)
def test_another_setting_is_another_block_with_another_heading(enter, measured, change):
    enter("gasda", {"abs_rel": 0.1})
    enter("source-only", {"abs_rel": 0.2}, **change)
    first, second = measured()
    assert first.heading != second.heading
    assert (len(first.rows), best(first, "abs_rel"), best(second, "abs_rel")) == (1, [], [])


def test_headings_name_the_true_data(enter, measured):
    enter("gasda", {"abs_rel": 0.1}, target="kitti", preset="small")
    enter("gasda", {"abs_rel": 0.1}, test="kitti", preset="imported", details={"frames": 20})
    assert [block.heading for block in measured()] == [
        "Measured on demo -> kitti; preset small; protocol default, cap 80 m; 32 test frames",
        "Measured on demo -> demo, tested on kitti; imported weights, trained elsewhere; protocol default, cap 80 m; "
        "20 test frames",
    ]
    assert measured()[1].commands == []


def test_a_domain_that_was_not_read_fits_any(enter, measured):
    enter("source-only", {"abs_rel": 0.3}, target="demo#")
    enter("gasda", {"abs_rel": 0.1}, target="demo#one")
    enter("gasda", {"abs_rel": 0.2}, target="demo#two")
    assert [means(block) for block in measured()] == [[("source-only", 0.3), ("gasda", value)] for value in (0.1, 0.2)]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(pairs=st.lists(st.tuples(*[st.sampled_from([None, "a", "b", "c"])] * 2), min_size=1, max_size=8))
def test_every_sample_is_in_a_block_and_no_block_mixes_data(enter, pairs):
    entry = enter("gasda", None)
    samples = []
    for source, target in pairs:
        data = {"source": DataRef(name="x", spec="x", id=source), "target": DataRef(name="y", spec="y", id=target)}
        samples.append(Sample(entry.model_copy(update={"data": data}), "default", None, {}))
    parts = list(by_contents(samples))
    assert all(any(sample in part for part in parts) for sample in samples)
    for part in parts:
        for domain in ("source", "target"):
            assert len({sample.entry.data[domain].id for sample in part} - {None}) <= 1


def test_rows_follow_the_registry_and_outlive_their_plugins(enter, measured):
    enter("gone", {"fid": 1}, "translation", label="Gone")
    enter("dabgan", {"fid": 1}, "translation", ablation="no-depth")
    for changed in ({"cycle": 200.0}, {"cycle": 50.0}, {}):
        enter("dabgan", {"fid": 1}, "translation", settings=changed)
    enter("cyclegan", {"fid": 1}, "translation")
    assert [(row.label, row.settings) for row in measured("translation")[0].rows] == [
        ("CycleGAN", ""),
        ("DAB-GAN", ""),
        ("DAB-GAN", "cycle=50.0"),
        ("DAB-GAN", "cycle=200.0"),
        ("DAB-GAN, no depth", ""),
        ("Gone", ""),
    ]


def test_controls_and_flagged_rows_never_win(enter, measured):
    enter("identity", {"fid": 1, "psnr_pair": 50}, "translation")
    enter("cyclegan", {"fid": 2, "psnr_pair": 40}, "translation", details={"flags": ["copies"]})
    enter("cut", {"fid": 4, "psnr_pair": 30}, "translation")
    enter("dabgan", {"fid": 3, "psnr_pair": 20}, "translation")
    (block,) = measured("translation")
    assert (best(block, "fid"), best(block, "psnr_pair")) == (["dabgan"], ["cut"])
    assert [row.rank for row in block.rows] == [None, None, 2, 1]


def test_the_main_metric_is_the_first_with_values(enter, measured):
    enter("cut", {"fid": None, "psnr_input": 30, "psnr_pair": 10}, "translation")
    enter("dabgan", {"fid": None, "psnr_input": 10, "psnr_pair": 20}, "translation")
    (block,) = measured("translation")
    assert (block.ranked_by, [row.rank for row in block.rows]) == ("psnr_pair", [2, 1])


def test_values_that_print_alike_are_tied(enter, measured):
    for name, value in (("cyclegan", 0.1001), ("source-only", 0.2), ("gasda", 0.1004)):
        enter(name, {"abs_rel": value, "d3": 1.0})
    assert (best(measured()[0], "abs_rel"), best(measured()[0], "d3")) == (["cyclegan", "gasda"], [])


def test_unequal_sample_counts_are_not_ranked_together(enter, measured):
    for name, fid, outputs in (("cyclegan", 1, 10), ("cut", 3, 500), ("dabgan", 2, 500)):
        enter(name, {"fid": fid, "psnr_pair": -fid}, "translation", details={"inception": {"outputs": outputs}})
    (block,) = measured("translation")
    assert (best(block, "fid"), best(block, "psnr_pair")) == (["dabgan"], ["cyclegan"])
    assert [row.rank for row in block.rows] == [None, 2, 1]
    assert "outputs: 10" in block.rows[0].cells["fid"].note


def test_a_shared_basis_is_stated_once(enter, measured):
    details = {"inception": {"weights_sha256": "6726825d" + "0" * 56, "outputs": 32}, "pairs": 30}
    for name in ("cut", "dabgan"):
        enter(name, {"psnr_pair": 1, "fid": 2, "kid": 3}, "translation", details=details)
    assert measured("translation")[0].notes == [
        "For PSNR pair, pairs: 30.",
        "For FID and KID, outputs: 32, weights sha256: 6726825d.",
    ]


def test_some_identical_frames_make_the_mean_psnr_infinite(enter, measured):
    enter("cut", {"psnr_input": None}, "translation", notes={"psnr_input": "identical in 3 of 32 frames"})
    cell = measured("translation")[0].rows[0].cells["psnr_input"]
    assert (cell.mean, cell.note) == (math.inf, "The images are identical in 3 of 32 frames, so the PSNR is infinite.")


def test_seeds_scored_in_different_ways_are_not_averaged(enter, measured):
    for seed in range(2):
        enter("cut", {"fid": 5}, "translation", seed=seed, details={"inception": {"extractor": seed}})
    assert means(measured("translation")[0], "fid") == [("cut", None)]


def test_a_protocol_may_bring_other_metrics(enter, measured, registry, store):
    enter.score(enter("cyclegan", {"miou": 1}, "kitti-seg"), {"miou_pooled": 2, "novel": 3}, protocol="dacl")
    (block,) = measured("kitti-seg", protocol="dacl")
    assert (list(block.columns), block.ranked_by) == (["miou_pooled", "novel"], "miou_pooled")
    assert "miou_pooled" not in tables.build(registry, store, "kitti-seg").metrics


def test_missing_rows_have_commands_and_a_trial_does_not_pass_for_the_recipe(enter, measured):
    where = {"source": "/my data/it's", "target": "kitti", "test": "other"}
    enter("gasda", {"abs_rel": 0.1}, **where)
    enter("source-only", {"abs_rel": 0.1}, settings={"steps": 2}, **where)
    options = ["--preset", "tiny", "--source", "/my data/it's", "--target", "kitti", "--test", "other"]
    assert [shlex.split(command) for command in measured()[0].commands] == [
        ["bench", "train", "cyclegan", "--task", "depth", *options],
        ["bench", "train", "source-only", *options],
    ]


def test_a_benchmarks_own_test_set_needs_no_option(enter, measured):
    enter("cyclegan", {"miou": 1}, "kitti-seg", source="vkitti", target="kitti", test="kitti-semantics")
    assert measured("kitti-seg")[0].commands == [
        "bench train source-only --task segmentation --preset tiny --source vkitti --target kitti"
    ]


def test_the_ablation_and_the_sweep_keep_to_their_rows(enter, measured):
    enter("identity", {"fid": 1}, "translation")
    enter("cyclegan", {"fid": 1}, "translation")
    for changed in ({}, {"cycle": 50.0}, {"cycle": 50.0, "hold": 0.25}):
        enter("dabgan", {"fid": 1}, "translation", settings=changed)
    enter("dabgan", {"fid": 1}, "translation", ablation="no-depth", settings={"steps": 2})
    (ablation,), (sweep,) = measured("ablation"), measured("hyperparameters")
    assert {row.method for row in ablation.rows} == {"identity", "dabgan"}
    assert [command.partition(" --preset")[0] for command in ablation.commands + sweep.commands] == [
        "bench train dabgan --ablation no-depth",
        "bench train dabgan --set hold=0.25",
        "bench train dabgan --set cycle=200.0",
    ]
    assert [(row.method, row.settings) for row in sweep.rows] == [
        ("identity", ""),
        ("dabgan", ""),
        ("dabgan", "cycle=50.0"),
    ]
    assert sweep.notes == ["Unless a row says otherwise: cycle=100.0, hold=0.5."]


def test_efficiency_sums_stages_counts_a_model_once_and_keeps_devices_apart(enter, measured):
    stages = enter.stage(10, peak_memory_mb=900), enter.stage(32, peak_memory_mb=400)
    details = {"parameters": 1000, "images_per_second": 7.5, "device": "cpu"}
    enter("gasda", {"abs_rel": 0.1}, stages=stages, details=details)
    enter("gasda", None, "kitti-stereo", stages=stages)
    enter("source-only", {"abs_rel": 0.1}, stages=(enter.stage(1, device="card", world_size=2),), details=details)
    enter("cyclegan", {"abs_rel": 0.1}, stages=(stages[0], "deleted"), details=details)
    cpu, card = measured("efficiency")
    assert [(row.seeds, [cell.mean for cell in row.cells.values()]) for row in cpu.rows] == [
        (1, [1000, None, 7.5, None]),
        (1, [1000, 42, 7.5, 900]),
    ]
    assert [cpu.rows[0].protocol, card.rows[0].protocol] == [
        "depth, on cpu",
        "depth, trained on 2 x card, scored on cpu",
    ]
