"""`source-only-frozen` has no teacher, and still loads the weights that were stored with one."""

import torch
from safetensors.torch import load_file

from bench.engine.build import build, load
from bench.engine.checkpoint import Position
from bench.engine.trainer import finish
from bench.store import Store

from . import stages


def stored(objective, config, store):
    folder = store.folder(config)
    with folder.claim(config):
        finish(folder, objective, Position(), stages.CPU)
    return {name.partition(".")[0] for name in load_file(folder.weights)}


def test_weights_with_a_teacher_load(tmp_path):
    config = stages.planned("source-only-frozen", "segmentation")["frozen"]
    assert stored(build(config), config, Store(tmp_path / "new")) == {"encoder", "head"}

    # Its files used to hold just what self-train's do.
    earlier = build(stages.planned("self-train", "segmentation")["self-train"]).eval()
    for parameter in earlier.head.parameters():
        parameter.data.normal_(std=0.3)
    assert stored(earlier, config, Store(tmp_path / "old")) == {"encoder", "head", "teacher"}
    view = {"image": torch.rand(1, 3, 32, 64)}
    assert torch.equal(load(config, Store(tmp_path / "old")).eval().predict(view), earlier.predict(view))
