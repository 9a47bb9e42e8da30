"""Respelling a dataset's folders, or saving its files in another lossless way, changes no split and no score."""

import json
from pathlib import PurePath

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from bench.cli import main
from bench.data.layouts import open_dataset

COUNT = 8
ORIENTATIONS = {1: 0, 3: 2, 6: 1, 8: 3}  # the quarter turns to the left that each EXIF value undoes


def cased(*words):
    return st.builds(
        lambda word, case: case(word), st.sampled_from(words), st.sampled_from([str, str.title, str.upper])
    )


SPELLINGS = st.fixed_dictionaries(
    {
        **{folder: cased(folder) for folder in ("images", "labels", "depth")},
        "train": cased("train", "training", "train_set"),
        "test": cased("test", "testing", "val", "valid", "validation"),
        "clutter": st.sampled_from(["@eaDir/1.png", ".cache/1.png", "__MACOSX/1.png", "._1.png"]),
    }
)
SAVINGS = st.fixed_dictionaries(
    {
        "photo": st.sampled_from([".png", ".PNG", ".tif", ".webp"]),
        "alpha": st.booleans(),
        "palette": st.booleans(),
        "depth": st.sampled_from([256, 1000, ".npy"]),
        "photo_turn": st.sampled_from(list(ORIENTATIONS)),
        "map_turn": st.sampled_from(list(ORIENTATIONS)),
    }
)
PLAIN_SPELLING = {name: name for name in ("images", "labels", "depth", "train", "test")} | {"clutter": ".1.png"}
PLAIN_SAVING = {"photo": ".png", "alpha": False, "palette": False, "depth": 256, "photo_turn": 1, "map_turn": 1}


def scene(number, filmed):
    """A photo, its labels and its depth, in quarters of a metre so that every unit holds it exactly."""
    random = np.random.default_rng(number)
    photo = np.random.default_rng(0 if filmed else number).integers(250, size=(24, 40, 3), dtype="u1") + number % 5
    photo[0, 0] = number
    depth = np.rint(np.geomspace(50, 5, 24)[:, None] * 4 + random.integers(4, size=(24, 40))) / 4
    return photo, random.integers(12, size=(24, 40), dtype="u1"), depth


def save(path, values, orientation=1, mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x112] = orientation
    image = Image.fromarray(np.rot90(values, ORIENTATIONS[orientation]))
    (image.convert(mode) if mode else image).save(path, exif=exif, lossless=True)


def write(root, kind, spelt, saved):
    for number in range(COUNT):
        name = f"{spelt['test' if number < 3 else 'train']}/{number}" if kind == "folders" else str(number)
        photo, label, depth = scene(number, kind == "film")
        image = root / spelt["images"] / f"{name}{saved['photo']}"
        save(image, photo, saved["photo_turn"], "RGBA" if saved["alpha"] else None)
        save(root / spelt["labels"] / f"{name}.png", label, saved["map_turn"], "P" if saved["palette"] else None)
        path = root / spelt["depth"] / f"{name}.png"
        if saved["depth"] == ".npy":
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path.with_suffix(".npy"), depth)
        else:
            save(path, np.uint16(depth * saved["depth"]), saved["map_turn"])
    save(root / spelt["images"] / spelt["clutter"], photo)
    if saved["depth"] == 1000:
        (root / "camera.json").write_text('{"depth_scale": 0.001}')
    return root


def outcome(folder, kind, spelt, saved):
    """Each split's pictures, and the scores of predictions that depend only on a picture's number."""
    root = write(folder / "data", kind, spelt, saved)
    dataset = open_dataset(root, "data", None)
    train, test = (dataset.frames(split) for split in ("train", "test"))
    splits = [
        [(PurePath(one.name).stem, one.fields["image"].read().tobytes()) for one in part] for part in (train, test)
    ]
    scores = {}
    for table, index in (("segmentation", 1), ("depth", 2)):
        np.save(folder / "predicted.npy", np.stack([scene(int(number) + 1, False)[index] for number, _ in splits[1]]))
        words = ["--results", folder / "results", "score", table, folder / "predicted.npy", "--test", root]
        result = CliRunner().invoke(main, [*map(str, words), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        scores |= json.loads(result.stdout)["metrics"]
    return splits, scores


@pytest.fixture(scope="module", params=["folders", "stills", "film"])
def clean(request, tmp_path_factory):
    return request.param, *outcome(tmp_path_factory.mktemp("clean"), request.param, PLAIN_SPELLING, PLAIN_SAVING)


@settings(max_examples=12)
@given(SPELLINGS, SAVINGS)
def test_no_split_and_no_score_changes(clean, tmp_path_factory, spelt, saved):
    kind, splits, scores = clean
    assert all(splits) and 0 < scores["abs_rel"] < 1 and 0 < scores["miou"] < 100
    found_splits, found_scores = outcome(tmp_path_factory.mktemp("variant"), kind, spelt, saved)
    assert found_splits == splits
    assert found_scores == pytest.approx(scores, rel=1e-5)
