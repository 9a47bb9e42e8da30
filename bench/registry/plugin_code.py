"""A plugin's source code: where it is, and a hash of it, so that edited code never gets the old code's results."""

import ast
import hashlib
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from bench.errors import BenchError
from bench.schema import migration
from bench.support.console import notice_once
from bench.support.files import digest, write_text

OWN = {"bench", "bench_plugins"}  # their declared versions stand for their code

_planned: dict[str, str] = {}


def module_of(path: str) -> str:
    return path.partition(":")[0]


def package_of(path: str) -> str:
    return module_of(path).partition(".")[0]


def files_of(package: str) -> list[Path]:
    """The files of a top-level package or module, found without importing it."""
    try:
        spec = find_spec(package)
    except ValueError:  # a script or a notebook has no spec
        return []
    if spec is None:
        return []
    if spec.submodule_search_locations is None:
        return [Path(spec.origin)] if spec.has_location and spec.origin else []
    # An editor's backups and locks, such as .ipynb_checkpoints/, are not code.
    return [
        file
        for folder in spec.submodule_search_locations
        for file in sorted(Path(folder).rglob("*.py"))
        if not any(part.startswith(".") for part in file.relative_to(folder).parts)
    ]


class Hashes(NamedTuple):
    syntax: str
    """Blind to comments, docstrings and formatting."""
    text: str
    """Of the files' bytes, by which format 1 knew the code."""


def on_disk(path: str) -> Hashes | None:
    """The hashes of the package that `module:name` is in, and of the plugins and uninstalled code that it imports.

    None if the package is bench's own or is not there.
    """
    if (package := package_of(path)) in OWN or not (files := files_of(package)):
        return None
    seen, parsed = {package, *OWN, *sys.stdlib_module_names}, []
    for file in files:  # it grows as imports are followed
        hashes, imports = _parse(file.read_bytes())
        parsed.append(hashes)
        for name in sorted(imports - seen):
            seen.add(name)
            if name in _plugin_packages(*sys.path) or not _is_library(name):
                files += files_of(name)
    return Hashes(digest([one.syntax for one in parsed]), digest([one.text for one in parsed]))


def in_use(path: str) -> Hashes | None:
    """The hashes of the code that this process would run. Python does not load an edited module again."""
    if package_of(path) in OWN:
        return None
    if (code := on_disk(path)) is None:
        raise BenchError(f"{path} is in '{package_of(path)}', which is neither installed nor beside a --registry file.")
    module = module_of(path)
    if module in sys.modules and _planned.get(module, code.syntax) != code.syntax:
        raise BenchError(
            f"The code of {path} was edited after it was loaded. Run the command again, or restart Python."
        )
    _planned[module] = code.syntax
    return code


@dataclass
class CodeIds:
    """What one store calls each version of outside code.

    That is the hash of its syntax. A store with stages of format 1, whose ids hold the hash of the text, goes on using
    the text that it first sees with each syntax. Either is noted in `code/`, so that merging stores changes no id.
    """

    results: Path
    _on_disk: Callable[[str], Hashes | None] = field(default_factory=lambda: cache(on_disk))

    def of(self, path: str) -> str | None:
        """The id of the code that this process would run, or None for bench's own."""
        code = in_use(path)
        return self._id(code) if code else None

    def of_all(self, paths: Iterable[str]) -> dict[str, str]:
        """Those of the outside code among the paths, for a record to keep."""
        return {path: code for path in dict.fromkeys(paths) if (code := self.of(path))}

    def current(self, recorded: Mapping[str, str]) -> bool:
        """Whether a record is from today's code. One whose plugin is no longer there stands."""
        for path, stored in recorded.items():
            if (code := self._on_disk(path)) and stored not in (self._id(code), *code):
                notice_once(f"Leaving out the results of an earlier version of {path}.")
                return False
        return True

    def _id(self, code: Hashes) -> str:
        note = self.results / "code" / code.syntax
        if note.exists():
            return note.read_text(encoding="utf-8")
        chosen = code.text if self._knows_by_text else code.syntax
        if (self.results / "stages").is_dir():
            with suppress(OSError):  # the store may be read-only
                write_text(note, chosen)
        return chosen

    @cached_property
    def _knows_by_text(self) -> bool:
        return migration.has_first_format(self.results)


def arguments(path: str) -> set[str]:
    """The names that an outside class's constructor spells out, or those of its bases in the same package.

    They are read from the source, since planning imports no method.
    """
    if package_of(path) in OWN:
        return set()
    classes = {
        name: found for file in files_of(package_of(path)) for name, found in _classes(file.read_bytes()).items()
    }
    waiting, names = [path.partition(":")[2]], set[str]()
    while waiting:
        own, bases = classes.pop(waiting.pop(), ([], []))
        names.update(own)
        waiting += bases
    return names


@lru_cache(maxsize=1024)
def _classes(source: bytes) -> dict[str, tuple[list[str], list[str]]]:
    """Each class of a file, with its constructor's arguments and its bases."""
    found = {}
    with suppress(SyntaxError, ValueError):  # importing the file reports them
        for node in (node for node in ast.parse(source).body if isinstance(node, ast.ClassDef)):
            inits = [one.args for one in node.body if isinstance(one, ast.FunctionDef) and one.name == "__init__"]
            own = [argument.arg for init in inits for argument in (*init.args, *init.kwonlyargs)]
            found[node.name] = own, [ast.unparse(base).rpartition(".")[2] for base in node.bases]
    return found


def imported(path: str) -> Any:
    try:
        return resolve_name(path)
    except Exception as error:
        raise BenchError(f"{path} cannot be imported: {error!r}") from error


@cache
def _plugin_packages(*search_path: str) -> set[str]:
    return {package_of(entry.value) for entry in entry_points(group="bench")}


@lru_cache(maxsize=1024)
def _parse(source: bytes) -> tuple[Hashes, frozenset[str]]:
    """One file's hashes, and the packages that it imports."""
    text = hashlib.sha256(source).hexdigest()
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # importing the file reports them
        return Hashes(text, text), frozenset()
    names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return Hashes(digest(_outline(tree)), text), frozenset(map(package_of, names))


def _outline(node: object) -> object:
    """A syntax tree as plain values. Unlike `ast.dump` it omits empty fields, which differ between Python versions."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = {name: _outline(value) for name, value in ast.iter_fields(node)}
        return [type(node).__name__, {name: value for name, value in fields.items() if value not in (None, [])}]
    if isinstance(node, list):
        return [_outline(item) for item in node if not _does_nothing(item)]
    return node


def _does_nothing(node: object) -> bool:
    """Whether it is a docstring, `pass` or `...`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _is_library(package: str) -> bool:
    with suppress(ValueError):
        if spec := find_spec(package):
            places = spec.submodule_search_locations or [spec.origin or ""]
            return any({"site-packages", "dist-packages"} & set(Path(place).parts) for place in places)
    return True
