"""A table's content, before any format is chosen."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from pydantic import JsonValue

from bench.schema.data import Classes
from bench.schema.methods import Kind
from bench.schema.records import DataRef, Entry, Score
from bench.schema.tables import Column, Table

if TYPE_CHECKING:
    from bench.report.samples import Sample


@dataclass
class Cell:
    mean: float | None
    deviation: float | None = None
    """The sample standard deviation over seeds; None for one seed."""
    note: str = ""
    complete: bool = True
    """False if the mean leaves out a seed that has no value."""
    basis: str = ""
    """The extractor, estimator and sample counts. Only cells with the same basis compare."""
    best: bool = False
    causes: tuple[str, ...] = ()
    """Why a value was not measured, in the scorer's words. They are for the user, and not for a table's reader."""

    @property
    def finite(self) -> bool:
        return self.mean is not None and math.isfinite(self.mean)


@dataclass
class Row:
    method: str
    label: str
    supervision: str
    data: str
    protocol: str
    cells: dict[str, Cell]
    ablation: str = ""
    settings: str = ""
    shown_settings: str | None = None
    """For a renamed row, those of `settings` that its name still shows."""
    seeds: int | None = None
    control: bool = False
    saved: bool = False
    """Whether it is saved predictions from elsewhere."""
    flags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    rank: int | None = None
    samples: tuple["Sample", ...] = ()
    """What a measured row's cells come from, by seed."""

    @property
    def competes(self) -> bool:
        return not (self.control or self.flags or self.saved)

    @property
    def scored(self) -> list[tuple[Entry, Score]]:
        return [(sample.entry, sample.score) for sample in self.samples if sample.score]


@dataclass
class Block:
    """Rows that were measured in one setting, or all the reported ones."""

    origin: Literal["measured", "reported"]
    heading: str
    columns: dict[str, Column]
    rows: list[Row]
    preset: str = ""
    notes: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    """Each fills a missing row."""
    ranked: bool = False
    """Whether its rows compete at all."""
    ranked_by: str | None = None
    main_metric: str | None = None
    """`ranked_by`, or where nothing is ranked, what would be."""
    trained_on: tuple[DataRef, ...] = ()
    """The source and the target. There are none where training was elsewhere."""
    test: DataRef | None = None
    kind: Kind | None = None
    """What its rows predict."""
    classes: Classes = ()
    """Those that were scored."""


@dataclass
class Sheet:
    name: str
    """Its files' name, with the cap and with any protocol but the default."""
    title: str
    metrics: list[str]
    """The CSV's columns."""
    blocks: list[Block]
    commands: list[str] = field(default_factory=list)
    """Those that fill the table, if nothing is measured yet."""


def assignments(settings: Mapping[str, JsonValue]) -> list[str]:
    """Settings as `--set` takes them."""
    return [
        f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"
        for key, value in sorted(settings.items())
    ]


def with_cap(protocol: str, cap: float | None) -> str:
    return protocol if cap is None else f"{protocol}, cap {cap:g} m"


def shown_columns(table: Table, metrics: Iterable[str]) -> dict[str, Column]:
    """The columns that the table has for these metrics."""
    if table.other_columns:
        return columns_for(table.columns, metrics)
    starts = tuple(key[:-1] for key in table.columns if key.endswith("*"))
    return columns_for(table.columns, (key for key in metrics if key in table.columns or key.startswith(starts)))


def standing_metrics(table: Table) -> list[str]:
    """Those that the table has even where no score does."""
    return [key for key, column in table.columns.items() if not column.optional and not key.endswith("*")]


def columns_for(declared: Mapping[str, Column], metrics: Iterable[str]) -> dict[str, Column]:
    """The declared columns of these metrics, then plain ones for the others."""
    present = dict.fromkeys(metrics)
    known: dict[str, Column] = {}
    for key, column in declared.items():
        if key in present:
            known[key] = column
        elif key.endswith("*"):
            for metric in (one for one in present if one.startswith(key[:-1]) and one not in declared):
                name = metric.removeprefix(key[:-1]).replace("_", " ")
                known[metric] = column.model_copy(update={"label": name[:1].upper() + name[1:]})
    return known | {key: Column(label=key) for key in present if key not in known}
