"""A plugin's source code: where it is, and a hash of it, so that edited code never gets the old code's results."""

import ast
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bench.console import notice
from bench.errors import BenchError
from bench.files import digest, file_digest

OWN = {"bench", "bench_plugins"}  # their declared versions stand for their code

_planned: dict[str, str] = {}
_notice_once = cache(notice)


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


def on_disk(path: str) -> str | None:
    """A hash of the package that `module:name` is in, and of the plugins and uninstalled code that it imports.

    None if the package is bench's own or is not there.
    """
    if (package := package_of(path)) in OWN or not (files := files_of(package)):
        return None
    seen = {package, *OWN, *sys.stdlib_module_names}
    for file in files:  # it grows as imports are followed
        for name in sorted(_imports(file) - seen):
            seen.add(name)
            if name in _plugin_packages(*sys.path) or not _is_library(name):
                files += files_of(name)
    return digest([file_digest(file) for file in files])


def in_use(path: str) -> str | None:
    """The hash of the code that this process would run. Python does not load an edited module again."""
    if package_of(path) in OWN:
        return None
    if (code := on_disk(path)) is None:
        raise BenchError(f"{path} is in '{package_of(path)}', which is neither installed nor beside a --registry file.")
    module = module_of(path)
    if module in sys.modules and _planned.get(module, code) != code:
        raise BenchError(
            f"The code of {path} was edited after it was loaded. Run the command again, or restart Python."
        )
    _planned[module] = code
    return code


def hashes(paths: Iterable[str]) -> dict[str, str]:
    """Those of the outside code among the paths, for a record to keep."""
    return {path: code for path in dict.fromkeys(paths) if (code := in_use(path))}


def current(recorded: Mapping[str, str]) -> bool:
    """Whether a record is from today's code. One whose plugin is no longer there stands."""
    edited = [path for path, code in recorded.items() if on_disk(path) not in (None, code)]
    for path in edited:
        _notice_once(f"Leaving out the results of an earlier version of {path}.")
    return not edited


def imported(path: str) -> Any:
    try:
        return resolve_name(path)
    except Exception as error:
        raise BenchError(f"{path} cannot be imported: {error!r}") from error


@cache
def _plugin_packages(*search_path: str) -> set[str]:
    return {package_of(entry.value) for entry in entry_points(group="bench")}


def _imports(file: Path) -> set[str]:
    names: set[str] = set()
    with suppress(SyntaxError, ValueError):  # importing the file reports them
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return set(map(package_of, names))


def _is_library(package: str) -> bool:
    with suppress(ValueError):
        if spec := find_spec(package):
            places = spec.submodule_search_locations or [spec.origin or ""]
            return any({"site-packages", "dist-packages"} & set(Path(place).parts) for place in places)
    return True
