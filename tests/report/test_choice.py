"""Choosing a table's rows, columns and labels, on the command line, in Python and in a declaration."""

import csv
import io

import pytest

import bench as api
from bench.report import tables
from bench.schema.tables import Table


@pytest.fixture(autouse=True)
def filled(enter):
    for name, value, settings in ("source-only", 0.3, {}), ("cyclegan", 0.2, {"steps": 2}), ("gasda", 0.1, {}):
        enter(name, {"abs_rel": value, "rmse": 10 * value, "novel": 1}, settings=settings)
    enter("cyclegan", {"abs_rel": 0.25, "rmse": 1.5}, settings={"steps": 2, "size": [64, 64]})


def printed(bench, *options, name="kitti-depth"):
    return list(csv.DictReader(io.StringIO(bench("table", name, "--format", "csv", *options).stdout)))


def test_rows_come_in_the_given_order_and_are_ranked_among_themselves(bench):
    rows = printed(bench, "--rows", "CycleGAN,source-only,desc")
    assert [(row["label"], row["rank"], row["best"]) for row in rows] == [
        ("CycleGAN (steps=2)", "1", "abs_rel"),
        ("CycleGAN (size=[64,64], steps=2)", "2", "rmse"),
        ("Source only", "3", ""),
        ("DESC", "", ""),
    ]


def test_a_row_can_be_named_with_its_settings(bench):
    name = "cyclegan (size=[64,64], steps=2)"
    rows = printed(bench, "--rows", f"{name},gasda()", "--rename", "cyclegan=Any", "--rename", f"{name}=Small, k=2")
    assert [row["label"] for row in rows] == ["Small, k=2", "GASDA"]


def test_an_ablation_is_a_row_of_its_own(bench, enter):
    for ablation in "", "no-depth":
        enter("dabgan", {"fid": 1}, "translation", ablation=ablation)
    assert [row["ablation"] for row in printed(bench, "--rows", "dabgan:no-depth", name="ablation")] == ["no-depth"]
    assert [row["ablation"] for row in printed(bench, "--rows", "dabgan", name="ablation")] == [""]


def test_only_the_chosen_rows_are_missed(bench, enter):
    enter("gasda", {"abs_rel": 0.1}, preset="small")
    output = bench("table", "kitti-depth", "--rows", "gasda,source-only").stdout
    assert output.count("bench train") == 1 and "bench train source-only --preset small" in output


def test_columns_come_in_the_given_order_in_every_block(bench):
    rows = printed(bench, "--columns", "RMSE,abs_rel")
    assert list(rows[0])[9:14] == ["rmse", "abs_rel", "rmse_std", "abs_rel_std", "label"]
    output = bench("table", "kitti-depth", "--columns", "rmse,Abs Rel", "--format", "markdown").stdout
    assert output.count("| RMSE | Abs Rel |\n") == 2 and "novel" not in output


def test_a_label_hides_only_the_settings_that_tell_nothing_apart(bench):
    rows = printed(bench, "--rename", "cyclegan=Ours", "--rename", "gasda==1+1 & <b>")
    assert [(row["label"], row["settings"]) for row in rows[:2]] == [
        ("Ours", "steps=2"),
        ("Ours (size=[64,64])", "size=[64,64], steps=2"),
    ]
    labels = [row["label"] for row in rows if row["method"] == "gasda"]
    assert labels == ["'=1+1 & <b>", "GASDA (as quoted)", "GASDA (corrected)"]
    source = bench("table", "kitti-depth", "--rename", r"gasda=\bf 5%", "--format", "latex").stdout
    assert r"\textbackslash{}bf 5\% &" in source


def test_python_takes_the_same_choices(results):
    frame = api.table("kitti-depth", rows=["source-only"], columns="rmse", rename={"source-only": "A"}, results=results)
    assert frame[["label", "rmse"]].values.tolist() == [["A", 3.0]] and "abs_rel" not in frame


def test_a_declared_table_keeps_to_its_rows_columns_and_dataset(bench, enter, registry, store):
    enter("gasda", {"abs_rel": 0.7, "rmse": 7}, test="other")
    declared = {"rows": ["gasda", "gsda"], "rename": {"gasda": "Ours"}, "test": "other"}
    mine = Table(title="Mine", benchmark="kitti-depth", columns={"rmse": {"label": "E"}}, **declared)
    registry.tables = registry.tables | {"mine": mine}
    (block,) = tables.build(registry, store, "mine").blocks
    assert (list(block.columns), [(row.label, row.cells["rmse"].mean) for row in block.rows]) == (
        ["rmse"],
        [("Ours", 7)],
    )
    assert "names the row 'gsda'" in bench("table", "mine").stderr
    assert [row["abs_rel"] for row in printed(bench, "--columns", "abs_rel", name="mine")] == ["0.7"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("kitti-depth --rows gsda", "Did you mean 'gasda'"),
        ("kitti-depth --rows cut", "Unknown row 'cut'"),
        ("kitti-depth --rows cyclegan(steps=3)", "cyclegan(steps=2)"),
        ("kitti-depth --rows ,", "names nothing"),
        ("kitti-depth --columns absrl", "Did you mean 'abs_rel'"),
        ("kitti-depth --rename gasda", "METHOD=LABEL"),
        ("kitti-depth --rename gasda=", "no label"),
        ("kitti-depth --rename gsda=A", "Did you mean 'gasda'"),
        ("kitti-depth --rename gasda=A --rename gasda=B", "both 'A' and 'B'"),
        ("kitti-depth --rename desc=A", "keeps its source's name"),
        ("--all --rows gasda", "for one table"),
    ],
)
def test_mistakes(bench, arguments, message):
    assert message in bench("table", *arguments.split(), fails=True).stderr
