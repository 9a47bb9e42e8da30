"""The manual's commands and links. Every command must parse, and those that need no GPU, cluster or hub are run."""

import re
import shlex
import shutil
from pathlib import Path

import click
import numpy as np
import pytest

import bench as bench_package
from bench import registry
from bench.cli import main
from bench.data import demo
from bench.data.layouts import open_dataset

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "results/README.md", *sorted(ROOT.glob("docs/*.md"))]
SCENES = ((48, 160), 16, 8)
FOLDERS = {
    "/data/vkitti": "vkitti",
    "/data/kitti_raw": "kitti",
    "/data/kitti_2015": "kitti-stereo",
    "/data/kitti_semantics": "kitti-semantics",
    "/data/my_dashcam": "clear",
    "/data/foggy_cityscapes": "foggy",
}
REGISTERED = "data add vkitti /data/vkitti; data add kitti /data/kitti_raw"
# What each page takes for granted. Plugins and imports have tests of their own.
BEFORE = {
    "README.md": "",
    "cli.md": "",
    "datasets.md": "",
    "footage.md": f"{REGISTERED}; train dabgan; train cyclegan; train source-only; train gasda",
    "protocols.md": f"{REGISTERED}; data add kitti-semantics /data/kitti_semantics",
    "report.md": "train source-only",
    "reproducing.md": "",
    "results.md": "",
    "statistics.md": "",
    "stress.md": f"{REGISTERED}; train cyclegan; train gasda",
    "tables.md": "train source-only --task segmentation",
    "training.md": "",
}
NEEDS_MORE = re.compile(r"drive\.mp4 --translator|image_2|mine\.py|score translation")  # a detector, or real pictures


def commands(page):
    lines = re.findall(r"^(?:    |\$ )?(?:\w+=\S+ )?(bench .*)", page.read_text(), re.MULTILINE)
    return [re.split(r" > ", command)[0] for line in lines for command in line.split(" && ")]


def words(command):
    return [
        str(demo.ensure(FOLDERS[word], *SCENES)) if word in FOLDERS else word
        for word in shlex.split(command.replace("LiheYoung/depth-anything-large-hf", "dataset"), comments=True)[1:]
    ]


@pytest.fixture
def one_step(monkeypatch):
    presets = registry.load().presets
    budgets = {
        name: settings | {"steps": 1, "inversion_steps": 1} for name, settings in presets["tiny"].budgets.items()
    }
    for name, preset in list(presets.items()):
        monkeypatch.setitem(presets, name, preset.model_copy(update={"budgets": budgets}))


@pytest.fixture
def users_files(tmp_path, monkeypatch, clip, picture):
    monkeypatch.chdir(tmp_path)
    clip(tmp_path / "drive.mp4")
    picture(tmp_path / "photos/a.png")
    for number, name in enumerate(["sunny.mp4", "foggy-clips/a.mp4", "foggy-clips/b.mp4"]):
        clip(tmp_path / name, frames=12, size=(48, 64 + 16 * number))
    road = np.broadcast_to(np.linspace(60, 5, 48, dtype=np.float32)[:, None], (8, 48, 160))
    np.save("depth.npy", road)
    shutil.copy("depth.npy", "theirs.npy")
    for frame in open_dataset(demo.ensure("kitti-semantics", *SCENES), "labels", "kitti-semantics").frames("test"):
        Path("saved", frame.name).parent.mkdir(parents=True, exist_ok=True)
        np.save(Path("saved", frame.name).with_suffix(".npy"), np.zeros((48, 160), np.uint8))
    Path("results").mkdir()
    Path("results/reference").symlink_to(ROOT / "results/reference")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_lead_somewhere(page):
    for line in commands(page):
        command, rest = main, shlex.split(line, comments=True)[1:]
        while isinstance(command, click.Group):
            _, (name, *rest), _ = command.make_parser(click.Context(command)).parse_args(rest)
            command = command.commands[name]
        rest = ["stress-input"] if command.name == "stress" else rest  # --translator takes several words
        assert not command.make_parser(click.Context(command)).parse_args(rest)[1], line

    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", BEFORE)
def test_a_page_s_commands_run(bench, one_step, users_files, name):
    (page,) = (page for page in PAGES if page.name == name and page.parent.name != "results")
    shown = [command for command in commands(page) if not NEEDS_MORE.search(command)]
    assert shown
    for command in [f"bench {step}" for step in BEFORE[name].split("; ") if step] + shown:
        arguments = words(command)
        if "--preset paper" in command:  # days of training
            arguments += ["--dry-run", *(["--set", "pretrained=false"] if "depth --all" in command else [])]
        if command.endswith("--test kitti"):
            arguments[arguments.index("kitti")] = "clear"  # the demo's KITTI has no dense depth
        assert bench(*arguments).output, command


def test_the_python_page_runs(one_step, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    found = {}
    exec(code.replace("50", "2"), found)
    assert found["depth_m"].shape == (375, 1242)
    assert {"grl", "source-only"} <= set(found["measured"].method)


@pytest.mark.parametrize(
    ("table", "metric", "form"),
    [("kitti-depth", "abs_rel", ".3f"), ("kitti-seg", "miou", ".1f"), ("translation", "fd_dinov2", ",.0f")],
)
def test_the_results_page_shows_the_reference_scores(table, metric, form):
    rows = bench_package.table(table, results=ROOT / "results/reference").query("origin == 'measured'")
    shown = set(re.findall(r"\d[\d,.]*", (ROOT / "docs/results.md").read_text()))
    assert len(rows) >= 6
    assert {format(value, form) for value in rows[metric]} <= shown
