import logging
import subprocess
import sys

import numpy as np
import pytest

from bench.engine.model import Model
from bench.pipeline.session import Session
from bench.planning import runs
from bench.planning.selection import Selection


def model_of(results, method):
    session = Session(results, "cpu")
    config = runs.config_of(session, runs.choose(session, method, Selection()))
    return Model.load(config, session.store, session.device)


def as_input(photo):
    return photo.transpose(2, 0, 1)[None].astype(np.float32) / 255


def test_onnx_gives_what_translate_does_at_any_size(bench, trained, scene, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    bench("export", "dabgan", tmp_path / "a.onnx")
    session, model = onnxruntime.InferenceSession(tmp_path / "a.onnx"), model_of(trained, "dabgan")
    for size in (75, 131), (270, 480):
        photo, depth = scene(*size), scene(*size, seed=1)[..., 0].astype(np.float32)
        (result,) = session.run(["translated"], {"image": as_input(photo), "inverse_depth": 1 / depth[None, None]})
        # The command rounds to 8 bits before and after the network.
        assert np.abs(result - as_input(model(photo, depth))).mean() < 1 / 255


def test_a_program_runs_without_this_package(bench, trained, scene, tmp_path):
    bench("export", "source-only", tmp_path / "a.pt2")
    np.save(tmp_path / "in.npy", as_input(scene(48, 160)))
    script = """
import sys
sys.modules["bench"] = sys.modules["bench_plugins"] = None
import numpy, torch
numpy.save("out.npy", torch.export.load("a.pt2").module()(torch.from_numpy(numpy.load("in.npy"))).numpy())
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    expected = model_of(trained, "source-only")(scene(48, 160))
    assert np.abs(np.load(tmp_path / "out.npy") - expected).max() < 1e-3


def test_an_existing_file_or_an_unknown_type_is_refused(bench, tmp_path):
    (tmp_path / "a.onnx").touch()
    assert "--overwrite" in bench("export", "identity", tmp_path / "a.onnx", fails=True).output
    assert ".pt2" in bench("export", "identity", tmp_path / "a.pth", fails=True).output


@pytest.mark.parametrize("method", ["physical-fog", "flat-road"])
def test_onnx_takes_the_camera_from_each_pictures_shape(bench, results, scene, tmp_path, method):
    onnxruntime = pytest.importorskip("onnxruntime")
    logging.disable(logging.INFO)
    try:
        bench("export", method, tmp_path / "a.onnx")
        assert logging.root.manager.disable == logging.INFO
    finally:
        logging.disable(logging.NOTSET)
    session, model = onnxruntime.InferenceSession(tmp_path / "a.onnx"), model_of(results, method)
    for size in (40, 160), (160, 40):
        photo, depth = scene(*size), np.full(size, 30, np.float32)
        given = {"image": as_input(photo), "inverse_depth": 1 / depth[None, None]}
        (result,) = session.run(None, {one.name: given[one.name] for one in session.get_inputs()})
        expected = model(photo, depth)
        assert np.abs(result - (as_input(expected) if method == "physical-fog" else expected)).max() < 0.6 / 255
