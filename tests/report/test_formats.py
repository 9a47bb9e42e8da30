"""`bench table`, in each format."""

import csv
import io
import os
import random
import re
import subprocess
import sys
import types
from dataclasses import replace
from itertools import product
from pathlib import Path

import click
import pandas as pd
import pytest

from bench.metrics.translation import NO_PAIRS
from bench.report import latex, markdown, spreadsheet, tables, text

GOLDEN = Path(__file__).parent / "golden"
AWKWARD = r"=a_b 5% & <c> #1 {x} $y$ \z | ~^"


@pytest.fixture
def small(enter, registry, store):
    absent = {"fid": "The hub did not give it (LocalEntryNotFoundError). Set BENCH_WEIGHTS."}
    identity = {"psnr_input": None, "psnr_pair": 12.0, "fid": None}
    enter("identity", identity, "translation", notes=absent | {"psnr_input": "identical"}, supervision="none")
    for seed, value in enumerate((19.0, 20.0, 21.0)):
        metrics = {"psnr_input": 15.0, "psnr_pair": value, "fid": None}
        enter("dabgan", metrics, "translation", seed=seed, notes=absent, settings={"steps": 2})
    metrics = {"psnr_input": 40.0, "psnr_pair": 30.0, "fid": None}
    enter("odd", metrics, "translation", label="=a_b 5% & <c>", notes=absent, details={"flags": ["copies"]})
    enter("cyclegan", {"psnr_input": 17.5, "psnr_pair": 18.25, "fid": None}, "translation", notes=absent)
    sheet = tables.build(registry, store, "translation")
    return replace(sheet, blocks=sheet.blocks[:1])


@pytest.fixture
def full(enter, registry):
    """Every benchmark with wide numbers, long and awkward names, and more rows than a page holds."""
    generator = random.Random(0)
    for benchmark in ("kitti-depth", "kitti-stereo", "kitti-seg", "translation"):
        table = registry.tables[benchmark]
        for index in range(12):
            for seed in range(2):
                enter(
                    f"method-{index}" if index else "dabgan",
                    {key: generator.uniform(0, 200) for key in table.columns} | {table.rank_by[0]: None},
                    benchmark,
                    label=[AWKWARD, "[x] *Zürich 数 δ", "W" * 50][index % 3],
                    supervision="source labels, stereo, depth from depth-anything/Depth-Anything-V2-Small-hf",
                    settings={"backbone": "vit_small_patch14_dinov2.lvd142m", "size": [64, 64]} if index == 1 else {},
                    source="my_data & more",
                    seed=seed,
                    notes={table.rank_by[0]: AWKWARD},
                )


@pytest.mark.parametrize(
    ("suffix", "render"),
    [
        ("txt", lambda sheet: click.unstyle(text.render(sheet, width=100))),
        ("csv", spreadsheet.render),
        ("tex", latex.render),
        ("md", markdown.render),
    ],
)
def test_golden(small, suffix, render):
    assert render(small) == (GOLDEN / f"translation.{suffix}").read_text(encoding="utf-8")


def test_ranked_text_puts_the_best_contender_first(small, capsys):
    tables.show(small, ranked=True)
    output = capsys.readouterr().out
    assert "ranked by PSNR pair" in output
    assert re.findall(r"^([\d-])  (\S+) ", output, re.MULTILINE)[1:] == [
        ("1", "DAB-GAN"),
        ("2", "CycleGAN"),
        ("-", "Identity"),
        ("-", "=a_b"),
    ]


def test_the_data_frame_is_the_csv(small):
    read = pd.read_csv(io.StringIO(spreadsheet.render(small)), dtype={"ablation": str})
    read = read.fillna(dict.fromkeys(["ablation", "settings", "flags", "best", "notes"], ""))
    read = read.astype({"rank": "Int64"}).assign(label=read.label.str.removeprefix("'"))
    pd.testing.assert_frame_equal(tables.data_frame(small), read, check_dtype=False)


def test_a_formula_stays_text_in_a_csv(enter, bench):
    enter("gasda", {"abs_rel": -0.5}, source="=cmd", supervision="@x")
    row = next(csv.DictReader(io.StringIO(bench("table", "kitti-depth", "--format", "csv").stdout)))
    assert (row["data"], row["supervision"], row["abs_rel"]) == ("'=cmd -> demo", "'@x", "-0.5")


@pytest.mark.parametrize("width", [80, 100, 120])
def test_text_fits_and_cuts_no_number(full, registry, store, width):
    for name in ("kitti-depth", "kitti-seg", "translation"):
        sheet = tables.build(registry, store, name)
        output = click.unstyle(text.render(sheet, ranked=True, width=width))
        assert max(len(line) for line in output.splitlines() if "bench train" not in line) <= width
        for block in sheet.blocks:
            for row in block.rows:
                for key, cell in row.cells.items():
                    assert cell.mean is None or f"{cell.mean:.{block.columns[key].digits}f}" in output


@pytest.mark.parametrize("columns", ["onecolumn", "twocolumn"])
@pytest.mark.parametrize("graphicx", [False, True])
def test_every_table_compiles_and_fits_the_page(full, bench, results, pdflatex, columns, graphicx):
    bench("table", "--all")
    pdflatex([path.read_text() for path in sorted(results.glob("tables/*.tex"))], columns, graphicx)


def segmented(enter, classes, methods=4):
    generator = random.Random(0)
    for index, seed in product(range(methods), range(2)):
        metrics = {f"iou_{name}": 10 + 70 * random.Random(f"{name}{index}").random() for name in classes}
        metrics = {key: value + generator.uniform(0, 5) for key, value in (metrics | {"miou": 40}).items()}
        settings = {"backbone": ["resnet18", "vit_small_patch14_dinov2.lvd142m"][index]} if index < 2 else {}
        enter(f"method-{index}", metrics, "segmentation", seed=seed, settings=settings)


@pytest.mark.parametrize(("count", "one_column", "two_columns"), [(12, 6.5, 8), (19, 5, 6.5), (60, 6.5, 8)])
def test_classes_of_any_names_make_one_readable_table(enter, bench, pdflatex, count, one_column, two_columns):
    odd = ["traffic light", AWKWARD, "Straße 数", "an uncommonly long name for a class of things", r"\fi"]
    segmented(enter, odd + [f"class {number}" for number in range(count - len(odd))])
    source = bench("table", "segmentation", "--format", "latex").stdout
    assert source.count(r"\toprule") == source.count(r"\begin{table*}") == (1 if count < 60 else 4)
    assert "backbone=resnet18" in source and r"backbone=vit\_small\_patch14\_dinov2.lvd142m" in source
    assert min(pdflatex([source], "onecolumn", graphicx=True)) >= one_column
    assert min(pdflatex([source], "twocolumn", graphicx=True)) >= two_columns
    pdflatex([source], "twocolumn", graphicx=False)


def test_the_csv_has_the_marks_after_its_first_columns(small):
    rows = list(csv.DictReader(io.StringIO(spreadsheet.render(small, small))))
    assert list(rows[0])[-9:] == [
        "structure_std",
        "table",
        "label",
        "control",
        "flags",
        "ranked",
        "rank",
        "best",
        "notes",
    ]
    assert [[row[key] for key in ("control", "flags", "ranked", "rank", "best")] for row in rows[:4]] == [
        ["True", "", "False", "", ""],
        ["False", "", "True", "2", "psnr_input"],
        ["False", "", "True", "1", "psnr_pair"],
        ["False", "copies", "False", "", ""],
    ]


def test_a_block_with_training_drives_is_not_ranked_in_the_csv(enter, registry, store):
    for name, value in ("gasda", 0.1), ("cyclegan", 0.2):
        enter(name, {"abs_rel": value}, "kitti-stereo", seen=("a",))
    frame = tables.data_frame(tables.build(registry, store, "kitti-stereo"))
    assert not frame.ranked.any() and frame["rank"].isna().all() and set(frame.best) == {""}


@pytest.mark.parametrize("form", ["text", "csv", "latex", "markdown"])
def test_an_error_is_told_to_the_user_once_and_never_to_the_reader(small, bench, form):
    said = bench("table", "--all", "--format", form)
    assert "Not measured." in said.stdout and "Error" not in said.stdout and "BENCH_WEIGHTS" not in said.stdout
    assert said.stderr.count("Not measured: FID. The hub did not give it (LocalEntryNotFoundError). Set BENCH_WEI") == 1


def test_a_fact_about_the_data_stays_in_the_footnote(enter, bench):
    enter("cyclegan", {"psnr_pair": None, "fid": 1}, "translation", notes={"psnr_pair": NO_PAIRS})
    said = bench("table", "translation")
    assert "since no test image has an aligned twin" in said.stdout and said.stderr == ""


def test_names_that_are_not_utf_8_or_hold_line_ends_pass_through_every_format(small, pdflatex):
    name = os.fsdecode(b"caf\xe9\r,\n\x7f.png")
    (block,) = small.blocks
    block.heading = block.rows[1].data = block.rows[1].settings = name
    block.commands = [f"bench train x --source {name}"]
    for render in (text.render, markdown.render, spreadsheet.render, latex.render):
        assert b"xe9" in render(small).encode()
    rows = list(csv.DictReader(io.StringIO(spreadsheet.render(small), newline="")))
    assert (len(rows), rows[1]["data"]) == (4, "caf\\xe9\r,\n\x7f.png")
    pdflatex([latex.render(small)], "onecolumn", graphicx=False)


def test_a_table_lists_the_stages_once(enter, bench, monkeypatch):
    for seed in range(5):
        enter("gasda", {"abs_rel": 0.1}, seed=seed, stages=(enter.stage(1),))
    listed, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(Path(path).name) or listdir(path))
    bench("table", "kitti-depth")
    assert listed.count("stages") == 1


def test_demo_scores_are_never_labelled_kitti(enter, registry, store):
    for name in ("kitti-depth", "kitti-stereo", "kitti-seg"):
        enter("source-only", {"abs_rel": 0.1}, name)
        sheet = tables.build(registry, store, name)
        sheet = replace(sheet, blocks=sheet.blocks[:1])
        for render in (text.render, markdown.render, spreadsheet.render, latex.render):
            assert "kitti" not in re.sub(r"\\label\{.*", "", render(sheet)).lower()


def test_an_empty_store_shows_the_reported_block_and_the_commands(registry, bench, results, monkeypatch):
    output = bench("table", "kitti-depth").stdout
    assert "  bench train cyclegan --task depth\n  bench train source-only\n  bench train gasda\n" in output
    assert "0.149" in output and "\x1b" not in output
    assert not results.exists()
    monkeypatch.delenv("BENCH_RESULTS")
    assert f"bench --results {results} train gasda" in bench("table", "kitti-depth").stdout


def test_all_writes_each_table_at_its_caps_and_prints_one_csv(registry, store, bench):
    rows = list(csv.DictReader(io.StringIO(bench("table", "--all", "--format", "csv").stdout)))
    assert sum(row["table"] == "kitti-depth-50m" for row in rows) == 6
    stems = ["kitti-depth-80m", "kitti-depth-50m", "kitti-stereo-80m", "kitti-seg", "translation", "ablation"]
    stems += ["depth-80m", "depth-50m", "segmentation"]
    names = [f"{stem}.{suffix}" for stem in [*stems, "hyperparameters", "efficiency"] for suffix in ("csv", "tex")]
    assert {path.name for path in (store.root / "tables").iterdir()} == set(names)
    assert [path.name for path in tables.write(registry, store, "kitti-depth")] == names[:4]


def test_another_protocol_does_not_overwrite_the_defaults_files(registry, bench, results):
    bench("table", "--all", "--protocol", "dacl", "--cap", "30")
    names = {path.stem for path in (results / "tables").iterdir() if "kitti" in path.name}
    assert names == {"kitti-depth-30m-dacl", "kitti-stereo-30m-dacl", "kitti-seg-dacl"}


def test_only_an_unusual_cap_without_scores_is_scored_on_demand(enter, bench, monkeypatch):
    entry, calls = enter("gasda", {"abs_rel": 0.1}), []

    def score_on_demand(store, *request):
        calls.append(request)
        enter.score(entry, {"abs_rel": 0.777}, cap=30)

    monkeypatch.setitem(
        sys.modules, "bench.pipeline.evaluation", types.SimpleNamespace(score_on_demand=score_on_demand)
    )
    assert ["0.777" in bench("table", "kitti-depth", "--cap", cap).stdout for cap in (50, 30, 30)] == [0, 1, 1]
    assert calls == [("kitti-depth", "default", 30)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "or --all"),
        ("kitti-seg --all", "or --all"),
        ("kiti-depth", "Did you mean 'kitti-depth'"),
        ("kitti-seg --cap 50", "no depth cap"),
        ("kitti-depth --cap 0", "not a distance"),
        ("--all --cap nan", "not a distance"),
        ("kitti-depth --protocol dalc", "Did you mean 'dacl'"),
        ("--all --protocol dalc", "Did you mean 'dacl'"),
        ("efficiency --protocol dacl", "no protocols"),
    ],
)
def test_mistakes(bench, results, arguments, message):
    assert message in bench("table", *arguments.split(), fails=True).stderr
    assert not results.exists()


def test_a_table_imports_nothing_heavy(small, results):
    command = [sys.executable, "-X", "importtime", "-m", "bench", "--results", results, "table", "--all"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "bench.report.tables" in imports
    assert not re.findall(r"\| +(torch|pandas|numpy)$", imports, re.MULTILINE)


def test_the_table_after_training_is_short(registry, store, enter, capsys):
    missing = dict.fromkeys(["fid", "kid"], "No copy of it (https://example.org/it.pth). Get one.")
    enter("cyclegan", {"psnr_pair": 20.0, "fid": None, "kid": None}, "translation", notes=missing)
    tables.show(tables.build(registry, store, "translation"))
    printed = capsys.readouterr().out
    assert "No FID or KID: Not measured. `bench table` says why." in printed and "20.00" in printed
    assert "n/a" not in printed and "bench train" not in printed
