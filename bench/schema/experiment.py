"""An experiment file: the options of `bench compare`, by name."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from bench.schema.base import Schema
from bench.schema.methods import Settings

Seed = Annotated[int, Field(ge=0, le=2**32, strict=True)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given or ())]
"""One name stands for a list of one."""


class CompareOptions(Schema):
    """What `compare` takes besides the options that it shares with `train`."""

    methods: Names = ()
    """Each is METHOD, METHOD:ABLATION or the path of saved predictions."""
    seeds: Annotated[int, Field(le=1000, strict=True)] | Annotated[tuple[Seed, ...], Field(min_length=1)] = 1
    """How many, from `seed` on, or the seeds themselves."""
    table: str | None = None
    all: bool = False
    controls: bool = True
    """Whether each task's controls join by themselves."""
    protocol: str | None = None
    best_on_validation: bool = False
    """Score only the best-validated settings of each method's sweep."""
    scale: float | None = None
    inverse: bool = False
    key: str | None = None
    list: str | None = None
    """These four say how predictions were saved."""


class Experiment(CompareOptions):
    model_config = CompareOptions.model_config | {"coerce_numbers_to_str": True}  # a dataset may be called 2024

    registry: Names = ()
    """Further registry files."""
    task: str | None = None
    ablation: str | None = None
    preset: str | None = None
    seed: Seed = 0
    source: str | None = None
    target: str | None = None
    test: str | None = None
    settings: Annotated[Settings, BeforeValidator(lambda given: given or {})] = Field(default_factory=dict)
    estimator: str | None = None
    precision: Literal["float32", "bfloat16"] | None = None
    device: str | None = None
    devices: str | tuple[str, ...] | None = None

    def part(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}
