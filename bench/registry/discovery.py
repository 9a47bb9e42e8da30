"""The installed plugins. One that is broken is named and left out, and the others stay usable."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import pluggy

from bench import hooks
from bench.errors import BenchError, unknown
from bench.support.console import notice, notice_once

HOOKS = [name for name in vars(hooks) if name.startswith("bench_")]


@cache
def plugins() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("bench")
    manager.add_hookspecs(hooks)
    entries: dict[str, EntryPoint] = {}
    for entry in sorted(entry_points(group="bench"), key=lambda entry: (entry.name != "builtin", entry.name)):
        if (first := entries.setdefault(entry.name, entry)) is not entry:
            raise BenchError(
                f"Two plugins are called '{entry.name}': {_origin(first)} and {_origin(entry)}. Uninstall one."
            )
    for name, entry in entries.items():
        try:
            manager.register(module := entry.load(), name=name)
            _check_hooks([caller.name for caller in manager.get_hookcallers(module) or ()])
        except (Exception, SystemExit) as error:
            if manager.has_plugin(name):
                manager.unregister(name=name)
            skip(name, error)
    return manager


def _origin(entry: EntryPoint) -> str:
    return f"{entry.value} of {entry.dist.name}" if entry.dist else entry.value


def _check_hooks(names: list[str]) -> None:
    if not names:
        raise BenchError("It has no function marked with @hookimpl.")
    for name in names:
        if name not in HOOKS:
            raise unknown("hook", name, HOOKS)


def skip(name: str, error: BaseException) -> None:
    notice(f"Skipping the plugin '{name}': {error if isinstance(error, BenchError) else repr(error)}")


def callers(hook: str) -> dict[str, pluggy.HookCaller]:
    """A caller of the hook for each plugin that has it, by name, so that one that fails stops no other."""
    manager = plugins()
    found = {one.plugin_name: one.plugin for one in getattr(manager.hook, hook).get_hookimpls()}
    return {name: manager.subset_hook_caller(hook, manager.get_plugins() - {plugin}) for name, plugin in found.items()}


def emit(event: str, folder: Path, values: Mapping[str, float], settings: Mapping[str, Any]) -> None:
    """Tell each logger of a training event, in pluggy's order. One that fails does not stop the training."""
    for name, call in reversed(callers("bench_event").items()):
        try:
            call(event=event, folder=folder, values=dict(values), settings=dict(settings))
        except (Exception, SystemExit) as error:
            notice_once(f"Training goes on, but the logger of the plugin '{name}' failed: {error!r}")
