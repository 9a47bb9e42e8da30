"""The report in a real browser. The store holds scores and pictures only."""

import csv
import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

from bench.report import pictures
from bench.report.pictures import Gallery, Index, Shown

HOSTILE = '</textarea><img src="missing.png" onerror="document.title=1"> $\\frac{$ {{ 7 * 7 }} & 雾' + "x" * 80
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
        return block.locator(".scores td:last-child").all_inner_texts()

    block.get_by_role("button", name="PSNR pair").click()
    assert values()[:3] == ["100.00", "21.00", "9.50"]
    block.get_by_role("button", name="PSNR pair").click()
    assert values()[:3] == ["9.50", "21.00", "100.00"]
    block.get_by_role("button", name="Method").click()
    names = [text.split()[0] for text in block.locator(".scores tbody th").all_inner_texts()]
    assert names == ["CUT", "CycleGAN", "DAB-GAN", "Identity"]

    def copied(form):
        button = block.get_by_role("button", name=f"Copy {form}").element_handle()
        button.click()
        button.wait_for_selector("text=Copied")
        return page.evaluate("navigator.clipboard.readText()")

    rows = {row["method"]: row for row in csv.DictReader(io.StringIO(copied("CSV")))}
    assert (rows["dabgan"]["psnr_pair"], rows["cut"]["settings"]) == ("21.0", f"note={HOSTILE}")
    assert r"\textbf{100.00}" in copied("LaTeX")

    # Three drives at 20, 21 and 22 dB: Student's interval is 21 ± 4.303 / sqrt(3).
    hint = block.locator(".forest svg title").nth(1).text_content().replace(",", "").split()
    assert [float(hint[at]) for at in (0, 2, 4)] == pytest.approx([21, 18.52, 23.48], abs=0.1)
    assert block.locator(".cost .point").count() == 3

    block.get_by_label("Method").select_option("DAB-GAN")
    assert "PSNR pair 21.00" in block.locator(".closely .panel:visible .worst").inner_text()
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
