"""Everything that plugins declare, merged and validated. No method's code is imported until it is used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

import pluggy
from pydantic import Field, ValidationError
from ruamel.yaml import YAML, YAMLError

from bench import hooks
from bench.console import notice
from bench.errors import BenchError, unknown
from bench.schema.base import Model, Name
from bench.schema.methods import Method, Preset, Stage, Sweep, Task
from bench.schema.scoring import Benchmark
from bench.schema.tables import Table

T = TypeVar("T")


class Declarations(Model):
    """The sections of a registry file."""

    tasks: dict[Name, Task] = Field(default_factory=dict)
    presets: dict[Name, Preset] = Field(default_factory=dict)
    stages: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    methods: dict[Name, Method] = Field(default_factory=dict)
    sweeps: dict[Name, Sweep] = Field(default_factory=dict)
    benchmarks: dict[Name, Benchmark] = Field(default_factory=dict)
    tables: dict[Name, Table] = Field(default_factory=dict)


@dataclass
class Registry:
    tasks: dict[str, Task] = field(default_factory=dict)
    presets: dict[str, Preset] = field(default_factory=dict)
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    methods: dict[str, Method] = field(default_factory=dict)
    sweeps: dict[str, Sweep] = field(default_factory=dict)
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    origins: dict[tuple[str, str], Path] = field(default_factory=dict)
    """The file that declared each (section, name)."""

    def add(self, path: Path, declarations: Declarations) -> None:
        for section, declared in declarations:
            for name in declared:
                if (first := self.origins.setdefault((section, name), path)) != path:
                    raise BenchError(f"'{name}' is among the {section} of both {first} and {path}. Rename one.")
            getattr(self, section).update(declared)

    def method_name(self, text: str) -> str:
        """The method that a name or a printed label stands for, in any letter case."""
        names = {method.label.casefold(): name for name, method in self.methods.items()}
        names |= {name: name for name in self.methods}
        if text.casefold() not in names:
            raise unknown("method", text, self.methods)
        return names[text.casefold()]

    def methods_for(self, task: str) -> list[str]:
        return [name for name, method in self.methods.items() if task in method.tasks]

    def graph(self, method: str, task: str, paired: bool = True) -> dict[str, Stage]:
        """A method's stages in training order."""
        stages = self.methods[method].variant(task, paired).stages
        try:
            return {name: Stage.model_validate(self._inherit(stage)) for name, stage in stages.items()}
        except ValidationError as error:
            raise BenchError(f"Method '{method}' in {self.origins['methods', method]}: {explain(error)}") from error

    def _inherit(self, stage: Mapping[str, Any], seen: tuple[str, ...] = ()) -> dict[str, Any]:
        own = dict(stage)
        if (base := own.pop("use", None)) is None:
            return own
        if base in seen:
            raise BenchError(f"The stage '{base}' uses itself, through {' and '.join(seen)}.")
        merged = self._inherit(lookup("stage", base, self.stages), (*seen, base))
        for key, value in own.items():
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
        return merged


def lookup(kind: str, name: str, among: Mapping[str, T]) -> T:
    if name not in among:
        raise unknown(kind, name, among)
    return among[name]


def explain(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())


def read(path: Path) -> Declarations:
    try:
        return Declarations.model_validate(YAML(typ="safe").load(path) or {})
    except YAMLError as error:
        raise BenchError(f"{path} is not valid YAML: {error}") from error
    except ValidationError as error:
        raise BenchError(f"{path}: {explain(error)}") from error


@cache
def plugins() -> pluggy.PluginManager:
    """The installed plugins, loaded one by one so that a broken one leaves the others usable."""
    manager = pluggy.PluginManager("bench")
    manager.add_hookspecs(hooks)
    for entry in sorted(entry_points(group="bench"), key=lambda entry: (entry.name != "builtin", entry.value)):
        try:
            manager.register(entry.load(), name=entry.value)
        except Exception as error:
            notice(f"Skipping the plugin '{entry.name}' ({entry.value}): {error!r}")
    return manager


@cache
def load() -> Registry:
    registry = Registry()
    for plugin in plugins().hook.bench_registry.get_hookimpls():
        try:
            paths: Any = plugin.function()
            files = {Path(path): read(Path(path)) for path in paths}
        except Exception as error:
            notice(f"Skipping the plugin '{plugin.plugin_name}': {error}")
            continue
        for path, declarations in files.items():
            registry.add(path, declarations)
    return registry
