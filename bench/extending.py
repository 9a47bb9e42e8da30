"""Declarations that start from others: `use` for a stage, and `extends` for a method."""

from collections.abc import Mapping
from typing import Any

from bench.schema.methods import Extension, Method, Variant, VariantChange

StageFields = dict[str, Any]


def merged(base: Mapping[str, Any], own: Mapping[str, Any]) -> StageFields:
    """A stage's fields over another's. Mappings, such as `settings`, are merged key by key."""
    both = {key for key in own if isinstance(own[key], dict) and isinstance(base.get(key), dict)}
    return {**base, **own, **{key: base[key] | own[key] for key in both}}


def extended(base: Method, extension: Extension) -> Method:
    """It has only the tasks that it names: on any other, it would be its base under another label."""
    return Method(
        label=extension.label,
        description=extension.description or f"Extends {base.label}",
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
