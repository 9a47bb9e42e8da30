"""What the translation table says about distances and colour casts, from stored scores alone."""

import csv
import io

import numpy as np
import pytest

from bench.metrics import kernels
from bench.report import differences, latex, markdown, spreadsheet, statistics, tables, text
from bench.report.page import cards


def translator(enter, name, offset, noise=0.0, **details):
    outputs, targets, own = np.random.default_rng(0).normal(size=(3, 40, 4))
    units = kernels.Units.independent(40, 40)
    value, jackknife = kernels.distance(kernels.energy, outputs + offset + noise * own, targets, units)
    details[kernels.stored_as("appearance")] = jackknife.model_dump()
    enter(name, {"appearance": value, "fid": 100 - offset}, "translation", details=details)


@pytest.mark.parametrize(("runner_up", "verdict"), [((2, 0.5), "better"), ((1.1, 0.5), "within noise")])
def test_a_lead_in_appearance_gets_a_verdict(enter, registry, store, runner_up, verdict):
    translator(enter, "dabgan", 1)
    translator(enter, "cyclegan", *runner_up)
    block = tables.build(registry, store, "translation").blocks[0]
    lead = cards.lead(store, block)
    assert (lead.metric, lead.difference.verdict) == ("appearance", verdict)

    sides = [differences.Side(row.samples, statistics.measurements(store, row.samples)) for row in block.rows]
    said = " ".join(differences.render(differences.compare("b", "t", registry.tables["translation"], *sides)).split())
    assert "jackknife over those and over the target images: 40 single frames" in said
    assert "fid: no interval" in said


def test_a_colour_cast_is_not_ranked_and_every_format_says_so(enter, registry, store, bench, results):
    translator(enter, "cyclegan", 0.5, flags=["tints"])
    translator(enter, "dabgan", 1)
    sheet = tables.build(registry, store, "translation")
    rows = csv.DictReader(io.StringIO(spreadsheet.render(sheet)))
    assert [(row["flags"], row["rank"]) for row in rows if row["origin"] == "measured"] == [("tints", ""), ("", "1")]
    bench("report")
    page = (results / "report/index.html").read_text(encoding="utf-8")
    for shown in (text.render(sheet), markdown.render(sheet), latex.render(sheet), spreadsheet.render(sheet), page):
        assert "(tints)" in shown and "has a colour cast" in " ".join(shown.split())
    assert "Beaten by a row that is not ranked" in page
