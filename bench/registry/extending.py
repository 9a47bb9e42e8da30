"""Declarations that start from others: `use` for a stage, and `extends` for a method."""

from collections.abc import Mapping
from typing import Any

from bench.schema.methods import Extension, Method, Recipe, Stage, Variant, VariantChange

StageFields = dict[str, Any]

RESERVED = {*Recipe.model_fields, "depth", "translator"}
"""The settings that the core acts on, and does not give to the objective."""
CORE = "core:"
"""Goes before the name of such a setting in a stage whose `params` has one of the same name."""


def with_params(stage: Stage) -> Stage:
    """The stage with its `params` among its settings. Each takes the name from any setting that the core reads."""
    # A depth source and a translator are names, so a number under either key can only be the objective's.
    numbers = {
        key: stage.settings[key] for key in ("depth", "translator") if not isinstance(stage.settings.get(key, ""), str)
    }
    params = numbers | stage.params
    settings = {
        CORE + key if key in RESERVED and key in params else key: value
        for key, value in stage.settings.items()
        if key not in numbers
    }
    return stage.model_copy(update={"settings": settings | params, "params": params})


def merged(base: Mapping[str, Any], own: Mapping[str, Any]) -> StageFields:
    """A stage's fields over another's. Mappings, such as `settings`, are merged key by key."""
    both = {key for key in own if isinstance(own[key], dict) and isinstance(base.get(key), dict)}
    return {**base, **own, **{key: base[key] | own[key] for key in both}}


def extended(base: Method, extension: Extension) -> Method:
    """It has only the tasks that it names: on any other, it would be its base under another label."""
    return Method(
        label=extension.label,
        description=extension.description or f"Extends {base.label}",
        optical=base.optical,
        tasks={task: _variant(base.tasks[task], change) for task, change in extension.tasks.items()},
        ablations=base.ablations | extension.ablations,
    )


def outline(method: Method) -> Method:
    """The method with its stages' names alone. Extending it gives just what the extensions wrote."""
    return method.model_copy(update={"tasks": {task: _outline(variant) for task, variant in method.tasks.items()}})


def _outline(variant: Variant) -> Variant:
    without_pairs = _outline(variant.without_pairs) if variant.without_pairs else None
    return variant.model_copy(update={"stages": {name: {} for name in variant.stages}, "without_pairs": without_pairs})


def _variant(base: Variant, change: VariantChange) -> Variant:
    return Variant(
        supervision=change.supervision or base.supervision,
        default=change.default,
        weather=base.weather,
        stages=_stages(base.stages, change.stages),
        without_pairs=_variant(base.without_pairs or base, change.without_pairs) if change.without_pairs else None,
        importer=change.importer,
    )


def _stages(base: Mapping[str, StageFields], own: Mapping[str, StageFields]) -> dict[str, StageFields]:
    """A new stage goes before the next of the base's stages that is listed after it, or else at the end."""
    order, place = list(base), len(base)
    for name in reversed(list(own)):
        if name in base:
            place = order.index(name)
        else:
            order.insert(place, name)
    changes = {name: own.get(name, {}) for name in order}
    return {name: new if "use" in new else merged(base.get(name, {}), new) for name, new in changes.items()}
