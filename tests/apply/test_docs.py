"""The manual's commands, links and scores.

Every command must parse as written. Those of the pages in BEFORE also run as written, on stand-ins for the reader's
files and the hub's models, with each preset cut to one step. Only runs of a paper's length get `--dry-run` added.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import click
import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps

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
    "/data/cityscapes": "clear",
    "/data/gta5": "gta5",
    "/data/acdc": "acdc",
}
REGISTERED = "data add vkitti /data/vkitti; data add kitti /data/kitti_raw"
# What each page takes for granted. Plugins and imports have tests of their own.
SELF_TRAIN = "train self-train --set backbone=test_vit"
BEFORE = {
    "README.md": "",
    "cli.md": "",
    "datasets.md": "",
    "fog.md": "",
    "footage.md": f"{REGISTERED}; train dabgan; train cyclegan; train source-only; train gasda",
    "protocols.md": f"{REGISTERED}; data add kitti-semantics /data/kitti_semantics",
    "report.md": "train source-only",
    "reproducing.md": "",
    "results.md": "",
    "statistics.md": "",
    "stress.md": f"{REGISTERED}; train cyclegan; train gasda; train dabgan; train source-only; {SELF_TRAIN}",
    "tables.md": "train source-only --task segmentation",
    "training.md": "",
}
# Its page has `saved/` hold labels for another command. tests/scoring/ scores saved translations.
NOT_RUN = "bench score translation saved/"
DETECTOR = """
def detect(photo):
    return {"boxes": [[8, 8, 32, 24]], "scores": [0.9], "labels": ["car"]}
"""


def commands(page):
    lines = re.findall(r"^(?:    |\$ )?(?:\w+=\S+ )?(bench .*)", page.read_text().replace("\\\n", ""), re.MULTILINE)
    return [re.split(r" > ", command)[0] for line in lines for command in line.split(" && ")]


def laid_out(name):
    """A folder in the dataset's layout. GTA5 and ACDC are made of the scenes that stand in for Cityscapes."""
    if name in demo.NAMES:
        return demo.ensure(name, *SCENES)
    scenes = demo.ensure("clear", *SCENES)
    for number, photo in enumerate(sorted(scenes.glob("leftImg8bit/*/*/*.png"))):
        split = photo.parts[-3]
        label = scenes / str(photo.relative_to(scenes)).replace("_leftImg8bit", "_gtFine_labelIds").replace(
            "leftImg8bit", "gtFine"
        )
        shot = f"GOPR{number:04}/GOPR{number:04}_frame_000001"
        copies = {
            "gta5": {f"images/{number + 1:05}.png": (photo, 1), f"labels/{number + 1:05}.png": (label, None)},
            "acdc": {
                f"rgb_anon/night/{split}/{shot}_rgb_anon.png": (photo, 0.3),
                f"rgb_anon/night/{split}_ref/{shot}_rgb_ref_anon.png": (photo, 1),
                f"gt/night/{split}/{shot}_gt_labelIds.png": (label, None),
            },
        }
        for path, (original, light) in copies[name].items():
            image = ImageOps.mirror(Image.open(original))
            if name == "gta5" and not light:  # its labels have a palette, by which it is recognised
                image.putpalette([0] * 21 + [128, 64, 128, 244, 35, 232] + [9] * 78)
            Path(name, path).parent.mkdir(parents=True, exist_ok=True)
            (ImageEnhance.Brightness(image).enhance(light) if light else image).save(Path(name, path))
    return Path(name).resolve()


def words(command):
    return [
        str(laid_out(FOLDERS[word])) if word in FOLDERS else word for word in shlex.split(command, comments=True)[1:]
    ]


@pytest.fixture
def one_step(monkeypatch):
    presets = registry.load().presets
    quick = {"steps": 1, "inversion_steps": 1, "pretrained": False}
    budgets = {name: settings | quick for name, settings in presets["tiny"].budgets.items()}
    for name, preset in list(presets.items()):
        monkeypatch.setitem(presets, name, preset.model_copy(update={"budgets": budgets}))


@pytest.fixture(scope="module")
def hub_models(tmp_path_factory):
    """Tiny, untrained models in folders named as the hub's are, which a command takes in their place."""
    import transformers as hf

    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    stages = ["stage1", "stage2", "stage3", "stage4"]
    vit = hf.Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, out_features=stages)
    vit.reshape_hidden_states = False
    sizes = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
    depth = hf.DepthAnythingForDepthEstimation(hf.DepthAnythingConfig(backbone_config=vit, **sizes))
    for part in depth, hf.DPTImageProcessor(size=56, keep_aspect_ratio=True, ensure_multiple_of=14):
        part.save_pretrained(root / "LiheYoung/depth-anything-large-hf")

    metric = root / "depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf"
    shutil.copytree(root / "LiheYoung/depth-anything-large-hf", metric)
    hf.DepthAnythingConfig(backbone_config=vit, depth_estimation_type="metric", max_depth=80, **sizes).save_pretrained(
        metric
    )

    resnet = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    detector = hf.DetrForObjectDetection(hf.DetrConfig(backbone_config=resnet, num_queries=5, **sizes))
    for part in detector, hf.DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 64}):
        part.save_pretrained(root / "facebook/detr-resnet-50")
    return root


@pytest.fixture
def users_files(tmp_path, monkeypatch, clip, picture, hub_models):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(hub_models, tmp_path, dirs_exist_ok=True)
    picture(tmp_path / "image_2/a.png")
    picture(tmp_path / "frames/a.png")
    picture(tmp_path / "bonnet.png")
    Path("mine.py").write_text(DETECTOR)
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "height": 48, "width": 64}],
        "categories": [{"id": 1, "name": "car"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [8, 8, 24, 16]}],
    }
    Path("coco.json").write_text(json.dumps(coco))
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


def parse(line):
    """Raises click's error for an unknown command or option, a wrong value, or a missing or surplus argument."""
    command, rest = main, shlex.split(line, comments=True)[1:]
    while isinstance(command, click.Group):
        _, rest, _ = command.make_parser(click.Context(command)).parse_args(rest)
        if command.invoke_without_command and not rest:
            return
        name, *rest = rest
        command = command.commands[name]
    command.make_context(command.name, rest)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse_and_links_lead_somewhere(page, monkeypatch):
    monkeypatch.setattr(click.Path, "convert", lambda self, value, *_: value)  # the reader's files are not here
    for line in commands(page):
        try:
            parse(line)
        except click.UsageError as error:
            pytest.fail(f"{line}: {error.format_message()}")

    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", BEFORE)
def test_a_page_s_commands_run(bench, one_step, users_files, name):
    (page,) = (page for page in PAGES if page.name == name and page.parent.name != "results")
    shown = [command for command in commands(page) if not command.startswith(NOT_RUN)]
    assert shown
    for command in [f"bench {step}" for step in BEFORE[name].split("; ") if step] + shown:
        arguments = words(command)
        if (
            "--preset paper" in command or "steps=40000" in command or command.startswith("bench run ")
        ):  # days of training
            arguments.append("--dry-run")
        if command == "bench score kitti-depth depth/":  # after one step, a run's depth is far off
            arguments += ["--protocol", "median-scaled"]
        assert bench(*arguments).output, command


def test_the_python_page_runs(one_step, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    found = {}
    exec(code.replace("50", "2"), found)
    assert found["depth_m"].shape == (375, 1242)
    assert {"grl", "source-only"} <= set(found["measured"].method)


def column(page, heading):
    """The filled cells below this heading's first use, by row label without its brackets."""
    for table in re.findall(r"(?:^\|.*\n)+", page.read_text(), re.MULTILINE):
        header, _, *rows = ([cell.strip(" *") for cell in line[1:-1].split("|")] for line in table.splitlines())
        if heading in header:
            index = header.index(heading)
            return {row[0].split(" (")[0]: row[index] for row in rows if row[index]}
    raise AssertionError(f"{page} has no column {heading}")


OWN_LABELS = {
    ("source-only-frozen", ""): "Source only, frozen DINOv2",
    ("dabgan", "no-depth"): "DAB-GAN, no depth",
    ("dabgan", "no-attention"): "DAB-GAN, no attention",
    ("dabgan", "no-both"): "DAB-GAN, neither",
}


@pytest.mark.parametrize(
    ("table", "metric", "form", "heading"),
    [
        ("kitti-depth", "abs_rel", ".3f", "Abs Rel"),
        ("kitti-depth", "d1", ".3f", "δ < 1.25"),
        ("kitti-seg", "miou", ".1f", "mIoU"),
        ("translation", "appearance", ".2f", "Appearance distance"),
        ("translation", "kd_dinov2", ".0f", "KD DINOv2"),
        ("translation", "depth_agreement", ".3f", "Depth agreement"),
        ("translation", "structure", ".3f", "Structure distance"),
    ],
)
def test_the_results_page_has_each_reference_score_in_its_cell(table, metric, form, heading):
    rows = bench_package.table(table, results=ROOT / "results/reference").query("origin == 'measured'")
    methods, expected = registry.load().methods, {}
    for row in rows[~rows.data.str.startswith("demo -> kitti-202")].to_dict("records"):
        label = OWN_LABELS.get((row["method"], row["ablation"]), methods[row["method"]].label.split(" (")[0])
        figures = [row[metric], row[f"{metric}_std"]] if row["seeds"] > 1 else [row[metric]]
        expected[label] = " ± ".join(format(figure, form) for figure in figures)
    assert len(expected) >= 6
    assert column(ROOT / "docs/results.md", heading) == expected
