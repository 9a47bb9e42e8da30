"""From a method's name and the user's options to a finished run. It needs neither the training data nor torch."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pydantic import JsonValue

from bench.errors import BenchError
from bench.planning import origins, picker
from bench.planning.depth_sources import NONE
from bench.planning.plan import Request, plan_untrained
from bench.planning.selection import Selection, named_rows, require_known, settings_among, split_name, task_of
from bench.planning.workspace import Workspace
from bench.registry import Registry, settings
from bench.schema.methods import Stage
from bench.schema.records import DataRef, Entry, StageConfig

ANY_SEED = -1
"""As a selection's seed, where the user gave none."""


def choose(
    workspace: Workspace, method: str, selection: Selection, run_id: str | None = None, tasks: Collection[str] = ()
) -> Entry:
    """The one finished run that matches, among those for `tasks` if given. A method that trains nothing needs no run.

    A depth source rules no run out, since new input may need another source than training had.
    """
    registry = workspace.registry
    name, ablation = split_name(registry, method)
    selection = replace(selection, ablation=ablation or selection.ablation)
    allowed = _tasks(registry, name, selection.task, tasks)
    if run_id is None and trains_nothing(registry, name, allowed[0]):
        return _untrained(workspace, name, allowed[0], selection)[0]

    finished = _finished(workspace, name, allowed)
    if not finished:
        task = f" --task {allowed[0]}" if len(registry.methods[name].tasks) > 1 else ""
        raise BenchError(f"{workspace.store.root} has no finished run of {name}. Run `bench train {name}{task}` first.")
    found = [
        entry for entry in finished if run_id in (None, entry.stages[-1]) and _matches(workspace, entry, selection)
    ]
    if not found:
        require_known(selection.settings, _keys(workspace, name, allowed))
        subject = f"has the id '{run_id}' and " if run_id else ""
        raise BenchError(
            f"No finished run of {name} {subject}matches these options. There are:{picker.listed(finished)}"
        )
    key = depth_key(registry, name, allowed[0])
    if (depth := selection.settings.get(key)) == NONE:
        found = [entry for entry in found if workspace.stored_config(entry).depth is None] or found
    return picker.pick(found, allowed, "--run ID", lambda entry: depth in (None, entry.settings.get(key)))


def for_each(
    workspace: Workspace, methods: Sequence[str], selection: Selection, tasks: Collection[str]
) -> list[Selection]:
    """Each method's share of the options. As in training, a setting or an ablation goes to those that have it."""
    rows = named_rows(workspace.registry, methods, replace(selection, task=None))
    keys = [_keys(workspace, row.method, _tasks(workspace.registry, row.method, None, tasks)) for row in rows]
    require_known(selection.settings, {key for own in keys for key in own})
    return [
        replace(selection, ablation=row.ablation or None, settings=settings_among(selection.settings, own))
        for row, own in zip(rows, keys, strict=True)
    ]


def id_among(workspace: Workspace, method: str, run_ids: Sequence[str], tasks: Collection[str]) -> str | None:
    """The first of these ids that is a run of METHOD[:ABLATION]."""
    name, ablation = split_name(workspace.registry, method)
    own = {entry.stages[-1] for entry in _finished(workspace, name, tasks) if ablation in ("", entry.ablation)}
    return next((run for run in run_ids if run in own), None)


def config_of(workspace: Workspace, entry: Entry) -> StageConfig:
    """The stage that predicts. An entry without data was never stored, so its stage is planned again."""
    if entry.data:
        return workspace.stored_config(entry)
    selection = Selection(preset=entry.preset, ablation=entry.ablation, seed=entry.seed, settings=entry.settings)
    return _untrained(workspace, entry.method, entry.task, selection)[1]


def with_init(registry: Registry, method: str, selection: Selection, run: str | None) -> Selection:
    """The selection with the setting that --init stands for."""
    if run is None:
        return selection
    (row,) = named_rows(registry, [method], selection)
    stages = registry.graph(row.method, row.task)
    if not origins.settable(stages):
        raise BenchError(f"{row.method} trains nothing, so it cannot start from a run. Leave out --init.")
    key = origins.key_among(stages.values())
    if selection.settings.get(key, run) != run:
        raise BenchError(f"--init {run} and --set {key}={selection.settings[key]} name two runs. Keep one.")
    return replace(selection, settings={**selection.settings, key: run})


def trains_nothing(registry: Registry, method: str, task: str) -> bool:
    return not any(stage.reads or stage.inputs for stage in registry.graph(method, task).values())


def depth_key(registry: Registry, method: str, task: str) -> str:
    """The setting that names a depth source. It has a prefix where an objective takes a `depth` of its own."""
    keys = (settings.core_key(stage, "depth") for stage in registry.graph(method, task).values())
    return next((key for key in keys if key != "depth"), "depth")


def _finished(workspace: Workspace, method: str, tasks: Collection[str]) -> list[Entry]:
    return [entry for entry in picker.finished(workspace.store, tasks) if entry.method == method]


def _tasks(registry: Registry, method: str, given: str | None, usable: Collection[str]) -> list[str]:
    """The tasks among which to look for the method's runs, the default first."""
    task_of(registry, [method], given)
    own = [given] if given else list(registry.methods[method].tasks)
    if allowed := [task for task in own if not usable or task in usable]:
        return allowed
    raise BenchError(
        f"This needs a method for {' or '.join(usable)}, and got {method} for {' and '.join(own)}. "
        "`bench list` shows each method's tasks."
    )


def _keys(workspace: Workspace, method: str, tasks: Sequence[str]) -> set[str]:
    """The settings that may be given with the method."""
    registry = workspace.registry
    keys = {key for entry in _finished(workspace, method, tasks) for key in entry.settings}
    for task in tasks:
        keys |= {depth_key(registry, method, task), *registry.tasks[task].settings}
        for paired in True, False:
            keys |= settings.settable(registry.graph(method, task, paired)).keys()
    return keys


def _matches(workspace: Workspace, entry: Entry, selection: Selection) -> bool:
    data = [(selection.source, entry.data.get("source")), (selection.target, entry.data.get("target"))]
    keys = selection.settings.keys() - {depth_key(workspace.registry, entry.method, entry.task)}
    return (
        selection.preset in (None, entry.preset)
        and selection.seed in (ANY_SEED, entry.seed)
        and (selection.ablation is None or selection.ablation.lower() == entry.ablation)
        and all(spec is None or (ref is not None and _is_dataset(workspace, spec, ref)) for spec, ref in data)
        and all(_trained_with(workspace, entry, key, selection.settings) for key in keys)
    )


def _is_dataset(workspace: Workspace, spec: str, data: DataRef) -> bool:
    """Whether a name or a folder, with or without a part, stands for a run's dataset."""
    if spec in (data.spec, data.name) or workspace.catalog.canonical(spec) == data.spec:
        return True
    return Path(spec).expanduser().resolve() == workspace.catalog.paths().get(data.spec)


def _trained_with(workspace: Workspace, entry: Entry, key: str, given: Mapping[str, JsonValue]) -> bool:
    """Whether the run was trained with this setting, be it the user's or the preset's."""
    declared = workspace.registry.graph(entry.method, entry.task).values()
    if key == "translator" and not any(key in stage.params for stage in declared):
        default = next((stage.settings[key] for stage in declared if key in stage.settings), None)
        return workspace.registry.method_name(str(given[key])) == entry.settings.get(key, default)
    if key in origins.settable(workspace.registry.graph(entry.method, entry.task)):
        return given[key] == entry.settings.get(key)
    stage_name, _, own = key.rpartition(".")
    checks = []
    for config in (folder.config() for run in entry.stages if (folder := workspace.store.find(run))):
        stage = _as_declared(config)
        if own in stage.settings and stage_name in ("", config.name):
            wanted, value = settings.convert(stage, own, given[key]), stage.settings[own]
            if settings.is_rate(own, value) and not settings.reaching(given, config.name, "lr_scale"):
                checks.append(settings.scaled(wanted, 1) == settings.scaled(value, config.recipe.lr_scale))
            else:
                checks.append(wanted == entry.settings.get(key, value))
    return any(checks) if key in entry.settings else bool(checks) and all(checks)


def _as_declared(config: StageConfig) -> Stage:
    """A stored stage with its settings under the keys that --set takes."""
    stage = Stage(objective=config.objective, params=config.params)
    recipe = {settings.core_key(stage, name): value for name, value in config.recipe.model_dump(mode="json").items()}
    return settings.updated(stage, recipe | config.params)


def _untrained(workspace: Workspace, method: str, task: str, selection: Selection) -> tuple[Entry, StageConfig]:
    registry, given = workspace.registry, dict(selection.settings)
    if (key := depth_key(registry, method, task)) not in settings.settable(registry.graph(method, task)):
        given.pop(key, None)  # like a trained run, it may be offered depth that it does not use
    preset = selection.preset or registry.defaults.full_preset
    seed = 0 if selection.seed == ANY_SEED else selection.seed
    request = Request(method, preset, (selection.ablation or "").lower(), seed=seed, settings=given)
    return plan_untrained(registry, workspace.store, task, request)
