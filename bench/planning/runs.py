"""Choosing one of the store's finished runs. It needs neither the training data nor torch."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pydantic import JsonValue

from bench.errors import BenchError
from bench.planning import depth_sources
from bench.planning.selection import Selection, split_name, task_of
from bench.planning.workspace import Workspace
from bench.registry import lookup, settings
from bench.schema.methods import Stage
from bench.schema.records import DataRef, Entry, StageConfig
from bench.store import Store

ANY_SEED = -1
"""As a selection's seed, where the user gave none."""


def choose(
    workspace: Workspace, method: str, selection: Selection, run_id: str | None = None, tasks: Collection[str] = ()
) -> Entry:
    """The one finished run that matches, among those for `tasks` if given. A run's id is its last stage's.

    A method that trains nothing needs no run. The setting `depth` rules no run out, since new input may need another
    source than training had.
    """
    name, ablation = split_name(workspace.registry, method)
    selection = replace(selection, ablation=ablation or selection.ablation)
    allowed = _tasks(workspace, name, selection.task, tasks)
    if run_id is None and trains_nothing(workspace, name, allowed[0]):
        return _untrained(workspace, name, allowed[0], selection)[0]

    own = {entry.stages[-1]: entry for entry in workspace.store.entries() if entry.method == name}
    finished = [
        entry
        for run, entry in own.items()
        if entry.task in allowed and (folder := workspace.store.find(run)) and folder.done
    ]
    if not finished:
        task = f" --task {allowed[0]}" if len(workspace.registry.methods[name].tasks) > 1 else ""
        raise BenchError(f"{workspace.store.root} has no finished run of {name}. Run `bench train {name}{task}` first.")
    found = [
        entry for entry in finished if run_id in (None, entry.stages[-1]) and _matches(workspace, entry, selection)
    ]
    if not found:
        graphs = [workspace.registry.graph(name, task, paired) for task in allowed for paired in (True, False)]
        known = {key for graph in graphs for key in settings.settable(graph)} | {
            key for one in finished for key in one.settings
        }
        for key in selection.settings.keys() - known - {"depth"} - workspace.registry.tasks[allowed[0]].settings.keys():
            raise settings.unknown_setting(key, known)
        subject = f"has the id '{run_id}' and " if run_id else ""
        raise BenchError(f"No finished run of {name} {subject}matches these options. There are:{_listed(finished)}")
    first = min(allowed.index(entry.task) for entry in found)
    found = [entry for entry in found if entry.task == allowed[first]]
    found = _preferring(found, lambda entry: not entry.ablation)
    if "depth" in selection.settings:
        found = _preferring(found, lambda entry: entry.settings.get("depth") == selection.settings["depth"])
    if len(found) > 1:
        raise BenchError(f"{len(found)} finished runs of {name} match. Choose one with --run ID:{_listed(found)}")
    return found[0]


def config_of(workspace: Workspace, entry: Entry) -> StageConfig:
    """The stage that predicts."""
    if folder := workspace.store.find(entry.stages[-1]):
        return folder.config()
    selection = Selection(preset=entry.preset, ablation=entry.ablation, settings=entry.settings)
    return _untrained(workspace, entry.method, entry.task, selection)[1]


def lineage(store: Store, config: StageConfig) -> Iterator[StageConfig]:
    """A stage and all that went into it: the stages that it starts from, and the stored runs that give it depth."""
    yield config
    if config.depth and config.depth.kind == "run" and (folder := store.find(config.depth.spec)):
        yield from lineage(store, folder.config())
    for given in config.inputs.values():
        yield from lineage(store, given.stage)


def trains_nothing(workspace: Workspace, method: str, task: str) -> bool:
    return not any(stage.reads or stage.inputs for stage in workspace.registry.graph(method, task).values())


def describe(entry: Entry) -> str:
    data = " -> ".join(data.name for data in entry.data.values())
    changed = [f"{key}={shlex.quote(str(value))}" for key, value in entry.settings.items()]
    return ", ".join([entry.label, entry.task, data, f"preset {entry.preset}", f"seed {entry.seed}", *changed])


def _listed(entries: list[Entry]) -> str:
    return "".join(f"\n  {entry.stages[-1]}  {describe(entry)}" for entry in entries)


def _preferring(entries: list[Entry], wanted: Callable[[Entry], bool]) -> list[Entry]:
    return list(filter(wanted, entries)) or entries


def _tasks(workspace: Workspace, name: str, given: str | None, usable: Collection[str]) -> list[str]:
    task_of(workspace.registry, [name], given)
    own = [given] if given else list(workspace.registry.methods[name].tasks)
    if allowed := [task for task in own if not usable or task in usable]:
        return allowed
    raise BenchError(
        f"This needs a method for {' or '.join(usable)}, and got {name} for {' and '.join(own)}. "
        "`bench list` shows each method's tasks."
    )


def _matches(workspace: Workspace, entry: Entry, selection: Selection) -> bool:
    data: list[tuple[str | None, DataRef | None]] = [
        (selection.source, entry.data.get("source")),
        (selection.target, entry.data.get("target")),
    ]
    return (
        selection.preset in (None, entry.preset)
        and selection.seed in (ANY_SEED, entry.seed)
        and (selection.ablation is None or selection.ablation.lower() == entry.ablation)
        and all(spec is None or (ref is not None and _names(workspace, spec, ref)) for spec, ref in data)
        and all(_has(workspace, entry, key, selection.settings) for key in selection.settings if key != "depth")
    )


def _names(workspace: Workspace, spec: str, data: DataRef) -> bool:
    folder = str(Path(spec).expanduser().resolve())
    return spec in (data.spec, data.name) or folder in (data.spec, str(workspace.catalog.paths().get(data.spec)))


def _has(workspace: Workspace, entry: Entry, key: str, given: Mapping[str, JsonValue]) -> bool:
    """Whether the run was trained with this setting, be it the user's or the preset's."""
    if key == "translator":
        return workspace.registry.method_name(str(given[key])) == entry.settings.get(key, "cyclegan")
    stage_name, _, own = key.rpartition(".")
    checks = []
    for config in (folder.config() for run in entry.stages if (folder := workspace.store.find(run))):
        values = config.recipe.model_dump(mode="json") | config.params
        stage = Stage(objective=config.objective, settings=values)
        if own in values and stage_name in ("", config.name):
            wanted, value = settings.convert(stage, own, given[key]), values[own]
            if settings.is_rate(own, value) and not settings.reaching(given, config.name, "lr_scale"):
                checks.append(settings.scaled(wanted, 1) == settings.scaled(value, config.recipe.lr_scale))
            else:
                checks.append(wanted == entry.settings.get(key, value))
    return any(checks) if key in entry.settings else bool(checks) and all(checks)


def _untrained(workspace: Workspace, method: str, task: str, selection: Selection) -> tuple[Entry, StageConfig]:
    """A method that is all in the registry. Its depth is the input's own until the caller names another source."""
    declared, preset = workspace.registry.methods[method], selection.preset or "paper"
    stages = settings.stages_for(
        workspace.registry, method, task, lookup("preset", preset, workspace.registry.presets), True, {}
    )
    ablation = (selection.ablation or "").lower()
    if ablation:
        stages = settings.apply(stages, lookup(f"{method} ablation", ablation, declared.ablations).settings)[0]
    given: Mapping[str, JsonValue] = {key: value for key, value in selection.settings.items() if key != "depth"}
    stages, changed = settings.apply(stages, given)
    name, stage = list(stages.items())[-1]
    params = {key: value for key, value in stage.settings.items() if key not in settings.RECIPE}
    guided = params.pop("depth", "none") != "none"
    config = StageConfig(
        name=name,
        objective=stage.objective,
        version=str(stage.version),
        params=params,
        recipe=settings.recipe_of(stage),
        seed=0,
        reads={},
        depth=depth_sources.resolve(workspace.registry, workspace.store, "dataset") if guided else None,
    )

    entry = Entry(
        method=method,
        label=declared.label,
        task=task,
        ablation=ablation,
        settings=changed,
        preset=preset,
        seed=0,
        supervision=declared.tasks[task].supervision,
        control=declared.control,
        data={},
        stages=(config.id,),
        recipe=config.id,
    )
    return entry, config
