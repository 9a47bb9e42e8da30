"""The report in a real browser. The store holds scores and pictures only."""

import csv
import io
import os
import re
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from bench.report import pictures
from bench.report.pictures import Gallery, Index, Shown
from bench.store import write_record

HOSTILE = '</textarea><img src="missing.png" onerror="document.title=1"> $\\frac{$ {{ 7 * 7 }} & 雾' + "x" * 80
REFERENCE = Path(__file__).parents[2] / "results" / "reference"
RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs `pip install playwright` to drive Chromium")
    if not (chromium := os.environ.get("BENCH_TEST_CHROMIUM") or shutil.which("chromium")):
        pytest.skip("needs Chromium on the PATH, or its path in BENCH_TEST_CHROMIUM")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


def flat(colour):
    content = io.BytesIO()
    Image.new("RGB", (32, 32), colour).save(content, "WEBP", lossless=True)
    return content.getvalue()


@pytest.fixture
def report(enter, store, bench):
    psnr = {"identity": None, "cyclegan": 9.5, "dabgan": 21.0, "cut": 100.0}
    for name, value in psnr.items():
        stage = enter.stage(10 * len(name))
        store.find(stage).log.write_text('{"step": 5, "cycle": 2.0}\n{"step": 10, "cycle": 1.0}\n')
        settings = {"note": HOSTILE} if name == "cut" else {}
        entry = enter(name, {"psnr_pair": value}, "translation", stages=(stage,), settings=settings, source=HOSTILE)
        [score] = store.scores(entry)
        store.add_score(score, [{"frame": at, "group": at, "psnr_pair": value and value + at} for at in (-1, 0, 1)])
        frame = Shown(name=HOSTILE, value=value, size=(32, 32), files={"input": "in", "output": "out"})
        index = Index(metric="psnr_pair", fixed=(frame,), worst=(frame,))
        pictures.write(Gallery(index, {"in": flat(RED), "out": flat(BLUE)}), pictures.location(store, score))
    return bench("report").stdout.strip()


def copied(block, form):
    button = block.get_by_role("button", name=f"Copy {form}").element_handle()
    button.click()
    button.wait_for_selector("text=Copied")
    return block.page.evaluate("navigator.clipboard.readText()")


def colour_at(element, share):
    shot = np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"))
    return tuple(shot[shot.shape[0] * 3 // 4, int(shot.shape[1] * share)])


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_works_alone_and_offline(browser, report, tmp_path, width):
    alone = tmp_path / "sent.html"
    shutil.copy(report, alone)
    context = browser.new_context(
        viewport={"width": width, "height": 800}, offline=True, permissions=["clipboard-read", "clipboard-write"]
    )
    page = context.new_page()
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.goto(alone.as_uri())
    block = page.locator("#translation article.measured")

    assert HOSTILE in block.locator("h3").text_content()
    assert page.locator("img").count() == 0

    def values():
        return block.locator(".scores td:first-of-type").all_inner_texts()

    block.get_by_role("button", name="PSNR pair").click()
    assert values()[:3] == ["100.00", "21.00", "9.50"]
    block.get_by_role("button", name="PSNR pair").click()
    assert values()[:3] == ["9.50", "21.00", "100.00"]
    block.get_by_role("button", name="Method").click()
    names = [text.split()[0] for text in block.locator(".scores tbody th").all_inner_texts()]
    assert names == ["CUT", "CycleGAN", "DAB-GAN", "Identity"]

    rows = {row["method"]: row for row in csv.DictReader(io.StringIO(copied(block, "CSV")))}
    assert (rows["dabgan"]["psnr_pair"], rows["cut"]["settings"]) == ("21.0", f"note={HOSTILE}")
    assert r"\textbf{100.00}" in copied(block, "LaTeX")

    # Three drives at 20, 21 and 22 dB: Student's interval is 21 ± 4.303 / sqrt(3).
    hint = block.locator(".forest b").nth(1).inner_text().split()
    assert [float(hint[at]) for at in (0, 1, 3)] == pytest.approx([21, 18.52, 23.48], abs=0.1)
    assert block.locator(".cost .point").count() == 3

    block.get_by_label("Method", exact=True).select_option("DAB-GAN")
    block.get_by_label("Picture").select_option("Worst frame 1")
    assert "PSNR pair 21.00" in block.locator(".closely .panel:visible").inner_text()
    slider = block.locator(".slider:visible").first
    slider.evaluate("element => element.scrollIntoView({block: 'center'})")
    assert [colour_at(slider, share) for share in (0.3, 0.7)] == [RED, BLUE]
    box = slider.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + box["height"] / 2, steps=3)
    page.mouse.up()
    assert colour_at(slider, 0.7) == RED

    block.locator(".provenance summary").click()
    link = block.locator(".provenance a").last
    link.click()
    assert page.locator(link.get_attribute("href")).locator("polyline").is_visible()

    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert [url for url in requests if not url.startswith("data:")] == [alone.as_uri()]
    assert complaints == []
    context.close()


@pytest.fixture
def opened(browser, bench):
    """Writes the report of the test's store, and opens it. A script's error fails the test."""
    contexts, errors = [], []

    def open_at(width=1280):
        viewport, permissions = {"width": width, "height": 800}, ["clipboard-read", "clipboard-write"]
        contexts.append(browser.new_context(viewport=viewport, permissions=permissions))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(Path(bench("report").stdout.strip()).as_uri())
        return page

    yield open_at
    for context in contexts:
        context.close()
    assert errors == []


def by_drive(enter, name, values, **fields):
    """A depth run with an Abs Rel for each drive."""
    entry = enter(name, {"abs_rel": sum(values) / len(values)}, **fields)
    [score] = enter.store.scores(entry)
    enter.store.add_score(score, [{"frame": at, "group": at, "abs_rel": value} for at, value in enumerate(values)])
    return score


def illustrate(store, score, size, name="frame"):
    frame = Shown(name=name, value=1, size=size, files={"input": "in", "output": "out", "error": "out"})
    index = Index(metric=None, fixed=(frame,), worst=())
    pictures.write(Gallery(index, {"in": flat(RED), "out": flat(BLUE)}), pictures.location(store, score))


def test_a_block_without_a_ranked_row_has_no_card(enter, store, opened):
    illustrate(store, by_drive(enter, "flat", [0.2, 0.3], control=True), (96, 320))
    page = opened()
    assert page.locator(".leads a").count() == 0
    assert page.locator(".closely .slider").is_visible()


@pytest.mark.parametrize(
    ("leader", "second", "verdict"),
    [
        ([[0.1, 0.2, 0.3]], [[0.2, 0.31, 0.39]], "real for these two models. Beyond the noise of test frames."),
        ([[0.1, 0.2, 0.3]], [[0.3, 0.1, 0.3]], "within noise. Within the noise of test frames."),
        ([[0.1]], [[0.2]], "Whether the lead is real is unknown."),
        ([[0.1, 0.2], [0.3, 0.4]], [[0.15, 0.25], [0.35, 0.45]], "within noise. Within the noise of seeds."),
        ([[0.1, 0.2], [0.11, 0.21]], [[0.5, 0.6], [0.51, 0.61]], "real. Beyond the noise of test frames and seeds."),
        ([[0.1]], [[0.1]], "They are tied."),
    ],
)
def test_a_card_names_the_runner_up_and_judges_the_lead(enter, opened, leader, second, verdict):
    for name, seeds in ("cyclegan", leader), ("gasda", second):
        for seed, values in enumerate(seeds):
            by_drive(enter, name, values, seed=seed)
    card = opened().locator(".leads a").inner_text()
    assert f"Runner-up: GASDA, {np.mean(second):.3f}" in card and verdict in card and "Beaten" not in card


def test_a_card_says_that_a_control_beats_the_leader(enter, opened):
    for name, value in ("identity", 314.4), ("cyclegan", 2375.1), ("dabgan", 2400):
        enter(name, {"fd_dinov2": value}, "translation")
    assert "Beaten by a control: Identity (control), 314.4" in opened().locator(".leads a").inner_text()


def test_the_reference_store_says_what_each_block_was_trained_and_tested_on(results, opened):
    shutil.copytree(REFERENCE, results)
    page = opened()
    alone, *cards = page.locator(".leads a").all()
    depth, *_, fog = cards
    assert "the only ranked row" in alone.inner_text()
    assert all(card.locator(".runner-up").count() == card.locator(".verdict b").count() == 1 for card in cards)
    assert depth.locator(".badge.demo").all_inner_texts() == ["Trained on demo and kitti-mini"]
    assert depth.locator(".badge:not(.demo)").all_inner_texts() == ["Tested on kitti-mini"]
    assert fog.locator(".badge").all_inner_texts() == ["Trained on kitti-202 and dawn-fog", "Tested on kitti-202"]
    assert "no training logs, so there are no curves" in page.locator("#training").inner_text()
    assert "BENCH_" not in page.content()

    section = page.locator("#translation")
    assert (
        "Fréchet distance" in section.locator(".glossary").inner_text() and "↓ Lower is better" in section.inner_text()
    )
    chosen = section.get_by_label("Metric").evaluate_all("all => all.map(select => select.value)")
    assert chosen == ["Appearance distance\u00a0↓"]


@pytest.mark.parametrize(("classes", "methods"), [(3, 4), (19, 60), (40, 12)])
def test_copies_are_in_the_order_on_screen_and_compile(enter, opened, pdflatex, classes, methods):
    for number in range(methods):
        value = 10 + 37 * number % 61
        metrics = {f"iou_c{at}": value for at in range(classes)} | {"miou": value}
        enter(f"m{number}", metrics, "segmentation", label=f"M{value}x & $")
    block = opened().locator("#segmentation article")
    block.get_by_role("button", name="mIoU").click()
    expected = [str(value) for value in sorted((10 + 37 * number % 61 for number in range(methods)), reverse=True)]
    assert re.findall(r"M(\d+)x", block.locator(".scores").inner_text()) == expected
    assert [row["miou"] for row in csv.DictReader(io.StringIO(copied(block, "CSV")))] == [f"{n}.0" for n in expected]
    source = copied(block, "LaTeX")
    tabulars = "".join(re.findall(r"\\toprule.*?\\bottomrule", source, re.DOTALL))
    assert list(dict.fromkeys(re.findall(r"M(\d+)x", tabulars))) == expected
    assert list(dict.fromkeys(re.findall(r"(\d+)\.0", tabulars))) == expected
    for columns in "onecolumn", "twocolumn":
        pdflatex([source], columns, graphicx=True)


@pytest.mark.parametrize("width", [1024, 360])
def test_a_row_opens_its_settings_seeds_and_curves(enter, store, opened, width):
    for seed, backbone in enumerate(["unet", "resnet18"]):
        folder = store.find(stage := enter.stage(1))
        recipe = folder.config().recipe.model_copy(update={"steps": 10})
        params = {"backbone": backbone, "pretrained": True}
        write_record(
            folder.config().model_copy(update={"params": params, "recipe": recipe}), folder.path / "config.json"
        )
        if seed == 0:
            folder.log.write_text('{"step": 5, "task": 2.0}\n{"step": 10, "task": 1.0}\n')
        enter("gasda", {"abs_rel": 0.125 + seed}, seed=seed, stages=(stage,), settings={"lr": 0.5})
    for _ in range(30):
        enter("cyclegan", {"abs_rel": 0.9}, seed=len(store.stages()), stages=(enter.stage(1),))
    enter("later", {"psnr_pair": 1}, "translation", stages=tuple(enter.stage(1) for _ in range(30)))
    page = opened(width)
    block, dialog = page.locator("#kitti-depth-80m article.measured"), page.get_by_role("dialog")
    block.get_by_role("button", name="GASDA").press("Enter")
    assert "lr=0.5" in dialog.inner_text()
    assert dialog.locator(".seeds td").all_inner_texts() == ["0.125", "1.125"]
    unet, resnet = dialog.locator(".stage").all()
    assert unet.locator("polyline").is_visible() and "no training log" in resnet.inner_text()
    assert "flip=true" in unet.inner_text() and not re.search("epochs|momentum|poly_power", unet.inner_text())
    assert "pretrained" not in unet.inner_text() and "pretrained=true" in resnet.inner_text()
    dialog.get_by_role("button", name="Close").click()
    block.locator(".scores td").first.click()
    assert dialog.locator("h3").inner_text() == "CycleGAN"
    page.keyboard.press("Escape")

    block.locator(".provenance summary").click()
    (link := block.locator(".provenance a").last).click()
    bar, summary = (
        page.locator("nav").bounding_box(),
        page.locator(f"{link.get_attribute('href')} summary").bounding_box(),
    )
    assert 0 <= summary["y"] - (bar["y"] + bar["height"]) < 40


@pytest.mark.parametrize(
    ("width", "size", "least"), [(1280, (96, 320), 1000), (1280, (64, 64), 400), (360, (64, 64), 300)]
)
def test_one_method_is_shown_large_below_its_key(enter, store, opened, width, size, least):
    score = by_drive(enter, "gasda", [0.1, 0.2])
    rows = b'frame,group,abs_rel\r\n"caf\xe9\n.png",\xe9,0.1\r\n"b.png",\xe8,0.2\r\n'
    (store.score_folder(score.stage, score.id) / "per_image.csv").write_bytes(rows)
    illustrate(store, score, size, os.fsdecode(b"caf\xe9\n.png"))
    page = opened(width)
    assert "resampling 2 drives" in page.locator(".intervals").first.inner_text()
    closely = page.locator(".closely")
    assert r"caf\xe9 .png" in closely.inner_text() and "Depth, logarithmic" in closely.locator(".key").inner_text()
    key, picture = closely.locator(".key").bounding_box(), closely.locator(".slider").bounding_box()
    assert picture["width"] >= least and 0 < picture["y"] - key["y"] < 150
    assert closely.get_by_role("img", name="Error").bounding_box()["width"] >= 300


@pytest.mark.parametrize("width", [1024, 360])
def test_a_wide_table_shows_its_main_metric_whole_numbers_and_a_cue(enter, opened, width):
    for name in "gasda", "cyclegan":
        enter(name, {f"iou_class {at}": 12.3 for at in range(19)} | {"miou": 45.6}, "segmentation")
    page = opened(width)
    block = page.locator("#segmentation article")
    first = block.locator(".scores tbody tr").first

    def in_view(element):
        sticky, box, own = (
            one.bounding_box() for one in (first.locator("th"), block.locator(".scroll").first, element)
        )
        return sticky["x"] + sticky["width"] - 5 <= own["x"] and own["x"] + own["width"] <= box["x"] + box["width"] + 5

    assert first.locator("td").first.inner_text() == "45.6" and in_view(first.locator("td").first)
    block.get_by_text(re.compile(r"^\d+ more columns →")).wait_for()
    assert all(map(in_view, first.locator("td:not(.cut, .text)").all()))

    block.get_by_role("button", name="Supervision").focus()
    for _ in range(21):
        page.keyboard.press("Shift+Tab")
        assert in_view(page.locator(":focus"))
    assert "mIoU" in page.locator(":focus").inner_text()


def test_points_in_one_place_keep_their_numbers_apart_and_many_rows_stay_in_bounds(enter, opened):
    for number in range(60):
        enter("gasda", {"abs_rel": 0.1}, settings={"lr": number}, stages=(enter.stage(5),))
    block = opened(360).locator("#kitti-depth-80m article.measured")
    boxes = [number.bounding_box() for number in block.locator(".cost .number").all()]
    assert len(boxes) == 18 and "Shows 18 of 60 rows" in block.locator(".cost").inner_text()
    for one, other in combinations(boxes, 2):
        left, right = sorted((one, other), key=lambda box: box["x"])
        assert left["x"] + left["width"] - 5 <= right["x"] or abs(one["y"] - other["y"]) >= 14
    assert block.locator(".forest").bounding_box()["height"] <= 800
