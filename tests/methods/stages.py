"""Plans, builds and steps small built-in stages on made-up pictures. It holds these tests' use of the core."""

from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from torch import nn

from bench import registry
from bench.api import Objective
from bench.engine.build import build
from bench.engine.device import Device
from bench.engine.feed import Feed, to_view, with_camera
from bench.engine.inference import evaluating
from bench.engine.stepper import Stepper
from bench.pipeline.session import Session
from bench.planning.domains import Datasets
from bench.planning.plan import Request, plan
from bench.registry.settings import settable, stages_for
from bench.schema.data import KITTI_CAMERA
from bench.schema.methods import DemoData
from bench.schema.records import Reads, StageConfig

from .pictures import FRAMES, fields

CPU = Device(torch.device("cpu"))
# Over the papers' recipes, so that every weight and rate is the paper's, and no preset matters.
SMALL = {
    "batch": 4,
    "steps": 2,
    "blocks": 1,
    "mapping_layers": 2,
    "inversion_steps": 2,
    "grid": [1, 2],
    "pool": 4,  # full after one step
    "confidence": 0.0,  # an untrained teacher's guesses count
    "pretrained": False,
    "panoptic": "none",  # the made-up pictures come with its fields
    "instances": 4,
}


def variants():
    """Each built-in way to train, as (method, task, ablation, paired)."""
    return [
        (name, task, ablation, paired)
        for name, method in registry.load().methods.items()
        for task, variant in method.tasks.items()
        for ablation in ("", *method.ablations)
        for paired in ((True, False) if variant.without_pairs else (True,))
        if all(stage.objective.startswith("bench_plugins.") for stage in registry.load().graph(name, task).values())
    ]


def planned(method, task, ablation="", paired=True, **settings):
    """The method's stages by name, last the one that predicts. Demo scenes serve the planner alone."""
    small = SMALL | ({"size": [64, 64], "width": 8} if task == "translation" else {"size": [32, 64], "width": 4})
    with TemporaryDirectory() as folder:
        session = Session(Path(folder))
        session.datasets["paper"] = Datasets(session.catalog, DemoData(size=(48, 160), train=16, test=8))
        known = settable(stages_for(session.registry, method, task, session.registry.presets["paper"], paired, {}))
        if "replay" in known:
            small["backbone"] = "test_vit"
        if method == "mic":  # no object covers most of a feature's block in the made-up labels
            small |= {"backbone": "test_resnet", "coverage": 0.1, "block": 8}
        if "fcrn.backbone" in known:
            small["backbone"] = "test_resnet"
        settings = {key: value for key, value in small.items() if key in known} | settings
        domains = session.domains(task, {"source": "demo", "target": "demo"}, "paper")
        domains.paired = paired
        jobs = plan(session.store, domains, Request(method, "paper", ablation, settings=settings)).jobs
    return {job.config.name: _on_made_up_pictures(job.config) for job in jobs}


def _on_made_up_pictures(config, seed=0):
    """Earlier stages stay untrained, and get another seed so that what is taken from them shows."""
    reads = {
        domain: Reads(frames=FRAMES, fields=dict.fromkeys(read.fields, "made-up"))
        for domain, read in config.reads.items()
    }
    inputs = {
        name: given.model_copy(update={"stage": _on_made_up_pictures(given.stage, seed + 1)})
        for name, given in config.inputs.items()
    }
    # Not `model_copy`, which would keep the cached id.
    return StageConfig(**config.model_dump() | {"reads": reads, "inputs": inputs, "seed": seed})


def training(method, task, stage=None, **settings):
    """One of the method's stages, by default its last."""
    configs = planned(method, task, **settings)
    return Training(configs[stage or list(configs)[-1]])


def identity(config):
    """What a stored run of the stage is found by."""
    earlier = {}
    for given in config.inputs.values():
        parent = identity(given.stage)
        earlier |= parent["earlier versions"] | {given.stage.name: parent["version"]}
    return {"objective": config.objective, "version": config.version, "earlier versions": earlier, "id": config.id}


class Training:
    """A stage with its real feed, augmentation and stepper."""

    def __init__(self, config):
        self.config, self.steps, self.objective = config, config.steps, build(config)
        size = [side + config.recipe.margin for side in config.recipe.size]
        arrays = {domain: fields(domain, size, read.fields) for domain, read in config.reads.items()}
        self.feed = Feed(config, arrays, CPU)
        self.predicts = type(self.objective).predict is not Objective.predict

    @cached_property
    def stepper(self):
        return Stepper(self.objective, self.config.recipe, CPU)

    def batch(self, number):
        return self.feed.batch(number)

    def step(self, number):
        CPU.seed(self.config.seed, number)
        return {name: loss.item() for name, loss in self.stepper(self.batch(number), number).items()}

    def held_out(self, *names):
        """Source pictures that are not trained on, with these fields too."""
        names = ["image", *names, *(["guide", "distance"] if self.config.depth else [])]
        return with_camera(to_view(fields("held out", self.config.recipe.size, names), CPU), KITTI_CAMERA, CPU)

    def predict(self):
        with evaluating(self.objective):
            return self.objective.predict(self.held_out())

    def settle_batch_norm(self):
        """Give batch norm the statistics of real inputs. With its initial ones, an untrained network outputs 0."""
        norms = [module for module in self.objective.modules() if isinstance(module, nn.BatchNorm2d)]
        with ExitStack() as stack:
            stack.enter_context(evaluating(self.objective))
            for norm in norms:
                stack.enter_context(patch.multiple(norm, training=True, momentum=1.0))
            self.objective.predict(self.held_out())
