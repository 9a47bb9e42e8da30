"""The rows, columns and row names that a user chooses for a table."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from bench.errors import BenchError, unknown
from bench.report.grouping import grouped
from bench.report.layout import name_of
from bench.report.sheet import Row, Sheet, assignments
from bench.schema.tables import Column, Table

OUTSIDE_PARENTHESES = r"(?![^()]*\))"


@dataclass(frozen=True)
class Choice:
    """What is not given stays as the table declares it."""

    rows: Sequence[str] | None = None
    columns: Sequence[str] | None = None
    rename: Mapping[str, str] = field(default_factory=dict)

    def applied_to(self, table: Table, whole: Sheet, unmeasured: Collection[str]) -> Table:
        """The table with these choices. `whole` has all its rows, and `unmeasured` names those it could yet have."""
        for option, names in (("--rows", self.rows), ("--columns", self.columns)):
            if names is not None and not names:
                raise BenchError(f"{option} names nothing. Give names with commas between them, or leave it out.")
        rows = [row for block in whole.blocks for row in block.rows]
        if strange := unknown_rows([*(self.rows or ()), *self.rename], rows, unmeasured):
            raise unknown("row", strange[0], [*map(_spelling, rows), *unmeasured])
        if reported := unknown_rows(self.rename, [row for row in rows if row.samples], unmeasured):
            raise BenchError(f"'{reported[0]}' is a reported row, which keeps its source's name. Rename measured rows.")
        if blank := [name for name, label in self.rename.items() if not label.strip()]:
            raise BenchError(f"--rename gives '{blank[0]}' no label. Write it as {blank[0]}=LABEL.")
        labels = {**table.rename, **self.rename}
        table = table.model_copy(update={"rows": tuple(self.rows or table.rows), "rename": labels})
        if not self.columns:
            return table
        known = table.columns | {key: column for block in whole.blocks for key, column in block.columns.items()}
        columns = dict(_column(name, known) for name in self.columns)
        return table.model_copy(update={"columns": columns, "other_columns": False})


def split_names(given: str | Iterable[str] | None) -> list[str] | None:
    """The names in `A,B`. A comma among a row's settings separates nothing."""
    if given is None:
        return None
    names = re.split(f",{OUTSIDE_PARENTHESES}", given) if isinstance(given, str) else given
    return [name.strip() for name in names if name.strip()]


def split_renamings(texts: Iterable[str]) -> dict[str, str]:
    """The labels in `METHOD=LABEL` texts, by row."""
    labels: dict[str, str] = {}
    for text in texts:
        if (parts := re.fullmatch(r"((?:[^=(]|\([^)]*\))+)=(.*)", text, re.DOTALL)) is None:
            raise BenchError(f"--rename {text} is not of the form METHOD=LABEL.")
        name, label = parts[1].strip(), parts[2].strip()
        if labels.setdefault(name, label) != label:
            raise BenchError(f"--rename calls {name} both '{labels[name]}' and '{label}'. Keep one.")
    return labels


def chosen(rows: Sequence[Row], names: Sequence[str]) -> list[Row]:
    """The rows that the names stand for, in the names' order; without names, all."""
    found = {id(row): row for name in names for row in rows if normalised(name) in _names(row)}
    return list(found.values() if names else rows)


def rename(rows: Sequence[Row], labels: Mapping[str, str]) -> None:
    """Give rows the user's labels. Those that would then read alike keep the settings that tell them apart."""
    by_name = {normalised(name): label for name, label in labels.items()}

    def label_of(row: Row) -> str:
        return next((by_name[name] for name in _names(row) if name in by_name), "")

    for namesakes in grouped(filter(label_of, rows), label_of):
        settings = [assignments(row.samples[0].entry.settings) for row in namesakes]
        common = set(settings[0]).intersection(*settings)
        for row, own in zip(namesakes, settings, strict=True):
            row.label = label_of(row)
            row.shown_settings = ", ".join(setting for setting in own if setting not in common)


def unknown_rows(names: Iterable[str], rows: Iterable[Row], unmeasured: Iterable[str]) -> list[str]:
    known = {name for row in rows for name in _names(row)} | set(map(normalised, unmeasured))
    return [name for name in names if normalised(name) not in known]


def normalised(name: str) -> str:
    """A name without what does not matter in it: case, spaces and commas."""
    return re.sub(r"[\s,]", "", name).casefold()


def command_name(method: str, ablation: str) -> str:
    return f"{method}:{ablation}" if ablation else method


def _names(row: Row) -> list[str]:
    """All that a row answers to, the most specific first."""
    plain = [command_name(row.method, row.ablation), row.label]
    return [normalised(name) for name in (*(f"{name}({row.settings})" for name in plain), name_of(row), *plain)]


def _spelling(row: Row) -> str:
    return command_name(row.method, row.ablation) + (f"({row.settings})" if row.settings else "")


def _column(name: str, known: Mapping[str, Column]) -> tuple[str, Column]:
    """The column of this metric, or else of this label."""
    keys = {normalised(column.label): key for key, column in known.items()} | {normalised(key): key for key in known}
    if (key := name if name in known else keys.get(normalised(name))) is None:
        raise unknown("column", name, known)
    return key, known[key].model_copy(update={"optional": False})
