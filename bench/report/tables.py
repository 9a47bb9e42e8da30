"""Build a table from the store, then print it, write its files or take it as a data frame."""

import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bench.errors import BenchError
from bench.registry import Registry, lookup
from bench.report import latex, measured, reported, samples, spreadsheet, text
from bench.report.choice import Choice, unknown_rows
from bench.report.grouping import by_block
from bench.report.remarks import FITTED
from bench.report.scope import Scope
from bench.report.sheet import Block, Sheet, standing_metrics
from bench.report.snapshot import Snapshot
from bench.schema.scoring import Benchmark
from bench.schema.tables import Table
from bench.store import Store
from bench.support.console import legible, notice
from bench.support.files import write_text

if TYPE_CHECKING:
    import pandas as pd


def benchmark_of(registry: Registry, name: str) -> Benchmark | None:
    table = lookup("table", name, registry.tables)
    return lookup("benchmark", table.benchmark, registry.benchmarks) if table.benchmark else None


def standard_caps(registry: Registry, name: str) -> tuple[float | None, ...]:
    benchmark = benchmark_of(registry, name)
    return benchmark.caps if benchmark and benchmark.caps else (None,)


def resolve(registry: Registry, name: str, cap: float | None, protocol: str | None) -> tuple[float | None, str | None]:
    """The cap and the protocol, checked, with the benchmark's first for each that is not given."""
    benchmark = benchmark_of(registry, name)
    first = standard_caps(registry, name)[0]
    if cap is not None and first is None:
        raise BenchError(f"The table '{name}' has no depth cap. Leave out --cap.")
    if cap is not None and not 0 < cap < math.inf:
        raise BenchError(f"--cap {cap:g} is not a distance. Give metres above 0, such as {first:g}.")
    if benchmark is None:
        if protocol is not None:
            raise BenchError(f"The table '{name}' has no protocols. Leave out --protocol.")
        return None, None
    protocol = protocol or next(iter(benchmark.protocols))
    lookup("protocol", protocol, benchmark.protocols)
    return cap or first, protocol


def views(registry: Registry, cap: float | None, protocol: str | None) -> list[tuple[str, float | None, str | None]]:
    """Every table at its standard caps. A cap or a protocol that is given applies to the tables that have one."""
    benchmarks = {name: benchmark_of(registry, name) for name in registry.tables}
    protocols = {name: benchmark.protocols if benchmark else {} for name, benchmark in benchmarks.items()}
    if protocol is not None:
        lookup("protocol", protocol, {key: value for known in protocols.values() for key, value in known.items()})
    found = []
    for name in registry.tables:
        caps = standard_caps(registry, name)
        caps = (cap,) if cap is not None and caps[0] is not None else caps
        found += [(name, one, protocol if protocol in protocols[name] else None) for one in caps]
    return found


def benchmarks_shown(registry: Registry, name: str, cap: float | None, protocol: str | None) -> list[str]:
    """The table's own benchmark, and those of its further ones that have this protocol and take a cap alike."""
    table = registry.tables[name]
    further = [
        key
        for key in table.also
        if protocol in registry.benchmarks[key].protocols and bool(registry.benchmarks[key].caps) == bool(cap)
    ]
    return [table.benchmark, *further] if table.benchmark else []


def on_demand(
    registry: Registry, store: Store, name: str, cap: float | None, protocol: str | None
) -> list[tuple[str, str, float | None]]:
    """Each benchmark, protocol and cap to score first: those that are not standard, and that an entry lacks."""
    cap, protocol = resolve(registry, name, cap, protocol)
    standard = cap in standard_caps(registry, name) and protocol == resolve(registry, name, None, None)[1]
    if standard or protocol is None:
        return []
    store = Snapshot.of(store)
    return [
        (benchmark, protocol, cap)
        for benchmark in benchmarks_shown(registry, name, cap, protocol)
        if not all(sample.metrics or sample.saved for sample in samples.scores(store, benchmark, protocol, cap))
    ]


def with_rows(registry: Registry, store: Store, name: str) -> str:
    """The table to show for a name: its task's general one, if this is the task's first and only that has rows."""
    if (benchmark := benchmark_of(registry, name)) is None or benchmark.takes != "published":
        return name
    own = [key for key, other in registry.benchmarks.items() if other.task == benchmark.task]
    entered = {entry.benchmark for entry in store.entries()}
    general = [
        key for key in own if registry.benchmarks[key].takes == "any" and key in entered & registry.tables.keys()
    ]
    if name != own[0] or name in entered or not general:
        return name
    notice(f"Nothing is measured on {benchmark.data} itself, so this is the table '{general[0]}'.")
    return general[0]


def build(
    registry: Registry,
    store: Store,
    name: str,
    cap: float | None = None,
    protocol: str | None = None,
    repeats: bool = True,
    table: Table | None = None,
) -> Sheet:
    """The table of what the store holds now. Nothing is scored or written.

    Without `repeats`, it leaves out the benchmarks that have tables of their own. `table` replaces the declared one.
    """
    cap, protocol = resolve(registry, name, cap, protocol)
    table, store = table or registry.tables[name], Snapshot.of(store)
    scope = Scope(registry, table, store.root)
    blocks = [] if table.benchmark else _blocks(scope, samples.costs(store))
    for benchmark in benchmarks_shown(registry, name, cap, protocol):
        assert protocol
        if benchmark != table.benchmark and not repeats and benchmark in registry.tables:
            continue
        found = samples.scores(store, benchmark, protocol, cap)
        if benchmark != table.benchmark:
            found = [replace(sample, protocol=f"{benchmark} {sample.protocol}") for sample in found]
        own = _blocks(replace(scope, table=table.model_copy(update={"benchmark": benchmark})), found)
        for block in own if registry.benchmarks[benchmark].protocols[protocol].diagnostic else ():
            block.heading += f"; {FITTED}"
        blocks += own
    commands = [] if blocks else scope.first_commands()
    blocks += reported.blocks(registry, name, table, cap)

    metrics = [*standing_metrics(table), *(key for block in blocks for key in block.columns)]
    metrics = list(dict.fromkeys(metrics))
    stem = name if cap is None else f"{name}-{cap:g}m"
    if protocol != resolve(registry, name, None, None)[1]:
        stem += f"-{protocol}"
    return Sheet(stem, table.title, metrics, blocks, commands)


def _blocks(scope: Scope, found: list[samples.Sample]) -> list[Block]:
    held = [sample for sample in found if scope.holds(sample.entry)]
    blocks = [measured.block(scope, group) for group in by_block(held, scope.tested_on) if scope.shows(group)]
    return [block for block in blocks if block.rows and block.columns]


def as_chosen(
    registry: Registry, store: Store, name: str, cap: float | None, protocol: str | None, choice: Choice
) -> Sheet:
    """The table with the user's rows, columns and labels, each checked against what it could show."""
    table, store = lookup("table", name, registry.tables), Snapshot.of(store)
    if choice != Choice() or table.rows or table.rename:
        unchosen = table.model_copy(update={"rows": (), "rename": {}, "other_columns": True})
        whole = build(registry, store, name, cap, protocol, table=unchosen)
        scope = Scope(registry, table, store.root)
        trainable = scope.trainable(*scope.tasks)
        table = choice.applied_to(table, whole, trainable)
        rows = [row for block in whole.blocks for row in block.rows]
        # A declared row may be predictions that are yet to be scored, so it is no error.
        for strange in unknown_rows(dict.fromkeys([*table.rows, *table.rename]), rows, trainable):
            notice(f"The table '{name}' names the row '{strange}', which is neither a method nor in {store.root}.")
    return build(registry, store, name, cap, protocol, table=table)


def explain_gaps(sheets: Iterable[Sheet]) -> None:
    """Say once, on standard error, why values were not measured and what would mend it."""
    subjects: dict[str, dict[str, None]] = {}
    for block in (block for sheet in sheets for block in sheet.blocks):
        for row in block.rows:
            if row.saved and not row.scored:
                remedy = "Repeat its `bench score --as` with this --protocol and --cap."
                subjects.setdefault(remedy, {})[row.method] = None
            for metric, column in block.columns.items():
                for cause in row.cells[metric].causes if metric in row.cells else ():
                    subjects.setdefault(cause, {})[column.label] = None
    for cause, labels in subjects.items():
        notice(legible(f"Not measured: {', '.join(labels)}. {cause}"))


def showing(registry: Registry, benchmark: str) -> str | None:
    """The main table of a benchmark: the one of its name, or else the first that has its blocks."""
    tables = {name: table for name, table in registry.tables.items() if benchmark in (table.benchmark, *table.also)}
    return benchmark if benchmark in tables else next(iter(tables), None)


def show(sheet: Sheet, ranked: bool = False) -> None:
    """Print the short form that follows training; if `ranked`, with rows in the order of the table's main metric."""
    click.echo(text.render(replace(sheet, blocks=[text.shortened(block) for block in sheet.blocks]), ranked))


def save(store: Store, sheet: Sheet) -> list[Path]:
    folder = store.root / "tables"
    files = {folder / f"{sheet.name}.csv": spreadsheet.render(sheet), folder / f"{sheet.name}.tex": latex.render(sheet)}
    for path, content in files.items():
        write_text(path, content)
    return list(files)


def write(registry: Registry, store: Store, name: str) -> list[Path]:
    """Write the table's CSV and LaTeX files at each of its standard caps."""
    store = Snapshot.of(store)
    return [path for cap in standard_caps(registry, name) for path in save(store, build(registry, store, name, cap))]


def data_frame(sheet: Sheet) -> "pd.DataFrame":
    """The CSV's rows and columns, with NaN where it has no number."""
    import pandas as pd  # importing it takes longer than making a table

    numeric = spreadsheet.numeric([sheet])
    frame = pd.DataFrame(list(spreadsheet.records(sheet)), columns=[*spreadsheet.FIELDS, *numeric, *spreadsheet.MARKS])
    return frame.astype({"seeds": "Int64", "rank": "Int64"} | dict.fromkeys(numeric, "float64"))
