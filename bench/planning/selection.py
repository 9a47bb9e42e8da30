"""The user's choice of methods and data, turned into plans."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import JsonValue

from bench.errors import BenchError
from bench.planning import origins
from bench.planning.domains import Domains
from bench.planning.plan import Plan, Request, is_paired, plan, stages_of, variant_of
from bench.planning.workspace import Workspace
from bench.registry import Registry, lookup, settings
from bench.schema.methods import Settings
from bench.support.console import notice


@dataclass(frozen=True)
class Selection:
    """The options that `train` and `compare` share. None leaves a choice to its default."""

    task: str | None = None
    ablation: str | None = None
    preset: str | None = None
    seed: int = 0
    source: str | None = None
    target: str | None = None
    test: str | None = None
    settings: Mapping[str, JsonValue] = field(default_factory=dict)
    """Typed, or as the user wrote them. Several values make a sweep."""


@dataclass(frozen=True)
class RowRequest:
    """What should fill one line of a table."""

    task: str
    method: str
    ablation: str = ""
    settings: tuple[tuple[str, JsonValue], ...] = ()
    asked: bool = True
    """False for a control that joins the comparison by itself."""
    named: bool = False
    """Whether the user gave the method's name."""


def task_of(registry: Registry, methods: Sequence[str], task: str | None) -> dict[str, str]:
    """Each method's task: the given one, else the first that they all have, else its own first."""
    tasks = {name: list(registry.methods[name].tasks) for name in methods}
    if task is not None:
        lookup("task", task, registry.tasks)
        for name in methods:
            if task not in tasks[name]:
                raise BenchError(f"{name} does not do {task}. Its tasks: {', '.join(tasks[name])}.")
    common = task or next((one for one in tasks[methods[0]] if all(one in own for own in tasks.values())), None)
    return {name: common or tasks[name][0] for name in methods}


def split_name(registry: Registry, name: str) -> tuple[str, str]:
    """The method and the ablation, if there is one, in METHOD[:ABLATION]."""
    method, _, ablation = name.partition(":")
    return registry.method_name(method), ablation.lower()


def named_rows(registry: Registry, names: Sequence[str], selection: Selection) -> list[RowRequest]:
    """Each name is METHOD or METHOD:ABLATION. The selection's ablation goes to the other methods that have any."""
    named = [split_name(registry, name) for name in names]
    tasks = task_of(registry, [method for method, _ in named], selection.task)
    ablated = [name for name in tasks if registry.methods[name].ablations] or list(tasks)
    ablation = (selection.ablation or "").lower()
    return [
        RowRequest(tasks[name], name, own or (ablation if name in ablated else ""), named=True) for name, own in named
    ]


def standard_rows(registry: Registry, tasks: Sequence[str], everything: bool) -> list[RowRequest]:
    """The tasks' default methods, or with `everything` all of them, each followed by its ablations."""
    return [
        RowRequest(task, name, ablation)
        for task in tasks
        for name in registry.methods_for(task)
        if (everything or registry.methods[name].tasks[task].default) and not registry.methods[name].control
        for ablation in ("", *registry.methods[name].ablations)
    ]


def table_rows(registry: Registry, name: str, everything: bool) -> list[RowRequest]:
    """What fills one table."""
    table = lookup("table", name, registry.tables)
    if table.benchmark is None:
        return standard_rows(registry, list(registry.tasks), everything)
    task = registry.benchmarks[table.benchmark].task
    if table.sweep:
        sweep = registry.sweeps[table.sweep]
        varied = [((key, value),) for key, values in sweep.vary.items() for value in values]
        return [RowRequest(task, sweep.method, settings=change) for change in [(), *varied]]
    rows = [
        row
        for row in standard_rows(registry, [task], everything or bool(table.rows))
        if table.ablations in (None, row.method)
    ]
    return [row for row in rows if not table.rows or ":".join(filter(None, (row.method, row.ablation))) in table.rows]


def for_table(registry: Registry, name: str, selection: Selection) -> Selection:
    """The selection, with the data and the preset that the table keeps to where it has none of its own."""
    table = lookup("table", name, registry.tables)
    kept = {key: getattr(selection, key) or getattr(table, key) for key in ("source", "target", "test", "preset")}
    return replace(selection, **kept)


def with_controls(registry: Registry, rows: Sequence[RowRequest]) -> list[RowRequest]:
    """The rows by task, each task's led by its controls."""
    ordered = []
    for task in dict.fromkeys(row.task for row in rows):
        own = [row for row in rows if row.task == task]
        controls = [name for name in registry.methods_for(task) if registry.methods[name].control]
        ordered += [
            RowRequest(task, name, asked=False) for name in controls if all(row.method != name for row in own)
        ] + own
    return ordered


def settings_among(given: Mapping[str, JsonValue], keys: Collection[str]) -> Settings:
    """The settings that go to a method which has these keys."""
    return {key: value for key, value in given.items() if key in keys}


def require_known(given: Collection[str], known: Collection[str]) -> None:
    """Refuse a setting that reaches none of the methods."""
    if unreached := [key for key in given if key not in known]:
        raise settings.unknown_setting(unreached[0], known)


def plans(
    workspace: Workspace, rows: Sequence[RowRequest], selection: Selection, seeds: int | Sequence[int] = 1
) -> list[Plan]:
    """A plan for each row, swept value and seed. A setting goes to the rows that have it, and must reach one.

    `seeds` is how many there are, from the selection's on, or the seeds themselves.
    """
    if isinstance(seeds, int) and seeds < 1:
        raise BenchError(f"{seeds} seeds would train nothing. Ask for 1 or more.")
    each_seed = range(selection.seed, selection.seed + seeds) if isinstance(seeds, int) else seeds
    prepared: dict[str, tuple[Domains, str]] = {}
    requests = []
    known: set[str] = set()
    for row in rows:
        if row.task not in prepared:
            specs = workspace.specs(row.task, selection.source, selection.target)
            preset = selection.preset or workspace.default_preset(specs)
            prepared[row.task] = workspace.domains(row.task, specs, preset), preset
        domains, preset = prepared[row.task]
        if not row.named and not _suits_the_weather(domains, row.method):
            continue
        request = Request(row.method, preset, row.ablation, test=selection.test, settings=selection.settings)
        keys, combinations = _swept(domains, request)
        if row.asked:
            known |= keys
        requests += [(row, domains, replace(request, settings=own | dict(row.settings))) for own in combinations]
    require_known(selection.settings, known)
    made = (
        one for row, domains, request in requests for one in _plan_seeds(workspace, row, domains, request, each_seed)
    )
    distinct = list({one.entry.id: one for one in made}.values())
    overruled = (text for row, domains, request in requests if row.asked for text in _overruled(domains, request))
    for text in dict.fromkeys(overruled):
        notice(text)
    return distinct


def _suits_the_weather(domains: Domains, method: str) -> bool:
    if (weather := variant_of(domains, method).weather) is None:
        return True
    if domains.weather is None:
        target = domains.dataset("target").name
        notice(f"Leaving out {method}: nothing says that '{target}' shows {weather}. Name the method to include it.")
    return weather == domains.weather


def _overruled(domains: Domains, request: Request) -> Iterator[str]:
    """A notice for each setting of a plugin's that the preset replaces."""
    method, paired = domains.registry.methods[request.method], is_paired(domains, request.method)
    ablated = method.ablations[request.ablation].settings if request.ablation else {}
    given = {key: value for key, value in ablated.items() if key != "translator"} | dict(request.settings)
    return settings.overruled(domains.registry, request.method, domains.task, request.preset, paired, given)


def _swept(domains: Domains, request: Request) -> tuple[set[str], list[Settings]]:
    """The keys that the request's method has, and each combination of the values given for them."""
    # The translator decides which other settings there are.
    translators = settings.sweep(settings_among(request.settings, ["translator"]))
    paired = is_paired(domains, request.method)
    graphs = {
        one.get("translator"): stages_of(domains.registry, domains.task, paired, replace(request, settings=one))
        for one in translators
    }
    keys = {
        translator: {*settings.settable(stages), *origins.settable(stages)} for translator, stages in graphs.items()
    }
    known = {key for own in keys.values() for key in own}
    stages = [stage for graph in graphs.values() for stage in graph.values()]
    lists = {key for stage in stages for key in settings.keys_of(stage) if settings.is_list(stage, key)}
    combinations = settings.sweep(settings_among(request.settings, known), lists)
    return known, [settings_among(one, keys.get(one.get("translator"), known)) for one in combinations]


def _plan_seeds(
    workspace: Workspace, row: RowRequest, domains: Domains, request: Request, seeds: Sequence[int]
) -> list[Plan]:
    """A plan for each seed. A control that joined by itself is left out where it cannot be planned."""
    try:
        return [plan(workspace.store, domains, replace(request, seed=seed)) for seed in seeds]
    except BenchError as error:
        if row.asked:
            raise
        notice(f"Leaving out the control {row.method}: {error}")
        return []
