"""Tables, as a registry file declares them, and the figures that papers report."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from bench.schema.base import Name, Schema


class Column(Schema):
    label: str
    description: str = ""
    """What it measures, for the report's reader."""
    latex: str | None = None
    """LaTeX source for the heading, in place of the escaped label. A space starts a new line."""
    better: Literal["lower", "higher"] | None = None
    """A column without a direction is never ranked."""
    digits: NonNegativeInt = 3
    basis: str | None = None
    """The key of a score's details that says how the metric was computed. Values compare only where that is equal."""
    optional: bool = False
    """Only some protocols give it, so a CSV has it only then."""


class Table(Schema):
    title: str
    """Names no dataset: each block says what it was measured on."""
    benchmark: Name | None = None
    """Without one, the table shows the cost of every task's methods."""
    also: tuple[Name, ...] = ()
    """Further benchmarks with the same metrics, whose blocks follow."""
    columns: dict[str, Column] = Field(min_length=1)
    """A key that ends in `*` stands for every metric that starts so, and is labelled by the rest of its name."""
    other_columns: bool = False
    """Whether the metrics that `columns` does not name follow them."""
    rank_by: tuple[str, ...] = ()
    """The main metric is the first of these that a block has values for."""
    worst_by: tuple[str, ...] = ()
    """Per-image values that pick a run's worst frames, where single frames have none of `rank_by`."""
    ablations: Name | None = None
    """Keep to this method, its ablations and the controls."""
    sweep: Name | None = None
    """Keep to this sweep and the controls."""
    rows: tuple[str, ...] = ()
    """Keep to these rows, in this order."""
    rename: dict[str, Annotated[str, Field(pattern=r"\S")]] = Field(default_factory=dict)
    """A label for each of these rows, in place of its own and its settings."""
    source: str | None = None
    target: str | None = None
    test: str | None = None
    preset: str | None = None
    """Each of the four keeps to the blocks that have it. A dataset is named as in their headings."""


class ReportedRow(Schema):
    method: str
    settings: str = ""
    supervision: str = ""
    values: tuple[float, ...]
    note: str = ""


class Reported(Schema):
    """Figures from one source, under one protocol. A `reported.yaml` lists these by table."""

    source: str
    data: str
    protocol: str
    cap: PositiveFloat | None = None
    metrics: tuple[str, ...]
    digits: NonNegativeInt | None = None
    """As the source prints them, where the table's columns have more."""
    note: str = ""
    rows: tuple[ReportedRow, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def one_value_per_metric(self) -> Self:
        for row in self.rows:
            if len(row.values) != len(self.metrics):
                raise ValueError(f"{row.method} has {len(row.values)} values for {len(self.metrics)} metrics")
        return self
