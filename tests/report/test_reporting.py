"""Sample pictures, figures, and when they are made again."""

import csv
import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib import colormaps
from PIL import Image

from bench.cli import main
from bench.data.colours import paint
from bench.data.resize import resize_photo
from bench.pipeline import evaluation, gallery
from bench.pipeline.publishing import refresh
from bench.pipeline.session import Session
from bench.report import pictures, ranking, tables

RUNS = (
    ["identity"],
    ["dabgan", "--set", "steps=2"],
    ["dabgan", "--ablation", "no-depth", "--set", "steps=2"],
    ["source-only", "--set", "steps=2"],
    ["source-only", "--task", "segmentation", "--set", "steps=2"],
)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("reported")
    for arguments in (*(["train", *run] for run in RUNS), ["report"]):
        result = CliRunner().invoke(main, ["--results", str(root), *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return root


@pytest.fixture
def copied(finished, results):
    return shutil.copytree(finished, results)


def stored(root, method, benchmark):
    session = Session(root)
    entries = session.store.entries()
    entry = next(one for one in entries if (one.method, one.benchmark, one.ablation) == (method, benchmark, ""))
    paths = (pictures.location(session.store, score) for score in session.store.scores(entry))
    [path] = [path for path in paths if path.exists()]
    return pictures.read(path), path, evaluation.reopen(session, entry)[1]


def decoded(content):
    return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))


def heavy_imports(root):
    code = (
        "import sys, pathlib; from bench.pipeline.publishing import refresh;"
        "from bench.pipeline.session import Session;"
        "refresh(Session(pathlib.Path(sys.argv[1]))); print(*{'torch', 'matplotlib'} & set(sys.modules))"
    )
    return subprocess.run([sys.executable, "-c", code, root], capture_output=True, text=True, check=True).stdout.split()


def test_every_figure_is_written_in_both_formats(finished):
    stems = {"translation-{}", "translation-{}-guided", "ablation-{}", "kitti-seg-{}"}
    stems |= {"kitti-depth-80m-{}", "kitti-stereo-80m-{}"}
    names = {f"{stem.format('demo-to-demo-tiny')}.{kind}" for stem in stems for kind in ("png", "pdf")}
    assert {path.name for path in (finished / "figures").iterdir()} == names
    assert all(b"/Type3" not in path.read_bytes() for path in finished.glob("figures/*.pdf"))


def test_methods_share_their_fixed_frames_and_pictures_belong_to_their_frame(finished):
    plain, _, test = stored(finished, "identity", "translation")
    guided, _, _ = stored(finished, "dabgan", "translation")
    assert plain.fixed("input") == guided.fixed("input")
    assert all(guided.fixed("guide") + guided.fixed("style")) and not any(plain.fixed("guide"))
    frames = {frame.name: frame for frame in test.frames}
    for shown in plain.index.fixed + plain.index.worst:
        for role, field in ("output", "image"), ("truth", "pair"):
            expected = resize_photo(frames[shown.name].fields[field].read(), shown.size)
            assert np.array_equal(decoded(plain.picture(shown, role)), expected)


@pytest.mark.parametrize(
    ("method", "benchmark", "metric", "sign"),
    [
        ("source-only", "kitti-depth", "abs_rel", -1),
        ("source-only", "kitti-seg", "miou", 1),
        ("dabgan", "translation", "psnr_pair", 1),
    ],
)
def test_the_worst_frames_are_the_worst_scored(finished, method, benchmark, metric, sign):
    found, path, _ = stored(finished, method, benchmark)
    rows = csv.DictReader(path.with_name("per_image.csv").read_text().splitlines())
    worst = sorted(rows, key=lambda row: sign * float(row[metric]))[:3]
    assert [frame.name for frame in found.index.worst] == [row["frame"] for row in worst]


def test_a_lone_lidar_point_survives_shrinking_with_its_own_error():
    true = np.zeros((400, 1200), np.float32)
    true[201, 601], true[200, 600], true[40, 40] = 10, 60, 90  # the first hides the second; the third is past the cap
    made = gallery.depth(true, np.full((8, 24), 12.5, np.float32), (100, 300), 80)
    assert np.array_equal(made["truth"][50, 150], paint(np.array([[10.0]]), "depth")[0, 0])
    assert tuple(made["error"][50, 150]) == colormaps["viridis"](0.25 / 0.5, bytes=True)[:3]
    assert (made["truth"].any(2).sum(), made["error"].any(2).sum()) == (8, 4)


def test_renewed_records_change_nothing_and_import_nothing_heavy(copied, bench):
    report = copied / "report" / "index.html"
    before = report.stat().st_mtime_ns
    bench("train", "identity")
    assert heavy_imports(copied) == []
    assert report.stat().st_mtime_ns == before


def test_it_all_rebuilds_without_weights_or_torch(copied):
    before = {path: path.read_bytes() for path in (*copied.glob("figures/*"), copied / "report" / "index.html")}
    for path in (*before, *copied.glob("stages/*/weights.safetensors")):
        path.unlink()
    assert heavy_imports(copied) == ["matplotlib"]
    assert [path.name for path, content in before.items() if path.read_bytes() != content] == []


def test_scores_alone_give_the_rest_and_a_removed_figure_is_only_ours(copied, bench):
    for path in (*copied.glob("stages/*/weights.safetensors"), *copied.glob("scores/*/*/pictures.zip")):
        path.unlink()
    (copied / "figures" / "mine.png").touch()
    assert "not the weights" in bench("report").stderr
    assert {path.stem for path in copied.glob("figures/*")} == {"mine", "ablation-demo-to-demo-tiny"}
    page = (copied / "report" / "index.html").read_text(encoding="utf-8")
    assert "No sample pictures for Identity (control); DAB-GAN (steps=2" in page


def test_a_new_score_is_shown_and_settings_never_share_a_figure(enter, results):
    def ablated(source):
        enter("dabgan", {"fid": 31.5}, "translation", source=source, ablation="no-depth")
        return refresh(Session(results)).read_text(encoding="utf-8")

    assert "31.5" in ablated("day 1")
    assert "day_1/" in ablated("day_1/") and "day-1" in ablated("day-1")
    assert len(list(results.glob("figures/ablation-*.png"))) == 3


def test_a_figure_of_many_rows_keeps_the_controls_and_the_best(enter, registry, store, results):
    enter("identity", {"fid": 900}, "translation")
    for number in range(100):
        enter("dabgan", {"fid": 100 - number}, "translation", ablation="no-depth", settings={"cycle": number})
    (block, *_) = tables.build(registry, store, "ablation").blocks
    assert [row.cells["fid"].mean for row in ranking.leading(block, block.rows)] == [900, *range(17, 0, -1)]
    page = refresh(Session(results)).read_text(encoding="utf-8")
    (figure,) = results.glob("figures/*.png")
    assert Image.open(figure).height < 1500 and page.count('<tr data-row="100"') == 3


def test_damaged_pictures_are_named_and_the_report_is_still_written(enter, store, bench):
    [score] = store.scores(enter("gasda", {"abs_rel": 0.125}))
    pictures.location(store, score).write_text("cut short")
    assert "pictures.zip is damaged" in bench("report").stderr
    assert "0.125" in (store.root / "report" / "index.html").read_text(encoding="utf-8")


def test_an_empty_store_is_refused(bench, results):
    assert "bench compare" in bench("report", fails=True).stderr
    assert not results.exists()
