"""Benchmarks and their protocols, as a registry file declares them."""

from pydantic import Field, JsonValue

from bench.schema.base import ImportPath, Model, Name


class Protocol(Model):
    """Everything that decides a score, apart from the predictions and the test data."""

    description: str
    scorer: ImportPath
    version: int = 1
    reads: tuple[str, ...]
    """The fields of a test frame that hold its truth."""
    options: dict[str, JsonValue] = Field(default_factory=dict)


class Benchmark(Model):
    """A test set and the ways to score on it. The first protocol is the default."""

    task: Name
    data: Name
    """The registered dataset that it tests on."""
    caps: tuple[float, ...] = ()
    """Depth caps in metres that every run is scored at; each is the option `cap`."""
    protocols: dict[Name, Protocol] = Field(min_length=1)
