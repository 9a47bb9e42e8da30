"""A toy objective for test_recipes.py. Under torchrun, each of two ranks resumes it and saves what it ends with."""

import sys
from pathlib import Path

import torch
from torch import nn

from bench.api import Adam, Batch, Objective, Phase, Step, as_backbone, frozen
from bench.engine import checkpoint, distributed
from bench.engine.device import Device
from bench.engine.distributed import ALONE
from bench.engine.stepper import Stepper
from bench.schema.methods import Recipe

CPU = Device(torch.device("cpu"))
STEPS, BATCH, LR, BETAS, OWN_DECAY = 12, 8, 0.05, (0.8, 0.95), 0.02
EVERYTHING = {"weight_decay": 0.1, "warm_up": 0.25, "clip": 0.5, "backbone_lr_scale": 0.1, "ema": 0.8, "micro_batch": 2}
RECIPES = {
    "adam": EVERYTHING | {"schedule": "linear"},
    "adamw": EVERYTHING | {"optimiser": "adamw", "schedule": "poly"},
    "sgd": EVERYTHING | {"optimiser": "sgd", "schedule": "cosine"},
}


class Toy(Objective):
    def __init__(self, norm=True):
        super().__init__()
        torch.manual_seed(0)
        self.stem = frozen(nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)))
        layers = nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4) if norm else nn.Identity(), nn.Tanh()
        self.backbone, self.head = as_backbone(nn.Sequential(*layers)), nn.Linear(4, 1)

    def phases(self):
        return [Phase([self.losses], [Adam(self, lr=LR, betas=BETAS, weight_decay=OWN_DECAY)])]

    def losses(self, batch):
        x = batch.source["image"]
        return Step({"fit": (self.head(self.backbone(self.stem(x))) - 3 * x[:, :1]).square().mean()})


def batch_of(step, ranks=ALONE):
    x = torch.randn(BATCH, 3, generator=torch.Generator().manual_seed(step))
    return Batch({"image": x.chunk(ranks.size)[ranks.rank]}, {}, torch.tensor(step / STEPS), {})


def stepper_of(objective, ranks=ALONE, **settings):
    return Stepper(objective, Recipe(size=(32, 32), batch=BATCH, steps=STEPS, **settings), CPU, ranks=ranks)


def run(stepper, start=0, stop=STEPS):
    for step in range(start, stop):
        stepper(batch_of(step, stepper.ranks), step)
    return stepper


def weights(module):
    return {name: value.clone() for name, value in module.state_dict().items()}


def ending(stepper):
    with stepper.scored():
        scored = weights(stepper.objective)
    return {"last": weights(stepper.objective), "scored": scored}


def unbroken_and_resumed(path, ranks=ALONE, **settings):
    unbroken = run(stepper_of(Toy(), ranks, **settings), stop=2)
    checkpoint.save(path, unbroken, checkpoint.Position(2))
    ranks.wait()
    resumed = stepper_of(Toy(), ranks, **settings)
    return ending(run(unbroken, 2)), ending(run(resumed, checkpoint.restore(path, resumed).step))


if __name__ == "__main__":
    folder, ranks = Path(sys.argv[1]), distributed.join(CPU.where)
    found = {name: unbroken_and_resumed(folder / f"{name}.pt", ranks, **RECIPES[name]) for name in RECIPES}
    found["without norm"] = ending(run(stepper_of(Toy(norm=False), ranks, **RECIPES["sgd"])))
    torch.save(found, folder / f"rank{ranks.rank}.pt")
