"""A stage's settings: its paper's recipe, then the preset, the ablation and the user's `--set`."""

import json
import math
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from pydantic import JsonValue, NonNegativeFloat, NonNegativeInt, TypeAdapter, ValidationError

from bench.errors import BenchError, unknown
from bench.registry import Registry, explain, lookup
from bench.registry.extending import CORE, RESERVED
from bench.schema.methods import Preset, Recipe, Settings, Stage

RECIPE = Recipe.model_fields
MAX_COMBINATIONS = 100


def split_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """KEY=VALUE texts, by key."""
    values: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals and value):
            raise BenchError(f"--set {assignment} is not of the form KEY=VALUE, such as --set steps=100.")
        if values.setdefault(key, value) != value:
            raise BenchError(f"--set gives {key} both {values[key]} and {value}. Keep one.")
    return values


def alternatives(key: str, given: JsonValue, listed: bool) -> list[JsonValue]:
    """The values that a setting sweeps over. If it is `listed`, which is to say a list, bare numbers are one value."""
    if isinstance(given, list | tuple):
        nested = any(isinstance(value, list | tuple | str) for value in given)
        if not given and not listed:
            raise BenchError(f"The setting {key} is given an empty list. Give it at least one value.")
        return list(given) if nested or not listed else [given]
    if not isinstance(given, str) or "," not in given or (listed and not re.search(r"[\[(x]", given)):
        return [given]
    values, depth = [""], 0
    for character in given:
        depth += (character in "[(") - (character in "])")
        if character == "," and not depth:
            values.append("")
        else:
            values[-1] += character
    values = [value.strip() for value in values]
    if depth or not all(values):
        raise BenchError(f"--set {key}={given} has an open bracket or an empty value. A sweep reads KEY=a,b,c.")
    if any(re.fullmatch(r"0\d+", value) for value in values):
        raise BenchError(f"--set {key}={given} reads as a sweep. Write one number without commas, as in 10000 or 0.05.")
    return list(dict.fromkeys(values))


def sweep(given: Mapping[str, JsonValue], lists: Collection[str] = ()) -> list[Settings]:
    """Every combination of the settings' values, first values first. `lists` names the settings that are lists."""
    values = {key: alternatives(key, value, key.rpartition(".")[2] in lists) for key, value in given.items()}
    if (count := math.prod(map(len, values.values()))) > MAX_COMBINATIONS:
        swept = " and ".join(key for key in values if len(values[key]) > 1)
        raise BenchError(
            f"The sweep over {swept} has {count:,} combinations, and the limit is {MAX_COMBINATIONS}. Split it into "
            "several commands; their results add up in the store."
        )
    return [dict(zip(values, combination, strict=True)) for combination in product(*values.values())]


def core_key(stage: Stage, name: str) -> str:
    """The key under which a stage holds the core's setting of this name."""
    return CORE + name if name in stage.params else name


def core_name(stage: Stage, key: str) -> str | None:
    """The core's name for one of a stage's settings, or None if that goes to the objective."""
    name = key.removeprefix(CORE)
    return name if name in RESERVED and key not in stage.params else None


def core_settings(stage: Stage) -> Settings:
    return {name: value for key, value in stage.settings.items() if (name := core_name(stage, key))}


def objective_settings(stage: Stage) -> Settings:
    return {key: value for key, value in stage.settings.items() if core_name(stage, key) is None}


def is_list(stage: Stage, key: str) -> bool:
    return isinstance(stage.settings.get(key), list) or core_name(stage, key) in ("test_size", "halve_at")


def is_rate(key: str, value: JsonValue) -> bool:
    """Whether a setting is a learning rate, or a list of them."""
    numbers = value if isinstance(value, list) else [value]
    return (key == "lr" or key.endswith("_lr")) and all(type(number) in (int, float) for number in numbers)


def scaled(rate: Any, factor: float) -> JsonValue:
    """A rate times a factor, without the rounding error that makes 1e-4 x 3 differ from 3e-4."""
    return [scaled(one, factor) for one in rate] if isinstance(rate, list) else float(f"{rate * factor:.15g}")


def reaching(given: Collection[str], stage_name: str, key: str) -> list[str]:
    """Those of the given keys that set one setting of one stage."""
    return [spelling for spelling in (key, f"{stage_name}.{key}") if spelling in given]


def kind_of(default: JsonValue) -> Any:
    """A setting has its default's type, and is negative only if that is."""
    if isinstance(default, list):
        return list[kind_of(default[0] if default else 0.0)]  # type: ignore[misc]
    if isinstance(default, bool) or not isinstance(default, int | float):
        return type(default)
    if isinstance(default, int):
        return NonNegativeInt if default >= 0 else int
    return NonNegativeFloat if default >= 0 else float


def convert(stage: Stage, key: str, given: JsonValue) -> JsonValue:
    """A value, typed or as the user wrote it, in the setting's own type."""
    default = stage.settings.get(key)
    value: Any = given
    if isinstance(given, str) and is_list(stage, key):
        value = given.strip("[]()").replace("x", " ").replace(",", " ").split()
    try:
        if (name := core_name(stage, key) or "") in RECIPE:
            recipe = Recipe.model_validate({"size": core_settings(stage)["size"], name: value})
            return recipe.model_dump(mode="json")[name]
        value = TypeAdapter(kind_of(default), config={"allow_inf_nan": False}).validate_python(value)
    except ValidationError as error:
        raise BenchError(f"{key}={given} cannot be used. {error.errors()[0]['msg']}.") from error
    if isinstance(default, list) and default and len(value) != len(default):
        raise BenchError(f"{key}={given} needs {len(default)} values, like its default {default}.")
    if key in stage.choices and value not in stage.choices[key]:
        raise unknown(key, str(value), stage.choices[key])
    return value


def keys_of(stage: Stage) -> list[str]:
    """What can be set. A stage that reads no data does not train, so it has no schedule."""
    schedule = [core_key(stage, name) for name in RECIPE] if stage.reads else []
    return list(dict.fromkeys([*stage.settings, *schedule]))


def updated(stage: Stage, settings: Mapping[str, JsonValue]) -> Stage:
    return stage.model_copy(update={"settings": stage.settings | dict(settings)})


def with_preset(stage: Stage, preset: Preset) -> Stage:
    for budget in stage.budgets:
        values = preset.budgets.get(budget, {})
        keyed = {core_key(stage, name) if name in RESERVED else name: value for name, value in values.items()}
        stage = updated(stage, {key: value for key, value in keyed.items() if key in keys_of(stage)})
    return stage


def with_translator(registry: Registry, stage: Stage, outside: Settings, text: str) -> tuple[Stage, Settings]:
    """A style stage that trains another translator's networks and losses, on its own schedule.

    `outside` is what outside files wrote for the stage. With the new stage comes what they wrote for that.
    """
    name = registry.method_name(text)
    if name == stage.settings["translator"] and "translator" not in outside:
        return stage, outside
    tasks = {other: task for task in reversed(registry.tasks_of("image")) for other in registry.methods_for(task)}
    graphs = {other: registry.graph(other, task) for other, task in tasks.items()}
    two_way = {
        other: key for other, graph in graphs.items() for key, own in graph.items() if own.two_way and not own.inputs
    }
    if name not in two_way:
        raise BenchError(f"translator={text} does not translate both ways. Choose from: {', '.join(two_way)}.")
    translator = graphs[name][two_way[name]]
    params = {key: value for key, value in translator.settings.items() if core_name(translator, key) not in RECIPE}
    recipe = {core_key(translator, key): value for key, value in core_settings(stage).items() if key in RECIPE}
    theirs = registry.outside_settings(name, tasks[name])[two_way[name]]
    written = {key: value for key, value in theirs.items() if key in params}
    written |= {key: value for key, value in outside.items() if key in params or key in RECIPE}
    settings = params | recipe | written | {"translator": name}
    return translator.model_copy(update={"settings": settings, "budgets": stage.budgets}), written


def _declared(
    registry: Registry, method: str, task: str, paired: bool, given: Mapping[str, JsonValue]
) -> Iterator[tuple[str, Stage, Settings]]:
    """Each stage's name, the stage before any preset, and those of its settings that are not built in."""
    task_settings = lookup("task", task, registry.tasks).settings
    outside = registry.outside_settings(method, task, paired)
    for name, stage in registry.graph(method, task, paired).items():
        written = outside[name]
        if "translator" in stage.settings.keys() - stage.params.keys():
            translator = str(given.get("translator", stage.settings["translator"]))
            stage, written = with_translator(registry, stage, written, translator)
        if stage.supervised:
            if not registry.is_builtin("tasks", task):
                written = {key: value for key, value in task_settings.items() if key not in stage.settings} | written
            stage = stage.model_copy(update={"settings": task_settings | stage.settings})
        yield name, stage, written


def stages_for(
    registry: Registry, method: str, task: str, preset: Preset, paired: bool, given: Mapping[str, JsonValue]
) -> dict[str, Stage]:
    """A method's stages as the preset has them, with the translator that `given` asks for."""
    return {name: with_preset(stage, preset) for name, stage, _ in _declared(registry, method, task, paired, given)}


def overruled(
    registry: Registry, method: str, task: str, preset: str, paired: bool, given: Mapping[str, JsonValue]
) -> Iterator[str]:
    """A notice for each setting of an outside file that the preset replaces or scales, and `given` leaves to it."""
    for name, declared, written in _declared(registry, method, task, paired, given):
        stage = with_preset(declared, registry.presets[preset])
        scale = recipe_of(stage).lr_scale
        rescaled = stage.settings.get("lr_scale") != declared.settings.get("lr_scale")
        for key, value in written.items():
            rivals = ["steps", "epochs"] if key in ("steps", "epochs") else [key]
            if value is None or any(reaching(given, name, rival) for rival in rivals):
                continue
            used = stage.settings[key]
            if is_rate(key, used) and rescaled and scale != 1 and not reaching(given, name, "lr_scale"):
                change = f"scales {_spelt(key, value)} to {_spelt(key, scaled(used, scale))}"
            elif key == "epochs" and declared.settings.get("steps") is None and stage.settings.get("steps"):
                change = f"replaces {_spelt(key, value)} with {_spelt('steps', stage.settings['steps'])}"
            elif used != value:
                change = f"replaces {_spelt(key, value)} with {_spelt(key, used)}"
            else:
                continue
            yield (
                f"The preset {preset} {change} in the stage '{name}' of {method}. To keep it, add "
                f"--set {shlex.quote(_spelt(f'{name}.{key}', value))}, or give the stage `budgets: []`."
            )


def _spelt(key: str, value: JsonValue) -> str:
    """KEY=VALUE, as --set takes it."""
    return f"{key}={value if isinstance(value, str) else json.dumps(value, separators=(',', ':'))}"


def settable(stages: Mapping[str, Stage]) -> dict[str, list[str]]:
    """The stages that each key reaches: KEY all that have it, and STAGE.KEY that one."""
    reach: dict[str, list[str]] = {}
    for name, stage in stages.items():
        for key in keys_of(stage):
            reach.setdefault(key, []).append(name)
            if key != "translator":
                reach[f"{name}.{key}"] = [name]
    return reach


def unknown_setting(key: str, known: Iterable[str]) -> BenchError:
    return unknown("setting", key, sorted(name for name in known if ("." in name) == ("." in key)))


def apply(stages: Mapping[str, Stage], given: Mapping[str, JsonValue]) -> tuple[dict[str, Stage], Settings]:
    """The stages with these settings, and those of the settings that a row must show.

    A given learning rate is the rate that trains: only an `lr_scale` that is given with it multiplies it.
    """
    before, stages, reach = stages, dict(stages), settable(stages)
    scales = {name: recipe_of(stage).lr_scale for name, stage in stages.items()}
    changed: Settings = {}
    for key in sorted(given, key=lambda key: "." in key):  # STAGE.KEY wins over KEY
        if key not in reach:
            raise unknown_setting(key, reach)
        own = key.rpartition(".")[2]
        for name in reach[key]:
            stage = stages[name]
            value = convert(stage, own, given[key])
            implied = recipe_of(stage).model_dump(mode="json").get(own.removeprefix(CORE))
            if value != stage.settings.get(own, implied):
                changed[key] = value
                stage = updated(stage, {own: value})
            if core_name(stage, own) == "epochs" and stage.settings.get("steps") is not None:
                if reaching(given, name, "steps"):
                    raise BenchError(f"Both steps and epochs set the length of the stage '{name}'. Keep one.")
                changed[key] = value
                stage = updated(stage, {"steps": None})
            stages[name] = stage
    for name, stage in stages.items():
        _refuse_idle(name, stage, before[name], given)
        rates = [key for key, value in stage.settings.items() if is_rate(key, value) and reaching(given, name, key)]
        if not rates or scales[name] == recipe_of(stage).lr_scale == 1:
            continue
        # Where a scale is in play, even the recipe's own value says something.
        for own in *rates, "lr_scale":
            changed |= {key: convert(stage, own, given[key]) for key in reaching(given, name, own)}
        if not reaching(given, name, "lr_scale"):
            stages[name] = _unscaled(stage, rates)
    return stages, dict(sorted(changed.items()))


def _refuse_idle(name: str, stage: Stage, before: Stage, given: Mapping[str, JsonValue]) -> None:
    """Refuse a given change that another setting leaves without effect, since the row would show it as if it acted."""
    recipe, earlier = recipe_of(stage), recipe_of(before)
    for setting, needed in recipe.idle().items():
        # The trainer's default asks for nothing, as in schedule=poly with halve_at=[].
        if getattr(recipe, setting) not in (getattr(earlier, setting), RECIPE[setting].default):
            key = reaching(given, name, core_key(stage, setting))[-1]
            raise BenchError(
                f"{_spelt(key, given[key])} would do nothing in the stage '{name}': it acts only with {needed}. "
                "Set that too, or leave it out."
            )


def _unscaled(stage: Stage, rates: Collection[str]) -> Stage:
    """The stage with its `lr_scale` taken off these rates, and multiplied into its others."""
    scale = recipe_of(stage).lr_scale
    others = {key: value for key, value in stage.settings.items() if is_rate(key, value) and key not in rates}
    return updated(stage, {key: scaled(rate, scale) for key, rate in others.items()} | {"lr_scale": 1.0})


def recipe_of(stage: Stage) -> Recipe:
    try:
        return Recipe.model_validate({key: value for key, value in core_settings(stage).items() if key in RECIPE})
    except ValidationError as error:
        raise BenchError(f"The settings of {stage.objective}: {explain(error)}") from error
