"""Which rows belong in a table, in what order, and the commands that fill the missing ones."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from bench.registry import Registry, given_files, lookup
from bench.registry.settings import is_rate, scaled, with_preset
from bench.report.choice import command_name, normalised
from bench.report.grouping import BlockSamples
from bench.report.sheet import assignments
from bench.schema.methods import DOMAINS, Domain, Kind, Settings, Sweep
from bench.schema.records import Entry
from bench.schema.scoring import Benchmark
from bench.schema.tables import Table
from bench.support.files import results_folder

Identity = tuple[str, str, Settings]
"""A row's method, ablation and settings."""


@dataclass(frozen=True)
class Scope:
    registry: Registry
    table: Table
    results: Path

    @property
    def benchmark(self) -> Benchmark | None:
        return lookup("benchmark", self.table.benchmark, self.registry.benchmarks) if self.table.benchmark else None

    @property
    def sweep(self) -> Sweep | None:
        return lookup("sweep", self.table.sweep, self.registry.sweeps) if self.table.sweep else None

    @property
    def subject(self) -> str | None:
        """The one method that the table studies, if there is one."""
        return self.sweep.method if self.sweep else self.table.ablations

    @property
    def tested_on(self) -> Domain:
        return self.registry.tasks[self.benchmark.task].tested_on if self.benchmark else "target"

    def kind(self, task: str) -> Kind | None:
        return self.registry.tasks[task].kind if task in self.registry.tasks else None

    def holds(self, entry: Entry) -> bool:
        if entry.control or self.subject is None:
            return True
        if self.sweep and (entry.ablation or len(entry.settings.keys() & self.sweep.vary) > 1):
            return False
        return entry.method == self.subject

    def shows(self, group: BlockSamples) -> bool:
        """Whether the block has the data and the preset that the table keeps to."""
        table = self.table
        wanted = [(table.source, group.data.get("source")), (table.target, group.data.get("target"))]
        wanted.append((table.test, group.test))
        named = all(name is None or (data and name in (data.name, data.spec)) for name, data in wanted)
        return named and table.preset in (None, group.preset)

    @property
    def tasks(self) -> list[str]:
        return [self.benchmark.task] if self.benchmark else list(self.registry.tasks)

    def trainable(self, *tasks: str) -> dict[str, Identity]:
        """The rows that these tasks could have, by each name that chooses them."""
        rows: dict[str, Identity] = {}
        for name, method in self.registry.methods.items():
            if method.tasks.keys() & tasks and (method.control or self.subject in (None, name)):
                rows[method.label] = name, "", {}
                rows |= {command_name(name, ablation): (name, ablation, {}) for ablation in ("", *method.ablations)}
        return rows

    def position(self, entry: Entry) -> tuple[object, ...]:
        """The registry's order, then methods that are no longer installed; numeric settings by size."""
        method = self.registry.methods.get(entry.method)
        methods, ablations = list(self.registry.methods), ["", *(method.ablations if method else ())]
        return (
            methods.index(entry.method) if method else len(methods),
            entry.method,
            ablations.index(entry.ablation) if entry.ablation in ablations else len(ablations),
            entry.ablation,
            len(entry.settings),
            [
                (key, value if isinstance(value, int | float) else 0, str(value))
                for key, value in sorted(entry.settings.items())
            ],
        )

    def swept_defaults(self, task: str, preset: str | None) -> Settings:
        """The values that the swept settings have when they are not set."""
        if not self.sweep or self.sweep.method not in self.registry.methods:
            return {}
        values: Settings = {}
        for stage in self.registry.graph(self.sweep.method, task).values():
            stage = with_preset(stage, self.registry.presets[preset]) if preset in self.registry.presets else stage
            scale = stage.settings.get("lr_scale", 1)
            assert isinstance(scale, int | float)
            values |= {key: scaled(one, scale) if is_rate(key, one) else one for key, one in stage.settings.items()}
        return {key: values[key] for key in self.sweep.vary if key in values}

    def expected(self, task: str, preset: str | None) -> list[Identity]:
        """The rows that the table names, or else its standard ones."""
        if self.table.rows:
            known = {normalised(name): row for name, row in self.trainable(task).items()}
            return [known[name] for name in dict.fromkeys(map(normalised, self.table.rows)) if name in known]
        rows: list[Identity] = []
        for name, method in self.registry.methods.items():
            if task not in method.tasks:
                continue
            wanted = method.tasks[task].default and (method.control or self.subject is None)
            if not (wanted or name == self.subject):
                continue
            rows.append((name, "", {}))
            if name == self.table.ablations:
                rows += [(name, ablation, {}) for ablation in method.ablations]
            if self.sweep and name == self.sweep.method:
                own = self.swept_defaults(task, preset)
                for key, values in self.sweep.vary.items():
                    rows += [(name, "", {key: value}) for value in values if (key, value) not in own.items()]
        return rows

    def first_commands(self) -> list[str]:
        """Those that fill an empty table."""
        options = self.table.model_dump(include={"source", "target", "test", "preset"}, exclude_none=True)
        where = [word for option, value in options.items() for word in (f"--{option}", value)]
        return [self.command(row, task, where) for task in self.tasks for row in self.expected(task, None)]

    def missing(self, group: BlockSamples, present: list[Identity]) -> list[str]:
        if group.preset not in self.registry.presets:  # made elsewhere, or with a removed plugin's preset
            return []
        where = ["--preset", group.preset]
        for domain in DOMAINS:
            where += [f"--{domain}", group.data[domain].spec] if domain in group.data else []
        if group.test and group.foreign_test and group.test.spec != self.own_test_set(group.task):
            where += ["--test", group.test.spec]
        expected = self.expected(group.task, group.preset)
        # Only planning knows the target's weather, and whether a method that is tied to one can run there.
        variants = {row[0]: self.registry.methods[row[0]].tasks[group.task] for row in expected}
        expected = [row for row in expected if not variants[row[0]].weather]
        return [self.command(row, group.task, where) for row in expected if row not in present]

    def own_test_set(self, task: str) -> str | None:
        """The benchmark's dataset, if it serves only for testing; a run is scored on it without being asked."""
        known = self.registry.tasks.get(task)
        if (
            self.benchmark
            and known
            and self.benchmark.takes != "any"
            and self.benchmark.data not in (known.source, known.target)
        ):
            return self.benchmark.data
        return None

    def command(self, row: Identity, task: str, where: list[str]) -> str:
        method, ablation, settings = row
        words = ["bench"]
        if self.results.resolve() != results_folder().resolve():
            words += ["--results", str(self.results)]
        words += [word for file in given_files() for word in ("--registry", str(file))]
        words += ["train", method]
        if task != next(iter(self.registry.methods[method].tasks)):
            words += ["--task", task]
        if ablation:
            words += ["--ablation", ablation]
        for assignment in assignments(settings):
            words += ["--set", assignment]
        return shlex.join(words + where)
