"""The figures that others published, from the `reported.yaml` beside any registry file."""

from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError

from bench.errors import BenchError
from bench.registry import Registry, explain
from bench.report.choice import chosen
from bench.report.ranking import main_metric
from bench.report.sheet import Block, Cell, Row, shown_columns, with_cap
from bench.schema.tables import Reported, Table


@cache
def read(path: Path) -> dict[str, list[Reported]]:
    try:
        return TypeAdapter(dict[str, list[Reported]]).validate_python(YAML(typ="safe").load(path) or {})
    except YAMLError as error:
        raise BenchError(f"{path} is not valid YAML: {error}") from error
    except ValidationError as error:
        raise BenchError(f"{path}: {explain(error)}") from error


def blocks(registry: Registry, name: str, table: Table, cap: float | None) -> list[Block]:
    """The table's one reported block, or none if nothing was published at this cap."""
    paths = dict.fromkeys(origin.with_name("reported.yaml") for origin in registry.origins.values())
    sources = [source for path in paths if path.exists() for source in read(path).get(name, ())]
    sources = [source for source in sources if cap is None or source.cap in (None, cap)]
    if not sources:
        return []

    names = {name: key for key, method in registry.methods.items() for name in (key, method.label.casefold())}
    rows, notes, citations = [], [], []
    for source in sources:
        protocol = with_cap(source.protocol, source.cap)
        citations.append(f"{source.source}; {source.data}; {protocol}")
        # One source is cited in the heading; several are told apart row by row.
        cited = f"{citations[-1]}. {source.note}".strip() if len(sources) > 1 else ""
        notes += [source.note] if source.note and not cited else []
        rows += [
            Row(
                method=names.get(row.method.casefold(), row.method),
                label=row.method,
                supervision=row.supervision,
                data=source.data,
                protocol=protocol,
                cells={metric: Cell(value) for metric, value in zip(source.metrics, row.values, strict=True)},
                settings=row.settings,
                notes=tuple(filter(None, (cited, row.note))),
            )
            for row in source.rows
        ]
    columns = shown_columns(table, (key for row in rows for key in row.cells))
    if not (rows := [row for row in chosen(rows, table.rows) if row.cells.keys() & columns.keys()]):
        return []
    if all(source.digits is not None for source in sources):
        digits = max(source.digits or 0 for source in sources)
        columns = {key: column.model_copy(update={"digits": digits}) for key, column in columns.items()}
    heading = "Reported, not measured here" + (f": {citations[0]}" if len(sources) == 1 else "")
    block = Block("reported", heading, columns, rows, notes=notes)
    block.main_metric = main_metric(block, table.rank_by)
    return [block]
