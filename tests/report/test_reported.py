"""The figures that others published."""

from statistics import fmean

import pytest

from bench.errors import BenchError
from bench.report import tables

DEPTH = ["abs_rel", "sq_rel", "rmse", "rmse_log", "d1", "d2", "d3"]


@pytest.mark.parametrize(
    ("name", "cap", "count", "last"),
    [
        ("kitti-depth", 80, 7, [0.118, 0.996, 5.116, 0.214, 0.852, 0.944, 0.974]),
        ("kitti-depth", 50, 6, [0.112, 0.724, 3.863, 0.202, 0.864, 0.950, 0.976]),
        ("kitti-stereo", 80, 5, [0.090, 0.976, 4.823, 0.163, 0.913, 0.968, 0.985]),
    ],
)
def test_the_depth_figures_at_the_cap_asked_for(registry, store, name, cap, count, last):
    sheet = tables.build(registry, store, name, cap)
    frame = tables.data_frame(sheet)
    assert (list(frame.origin), list(frame[DEPTH].iloc[-1])) == (["reported"] * count, last)
    assert not any(cell.best for row in sheet.blocks[0].rows for cell in row.cells.values())


def test_nothing_is_reported_at_another_cap(registry, store):
    assert tables.build(registry, store, "kitti-depth", 30).blocks == []


def test_gasda_has_its_quoted_and_its_corrected_figure(registry, store):
    rows = [row for row in tables.build(registry, store, "kitti-depth").blocks[0].rows if row.method == "gasda"]
    assert [(round(row.cells["abs_rel"].mean, 3), len(row.notes)) for row in rows] == [(0.149, 1), (0.120, 1)]


@pytest.mark.parametrize("cap", [80, 50])
def test_adadepth_and_desc_are_footnoted_as_median_scaled(registry, store, cap):
    rows = tables.build(registry, store, "kitti-depth", cap).blocks[0].rows
    assert [row.label for row in rows if "median-scaled" in " ".join(row.notes)] == ["AdaDepth", "DESC"]


def test_the_footnote_gives_the_true_class_means(registry, store):
    (block,) = tables.build(registry, store, "kitti-seg").blocks
    assert [row.cells["miou"].mean for row in block.rows] == [26.0, 28.2, 26.1, 30.9]
    for row in block.rows:
        mean = fmean(cell.mean for key, cell in row.cells.items() if key != "miou")
        assert f"{mean:.1f} ({row.label})" in block.notes[0]


def test_a_plugin_adds_figures_to_a_built_in_table(registry, store, tmp_path):
    registry.origins["methods", "mine"] = tmp_path / "registry.yaml"
    (tmp_path / "reported.yaml").write_text(
        "kitti-depth: [{source: My paper, data: D, protocol: P, metrics: [rmse], rows: [{method: M, values: [4]}]}]"
    )
    (block,) = tables.build(registry, store, "kitti-depth").blocks
    assert (block.rows[-1].cells["rmse"].mean, block.rows[-1].notes) == (4, ("My paper; D; P.",))
    assert "DACL paper" in block.rows[0].notes[0]


def test_a_row_with_too_few_values_is_refused(registry, store, tmp_path):
    registry.origins["methods", "mine"] = tmp_path / "registry.yaml"
    (tmp_path / "reported.yaml").write_text(
        "translation: [{source: S, data: D, protocol: P, metrics: [fid, kid], rows: [{method: M, values: [4]}]}]"
    )
    with pytest.raises(BenchError, match=r"reported\.yaml.*M has 1 values for 2 metrics"):
        tables.build(registry, store, "translation")
