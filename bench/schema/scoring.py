"""Benchmarks and their protocols, as a registry file declares them."""

from typing import Literal

from pydantic import Field, JsonValue

from bench.schema.base import ImportPath, Name, Schema, without


class Protocol(Schema):
    """Everything that decides a score, apart from the predictions and the test data."""

    description: str
    scorer: ImportPath
    """A subclass of `bench.scoring.Scorer`."""
    version: int = 1
    reads: tuple[str, ...]
    """The fields of a test frame that hold its truth."""
    options: dict[str, JsonValue] = Field(default_factory=dict)
    partial: bool = False
    """Its truth exists for only some of the test frames, and the others are left out."""
    diagnostic: bool = False
    """It fits the predictions to the test labels, so its scores compare only with others that were fitted alike."""
    weights: dict[Name, ImportPath] = Field(default_factory=dict)
    """For each pretrained network, a function that returns its `bench.scoring.Weights` without importing torch."""

    def rules(self) -> dict[str, JsonValue]:
        """What a score's id holds of it."""
        implied = {"version": 1, "options": {}, "partial": False, "diagnostic": False, "weights": {}}
        return without(self.model_dump(mode="json", exclude={"description"}), implied)


class Benchmark(Schema):
    """A test set and the ways to score on it. The first protocol is the default."""

    task: Name
    data: Name | None = None
    """The registered dataset that it tests on."""
    takes: Literal["stand-ins", "published", "any"] = "stand-ins"
    """Which test sets it scores.

    | stand-ins | The one registered as `data`, and if that is the task's own, whatever is given in its place |
    | published | Only the dataset of that name in its publisher's layout                                     |
    | any       | Every one that no benchmark of the task takes as published                                  |
    """
    classes: Name | None = None
    """The class set in which labels are read, if not the dataset's own. A model must predict all of it."""
    caps: tuple[float, ...] = ()
    """Depth caps in metres that every run is scored at; each is the option `cap`."""
    protocols: dict[Name, Protocol] = Field(min_length=1)
