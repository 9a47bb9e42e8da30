"""What each of two ranks runs for test_distributed.py: many commands in one launch, since starting torch is slow."""

import hashlib
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

from bench import registry
from bench.cli import main
from bench.engine import distributed, evaluator, trainer
from bench.engine.build import build
from bench.engine.distributed import ALONE
from bench.engine.feed import Feed
from bench.engine.stepper import Stepper
from bench.errors import BenchError
from bench.registry.settings import settable, stages_for
from bench.schema.methods import DemoData

ROOT, RANK = Path(sys.argv[1]), int(os.environ["RANK"])
SMALL = {"steps": 2, "batch": 2, "inversion_steps": 1, "blocks": 1, "mapping_layers": 2, "width": 4}
seen = {"states": {}, "gradients": {}, "queues": {}, "stopped": [], "scored": []}


def train(store, method, task, **changes):
    known = settable(stages_for(registry.load(), method, task, registry.load().presets["tiny"], True, {}))
    changes |= {"backbone": "test_vit", "pretrained": False} if "replay" in known else {}
    changes |= {"backbone": "test_resnet", "pretrained": False} if method == "mic" else {}
    changes |= {"backbone": "test_resnet", "pretrained": False} if "fcrn.backbone" in known else {}
    settings = [f"--set={key}={value}" for key, value in (SMALL | changes).items() if key in known]
    arguments = ["--results", str(ROOT / store), "train", method, "--task", task, "--device", "cpu", *settings]
    main(arguments, standalone_mode=False)


class Draws(TorchFunctionMode):
    found = False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        self.found |= "rand" in name or name == "dropout"
        return function(*args, **(kwargs or {}))


def first_gradients(feed, ranks, **recipe):
    """Those that the first optimiser step gets, and whether they depend on a random draw."""
    config = feed.config
    stepper = Stepper(build(config, fresh=False), config.recipe.model_copy(update=recipe), feed.device, ranks=ranks)
    stepper.phases, stepper.functions = stepper.phases[:1], stepper.functions[:1]
    found = []
    for optimiser in stepper.optimisers.values():
        optimiser.register_step_pre_hook(
            lambda own, *_: found.extend(p.grad.flatten().clone() for p in own.param_groups[0]["params"])
        )
    with Draws() as draws:
        stepper(feed.batch(0, ranks), 0)
    return torch.cat(found), draws.found


def observed_loop(folder, feed: Feed, stepper, *rest, loop=trainer._loop):
    loop(folder, feed, stepper, *rest)
    state, kind = stepper.objective.state_dict(), type(stepper.objective).__name__
    seen["states"][feed.config.id] = hashlib.sha256(b"".join(v.numpy().tobytes() for v in state.values())).hexdigest()
    if kind == "Contrast":
        frames = torch.cat([stepper.objective.view(feed.batch(step))["index"] for step in range(2)])
        seen["queues"][feed.config.id] = stepper.objective.queue, stepper.objective.queued_frames, frames
    if (key := (kind, feed.config.params.get("task"))) not in seen["gradients"]:
        split, random = first_gradients(feed, stepper.ranks)
        # Rank 0 compares with the batch as a whole, and rank 1 with the batch in two pieces.
        alone = None if random else first_gradients(feed, ALONE, micro_batch=1 if RANK else None)[0]
        seen["gradients"][key] = None if random else float((split - alone).norm() / alone.norm())


def observed_predictions(self, frames, camera, predict=evaluator.FramePredictor.__call__):
    seen["scored"].append((self.config.id, tuple(str(frame.fields["image"].files[0]) for frame in frames)))
    return predict(self, frames, camera)


@contextmanager
def on_rank_one(step, act):
    def call(self, batch, number, original=Stepper.__call__):
        if RANK == 1 and number == step:
            act()
        return original(self, batch, number)

    with patch.object(Stepper, "__call__", call):
        yield


def fail():
    raise BenchError("a planted fault")


torch.set_num_threads(1)
known = registry.load()
known.presets["tiny"] = known.presets["tiny"].model_copy(update={"demo": DemoData(size=(48, 160), train=16, test=8)})
with (
    patch.object(trainer, "_loop", observed_loop),
    patch.object(evaluator.FramePredictor, "__call__", observed_predictions),
):
    for name, method in known.methods.items():
        train("all", name, next(iter(method.tasks)))

# The pools are full, and differ between the ranks, when rank 1 alone is told to stop inside a 3:1 cycle.
train("unbroken", "dabgan", "translation", steps=7, pool=1)
with on_rank_one(1, lambda: os.kill(os.getpid(), signal.SIGTERM)):
    try:
        train("resumed", "dabgan", "translation", steps=7, pool=1)
    except SystemExit as stop:
        seen["stopped"].append(stop.code)
with patch.object(trainer, "CHECKPOINT_SECONDS", 0 if RANK == 0 else 1e9):
    train("resumed", "dabgan", "translation", steps=7, pool=1)

torch.save(seen, ROOT / f"rank{RANK}.pt")
distributed.current().wait()
with on_rank_one(1, fail):
    train("failed", "source-only", "depth")
