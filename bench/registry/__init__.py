"""Everything that plugins declare, merged and validated. No method's code is imported until it is used."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy as shallow_copy
from dataclasses import dataclass, field
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Discriminator, Field, Tag, ValidationError
from ruamel.yaml import YAML, YAMLError

from bench.errors import BenchError, unknown
from bench.registry import discovery, plugin_code
from bench.registry.extending import RESERVED, extended, merged, outline, with_params
from bench.schema.base import ImportPath, Name, Schema
from bench.schema.data import Classes, ClassSet
from bench.schema.methods import (
    DOMAINS,
    Defaults,
    DepthEstimator,
    Domain,
    Extension,
    Method,
    Preset,
    Settings,
    Stage,
    Sweep,
    Task,
)
from bench.schema.scoring import Benchmark, Protocol
from bench.schema.tables import Column, Table

T = TypeVar("T")

FILES = "BENCH_REGISTRY"
"""The variable that lists further registry files, as PATH lists folders. Worker processes inherit it."""

DeclaredMethod = Annotated[
    Annotated[Method, Tag("method")] | Annotated[Extension, Tag("extension")],
    Discriminator(lambda fields: "extension" if isinstance(fields, dict) and "extends" in fields else "method"),
]


class Declarations(Schema):
    """The sections of a registry file."""

    defaults: Defaults | None = None
    classes: dict[Name, ClassSet] = Field(default_factory=dict)
    tasks: dict[Name, Task] = Field(default_factory=dict)
    presets: dict[Name, Preset] = Field(default_factory=dict)
    stages: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    methods: dict[Name, DeclaredMethod] = Field(default_factory=dict)
    sweeps: dict[Name, Sweep] = Field(default_factory=dict)
    benchmarks: dict[Name, Benchmark] = Field(default_factory=dict)
    tables: dict[Name, Table] = Field(default_factory=dict)
    layouts: dict[Name, ImportPath] = Field(default_factory=dict)
    """Each is a `bench.data.layouts.base.Layout`."""
    depth_sources: dict[Name, DepthEstimator] = Field(default_factory=dict)
    protocols: dict[Name, dict[Name, Protocol]] = Field(default_factory=dict)
    """Further protocols, by benchmark."""
    columns: dict[Name, dict[str, Column]] = Field(default_factory=dict)
    """Further columns, by table."""


class Clash(BenchError):
    """Neither of two plugins is skipped for it, since the user could then get the one while meaning the other."""


@dataclass
class Registry:
    defaults: Defaults = field(default_factory=Defaults)
    classes: dict[str, ClassSet] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    presets: dict[str, Preset] = field(default_factory=dict)
    stages: dict[str, dict[str, Any]] = field(default_factory=dict)
    methods: dict[str, Method] = field(default_factory=dict)
    sweeps: dict[str, Sweep] = field(default_factory=dict)
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    layouts: dict[str, str] = field(default_factory=dict)
    depth_sources: dict[str, DepthEstimator] = field(default_factory=dict)
    origins: dict[tuple[str, str], Path] = field(default_factory=dict)
    """The file that declared each (section, name)."""
    plugins: dict[Path, str] = field(default_factory=dict)
    """The installed plugin that each file belongs to."""
    extensions: dict[str, Extension] = field(default_factory=dict)
    """The methods that extend another, as they were declared."""

    def plus(self, files: Mapping[Path, Declarations]) -> "Registry":
        """A copy that has these files too. Each may refer to what those before it declare."""
        copy = Registry(**{section: shallow_copy(declared) for section, declared in vars(self).items()})
        for path, declarations in files.items():
            try:
                copy._add(path, declarations)
                copy._check(path, declarations)
            except Clash:
                raise
            except BenchError as error:
                raise BenchError(f"{path}: {error}") from error
        return copy

    def _add(self, path: Path, declarations: Declarations) -> None:
        for section, declared in declarations:
            if section not in ("defaults", "protocols", "columns"):
                self._claim(path, section, declared)
                getattr(self, section).update(declared)
        if declarations.defaults:
            self._claim(path, "sections", {"defaults": None})
            self.defaults = declarations.defaults
        self._lend_methods(declarations)
        self._extend(declarations)
        self._lend_methods(declarations)
        # Commands take a method's label as they take its name.
        for name in declarations.methods:
            label = self.methods[name].label.casefold()
            for other, method in self.methods.items():
                if other != name and ({name, label} & {other, method.label.casefold()}):
                    first = self.origins["methods", other]
                    raise Clash(f"The methods '{other}' in {first} and '{name}' in {path} share a label. Change one.")
        for name, protocols in declarations.protocols.items():
            benchmark = lookup("benchmark", name, self.benchmarks)
            self._claim_parts(path, "benchmarks", name, benchmark.protocols, protocols)
            self.benchmarks[name] = benchmark.model_copy(update={"protocols": benchmark.protocols | protocols})
        for name, columns in declarations.columns.items():
            table = lookup("table", name, self.tables)
            self._claim_parts(path, "tables", name, table.columns, columns)
            optional = {key: column.model_copy(update={"optional": True}) for key, column in columns.items()}
            self.tables[name] = table.model_copy(update={"columns": table.columns | optional})

    def _claim(self, path: Path, section: str, names: Mapping[str, object]) -> None:
        for name in names:
            if (first := self.origins.setdefault((section, name), path)) != path:
                raise Clash(f"'{name}' is among the {section} of both {first} and {path}. Rename one.")

    def _claim_parts(self, path: Path, section: str, name: str, old: Mapping[str, T], new: Mapping[str, T]) -> None:
        parts = f"{'protocols' if section == 'benchmarks' else 'columns'} for {name}"
        self.origins = {(parts, part): self.origins[section, name] for part in old} | self.origins
        self._claim(path, parts, new)

    def _lend_methods(self, declarations: Declarations) -> None:
        """Give each task that is `like` another that one's fields and methods."""
        for name, task in declarations.tasks.items():
            if task.like:
                base = lookup("task", task.like, self.tasks)
                inherited = {key: getattr(base, key) for key in {"kind", "truth", "classes"} - task.model_fields_set}
                self.tasks[name] = task.model_copy(update=inherited | {"settings": base.settings | task.settings})
        for name, task in self.tasks.items():
            for key, method in self.methods.items():
                if isinstance(method, Method) and task.like in method.tasks and name not in method.tasks:
                    self.methods[key] = method.model_copy(
                        update={"tasks": method.tasks | {name: method.tasks[task.like]}}
                    )

    def _extend(self, declarations: Declarations) -> None:
        extensions = {name: own for name, own in declarations.methods.items() if isinstance(own, Extension)}
        try:
            order = list(TopologicalSorter({name: [own.extends] for name, own in extensions.items()}).static_order())
        except CycleError as error:
            raise BenchError(f"A method extends itself: {' extends '.join(reversed(error.args[1]))}.") from error
        for name in filter(extensions.__contains__, order):
            base = lookup("method to extend", extensions[name].extends, self.methods)
            for task in extensions[name].tasks:
                lookup(f"{base.label} task", task, base.tasks)
            self.methods[name] = extended(base, extensions[name])
        self.extensions |= extensions

    def _check(self, path: Path, declarations: Declarations) -> None:
        """What a file refers to must exist, or it would break commands that have nothing to do with it."""
        for benchmark in declarations.benchmarks.values():
            lookup("task", benchmark.task, self.tasks)
        users: list[Task | Benchmark] = [*declarations.tasks.values(), *declarations.benchmarks.values()]
        for user in users:
            if user.classes:
                self.class_set(user.classes)
        for sweep in declarations.sweeps.values():
            lookup("method", sweep.method, self.methods)
        for table in declarations.tables.values():
            for name in filter(None, [table.benchmark, *table.also]):
                lookup("benchmark", name, self.benchmarks)
            if table.sweep:
                lookup("sweep", table.sweep, self.sweeps)
            if table.ablations:
                lookup("method", table.ablations, self.methods)
        for package in set(map(plugin_code.package_of, self._code(declarations))) - plugin_code.OWN:
            if not (files := plugin_code.files_of(package)):
                raise BenchError(f"The module '{package}' is neither installed nor beside a --registry file.")
            beside = path.with_name(f"{package}.py")
            if beside.exists() and not path.with_name("__init__.py").exists() and not beside.samefile(files[0]):
                raise Clash(f"Python would load {files[0]} in place of {beside}. Rename the latter.")

    def _code(self, declarations: Declarations) -> Iterator[str]:
        for name in declarations.methods:
            for task in self.methods[name].tasks:
                lookup("task", task, self.tasks)
                for paired in True, False:
                    yield from (stage.objective for stage in self.graph(name, task, paired).values())
        for protocols in *(own.protocols for own in declarations.benchmarks.values()), *declarations.protocols.values():
            yield from (protocol.scorer for protocol in protocols.values())
        yield from declarations.layouts.values()
        yield from (source.load for source in declarations.depth_sources.values())

    def method_name(self, text: str) -> str:
        """The method that a name or a printed label stands for, in any letter case."""
        names = {method.label.casefold(): name for name, method in self.methods.items()}
        names |= {name: name for name in self.methods}
        if text.casefold() not in names:
            raise unknown("method", text, self.methods)
        return names[text.casefold()]

    def class_set(self, name: str) -> Classes:
        return tuple(lookup("class set", name, self.classes))

    def dataset_names(self) -> dict[str, Domain]:
        """The names that tasks and benchmarks look for, each with the side that it first stands on."""
        names: dict[str, Domain] = {}
        for task in self.tasks.values():
            names = {task.dataset(domain): domain for domain in DOMAINS} | names
        for benchmark in self.benchmarks.values():
            if benchmark.data:
                names.setdefault(benchmark.data, self.tasks[benchmark.task].tested_on)
        return names

    def tasks_of(self, *kinds: str) -> list[str]:
        return [name for name, task in self.tasks.items() if task.kind in kinds]

    def methods_for(self, task: str) -> list[str]:
        return [name for name, method in self.methods.items() if task in method.tasks]

    def graph(self, method: str, task: str, paired: bool = True) -> dict[str, Stage]:
        """A method's stages in training order."""
        stages = self.methods[method].variant(task, paired).stages
        graph = {}
        for name, stage in stages.items():
            try:
                graph[name] = with_params(Stage.model_validate(self._with_arguments(stage)))
            except ValidationError as error:
                raise BenchError(f"The stage '{name}' of the method '{method}': {explain(error)}") from error
        return graph

    def is_builtin(self, section: str, name: str) -> bool:
        return self.plugins.get(self.origins[section, name]) == "builtin"

    def outside_settings(self, method: str, task: str, paired: bool = True) -> dict[str, Settings]:
        """By stage, the settings that users' files and outside plugins wrote, without those from built-in stages."""
        written = self._outside_method(method)
        while task not in written.tasks:
            task = str(self.tasks[task].like)
        stages = written.variant(task, paired).stages
        return {name: self._outside_stage(stage) for name, stage in stages.items()}

    def _outside_method(self, name: str) -> Method:
        if self.is_builtin("methods", name):
            return outline(self.methods[name])
        if extension := self.extensions.get(name):
            return extended(self._outside_method(extension.extends), extension)
        return self.methods[name]

    def _outside_stage(self, stage: Mapping[str, Any]) -> Settings:
        base, own = stage.get("use"), {**stage.get("settings", {}), **stage.get("params", {})}
        if base is None or self.is_builtin("stages", str(base)):
            return own
        return self._outside_stage(self.stages[str(base)]) | own

    def _with_arguments(self, stage: Mapping[str, Any]) -> dict[str, Any]:
        """The stage's fields. A setting that it writes itself and that its objective asks for by name is a param."""
        whole, written = self._inherit(stage), stage.get("settings")
        if not isinstance(written, dict) or not (contested := RESERVED & written.keys() - {"size"}):
            return whole
        own = contested & plugin_code.arguments(str(whole.get("objective")))
        moved = {"settings": {key: value for key, value in written.items() if key not in own}}
        return (
            self._inherit(merged({"params": {key: written[key] for key in own}}, {**stage, **moved})) if own else whole
        )

    def _inherit(self, stage: Mapping[str, Any], seen: tuple[str, ...] = ()) -> dict[str, Any]:
        own = dict(stage)
        if (base := own.pop("use", None)) is None:
            return own
        if base in seen:
            raise BenchError(f"The stage '{base}' uses itself, through {' and '.join(seen)}.")
        return merged(self._inherit(lookup("stage", str(base), self.stages), (*seen, base)), own)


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
def installed() -> Registry:
    pending: dict[str, dict[Path, Declarations]] = {}
    for name, call in discovery.callers("bench_registry").items():
        try:
            pending[name] = {Path(path).resolve(): read(Path(path)) for paths in call() for path in paths}
        except Exception as error:
            discovery.skip(name, error)

    # A plugin may build on another, so those that fail are tried again as long as any succeeds.
    registry = Registry(plugins={path: name for name, files in pending.items() for path in files})
    while True:
        faults = {}
        for name, files in pending.items():
            try:
                registry = registry.plus(files)
            except Clash:
                raise
            except BenchError as error:
                faults[name] = error
        if len(faults) == len(pending):
            break
        pending = {name: pending[name] for name in faults}
    for name, fault in faults.items():
        discovery.skip(name, fault)
    return registry


@contextmanager
def using(paths: Iterable[Path]) -> Iterator[None]:
    """Add registry files, for this process and those that it starts."""
    before = os.environ.get(FILES, "")
    os.environ[FILES] = os.pathsep.join(filter(None, [before, *(str(path.expanduser().resolve()) for path in paths)]))
    try:
        yield
    finally:
        os.environ[FILES] = before


def given_files() -> list[Path]:
    """Those of --registry and BENCH_REGISTRY."""
    return [Path(text).expanduser().resolve() for text in os.environ.get(FILES, "").split(os.pathsep) if text]


def load() -> Registry:
    """What is installed, and the files that BENCH_REGISTRY lists. A fault in one of those is an error."""
    registry = installed()
    for path in given_files():
        if not path.is_file():
            raise BenchError(f"{path} is not a file. Mend --registry or {FILES}.")
        if path not in registry.origins.values():
            # Last on the path, so that no file beside it takes the place of a library.
            root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
            if str(root) not in sys.path:
                sys.path.append(str(root))
            registry = registry.plus({path: read(path)})
    return registry
