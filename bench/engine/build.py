"""From a stage's configuration to its objective, with the weights that the store holds."""

import inspect
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from bench.api import Objective, Setup
from bench.engine.origin import start_from
from bench.errors import BenchError
from bench.registry import plugin_code
from bench.registry.extending import RESERVED
from bench.schema.methods import IMPLIED_RECIPE
from bench.schema.records import StageConfig
from bench.store import Store
from bench.support.files import atomic


def build(config: StageConfig, store: Store | None = None, fresh: bool = True) -> Objective:
    """The objective before training. Without a store, the stages that it starts from are untrained too."""
    objective, inputs = _construct(config, store, fresh)
    if store and config.init:
        start_from(objective, inputs, config, store)
    return objective


def check_origin(config: StageConfig, store: Store) -> None:
    """Refuse an origin whose networks do not fit the stage. Its inputs need not be trained yet."""
    start_from(*_construct(config, None, fresh=False), config, store)


def _construct(config: StageConfig, store: Store | None, fresh: bool) -> tuple[Objective, dict[str, torch.nn.Module]]:
    """A new objective, and the inputs that it was given."""
    parents = {given.stage.id: given.stage for given in config.inputs.values()}
    built = {key: load(parent, store) if store else build(parent, fresh=False) for key, parent in parents.items()}
    inputs = {argument: built[given.stage.id].get_submodule(given.module) for argument, given in config.inputs.items()}
    frames = {str(domain): reads.frames for domain, reads in config.reads.items()}
    setup = Setup(config.recipe.size, config.recipe.batch, frames, config.depth is not None, fresh, config.classes)
    kind = plugin_code.imported(config.objective)
    _check_reserved(config, inspect.signature(kind))
    _check_sampling(config)
    try:
        inspect.signature(kind).bind(setup, **inputs, **config.params)
    except TypeError as error:
        raise BenchError(f"The stage '{config.name}' cannot be built from {config.objective}: {error}") from error
    torch.default_generator.manual_seed(config.seed)
    return kind(setup, **inputs, **config.params), inputs


def _check_reserved(config: StageConfig, signature: inspect.Signature) -> None:
    """Refuse an argument of the objective whose setting the trainer has taken for its own."""
    recipe = config.recipe.model_dump(mode="json")
    for name in sorted(RESERVED & signature.parameters.keys() - config.params.keys() - config.inputs.keys()):
        taken = name in recipe and recipe[name] != IMPLIED_RECIPE.get(name)
        if taken or signature.parameters[name].default is inspect.Parameter.empty:
            raise BenchError(
                f"{config.objective} takes `{name}`, which is also a setting of the trainer. In the stage "
                f"'{config.name}', write it under `params:` in place of `settings:`."
            )


def _check_sampling(config: StageConfig) -> None:
    source = config.reads.get("source")
    if (temperature := config.recipe.rare_class_temperature) and not (source and "label" in source.fields):
        raise BenchError(
            f"rare_class_temperature={temperature:g} would do nothing in the stage '{config.name}', which reads no "
            "source labels. Leave it out, or give it to one stage with --set STAGE.rare_class_temperature=."
        )


def load(config: StageConfig, store: Store) -> Objective:
    """A finished stage's objective. Its weights file is complete, so its parents' are not needed."""
    folder = store.folder(config)
    weights = folder.checked_weights()
    objective = build(config, fresh=False)
    try:
        objective.load_state_dict(load_file(weights))
    except RuntimeError as error:
        raise BenchError(f"{folder.weights} does not fit today's {config.objective}: {error}") from error
    return objective


def save_weights(objective: Objective, path: Path) -> None:
    # Cloned, because safetensors refuses a tensor that stands under two names, as a shared activation does.
    state = objective.state_dict()
    tensors = {name: value.cpu().clone(memory_format=torch.contiguous_format) for name, value in state.items()}
    with atomic(path) as partial:
        try:
            save_file(tensors, partial)
        except SafetensorError as error:
            raise BenchError(f"Could not write {path}: {error}. The same command continues.") from error
