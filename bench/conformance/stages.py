"""The stages of a method, planned as `bench train` plans them and made small enough to try in seconds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bench.engine.rehearsal import shrunk
from bench.pipeline.session import Session
from bench.planning.domains import Datasets
from bench.planning.plan import Request, plan
from bench.schema.methods import DemoData
from bench.schema.records import StageConfig

FEW_SCENES = DemoData(size=(48, 160), train=16, test=8)
BATCH = 2


@dataclass(frozen=True)
class Subject:
    """A stage to check."""

    config: StageConfig
    truth: str | None
    """The field that its task is scored against."""
    last: bool
    """Whether its predictions are the method's."""


def subjects(session: Session, task: str, request: Request) -> Iterator[Subject]:
    """The method's stages for one task, and those that it trains on data without pairs."""
    session.datasets.setdefault(request.preset, Datasets(session.catalog, FEW_SCENES))
    domains = session.domains(task, {"source": "demo", "target": "demo"}, request.preset)
    variants = [domains]
    if session.registry.methods[request.method].tasks[task].without_pairs:
        variants.append(replace(domains))
        variants[-1].paired = False
    for variant in variants:
        jobs = plan(session.store, variant, request).jobs
        for job in jobs:
            yield Subject(small(job.config), domains.declared.truth, job is jobs[-1])


def small(config: StageConfig) -> StageConfig:
    recipe = config.recipe.model_copy(update={"batch": min(config.recipe.batch, BATCH), "micro_batch": None})
    return shrunk(config.model_copy(update={"recipe": recipe}))
