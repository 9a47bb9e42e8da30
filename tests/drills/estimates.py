"""The estimates in docs/clusters.md: each paper table's FLOPs, counted on the meta device, and its disk."""

import json
import math
import tempfile
from pathlib import Path
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.data.cache import CachedField
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.rehearsal import noise_feed
from bench.engine.stepper import Stepper
from bench.pipeline.session import Session
from bench.planning import plan
from bench.planning.selection import Selection, plans, table_rows, with_controls
from bench.schema.methods import DemoData

FLOPS_PER_SECOND = 50e12  # assumed, not measured
TRANSLATION = {"source": 6480, "target": 3457}
ADAPTATION = {"source": 21260, "target": 22600}
META = Device(torch.device("meta"))
counted = {}


def cost(config):
    """The mean FLOPs of a step, and the bytes of the weights and of a checkpoint."""
    shape = {key: value for key, value in config.params.items() if not isinstance(value, float) or not value}
    key = json.dumps([config.objective, shape, config.recipe.size, config.recipe.batch, bool(config.depth)])
    key += str([given.stage.objective for given in config.inputs.values()])
    if key not in counted:
        with torch.device("meta"):
            objective = build(config, fresh=False)
        weights = sum(tensor.nbytes for tensor in objective.state_dict().values())
        flops = checkpoint = 0
        if config.steps:
            stepper = Stepper(objective, config.recipe.model_copy(update={"micro_batch": None}), META)
            batch = noise_feed(config, META).batch(0)
            for phase in stepper.phases:
                stepper._activate(phase)
                with FlopCounterMode(display=False) as counter:
                    for function in phase.losses:
                        result = function(batch)
                        sum(result.losses.values()).backward()
                        batch = batch._replace(kept=batch.kept | {k: v.detach() for k, v in result.keep.items()})
                flops += counter.get_total_flops() / phase.every
            checkpoint = sum(tensor.nbytes for tensor in [*stepper.tensors().values(), *stepper.parameters * 2])
        counted[key] = flops, weights, checkpoint
    return counted[key]


def estimate(session, table):
    frames = ADAPTATION if table.startswith("kitti") else TRANSLATION
    rows = with_controls(session.registry, table_rows(session.registry, table, everything=False))
    count = plan._counted
    with patch.object(plan, "_counted", lambda recipe, read: count(recipe, [max(frames.values())] * len(read))):
        made = plans(session, rows, Selection(preset="paper", source="demo", target="demo"))
    configs = {job.config.id: job.config for one in made for job in one.jobs}.values()
    arrays = {}
    for config in (config for config in configs if config.steps):
        size = tuple(side + config.recipe.margin for side in config.recipe.size)
        for domain, reads in config.reads.items():
            for name in reads.fields:
                field = CachedField([], name, size)
                arrays[domain, name, size] = frames[domain] * math.prod(field.shape[1:]) * field.dtype.itemsize
    hours = [cost(config)[0] * config.steps / FLOPS_PER_SECOND / 3600 for config in configs]
    weights, checkpoints = ([cost(config)[index] / 1e9 for config in configs] for index in (1, 2))
    print(
        f"| `{table}` | {sum(map(bool, hours))} | {sum(hours) * 3600 * FLOPS_PER_SECOND / 1e18:.1f} | {sum(hours):.0f} "
        f"| {max(hours):.0f} | {sum(weights):.1f} | {max(checkpoints):.1f} | {sum(arrays.values()) / 1e9:.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        session = Session(Path(folder))
        presets = session.registry.presets  # the scenes only make planning possible, so a few small ones do
        presets["paper"] = presets["paper"].model_copy(update={"demo": DemoData(size=(48, 160), train=16, test=8)})
        for name, table in session.registry.tables.items():
            if table.benchmark:
                estimate(session, name)
