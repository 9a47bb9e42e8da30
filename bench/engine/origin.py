"""Starting a stage from the weights of a stored run."""

from collections import defaultdict
from collections.abc import Mapping

from safetensors.torch import load_file
from torch import Tensor, nn

from bench.errors import BenchError, some
from bench.schema.records import StageConfig
from bench.store import Store
from bench.support.console import notice_once


def start_from(objective: nn.Module, inputs: Mapping[str, nn.Module], config: StageConfig, store: Store) -> None:
    """Give each of the objective's networks the weights of its namesake in the stage's origin.

    A network is an attribute of the objective. An input that is not trained here stays as its own stage made it.
    """
    assert config.init
    refusal = f"The stage '{config.name}' cannot start from the run {config.init.run}"
    if (folder := store.find(config.init.stage)) is None or not folder.done:
        raise BenchError(f"{refusal}: its stage {config.init.stage} is no longer in {store.root}.")
    theirs = _by_network(load_file(folder.checked_weights()))

    state = objective.state_dict(keep_vars=True)
    fixed = [module for module in inputs.values() if not any(one.requires_grad for one in module.parameters())]
    kept = {id(tensor) for module in fixed for tensor in module.state_dict(keep_vars=True).values()}
    ours = _by_network({name: tensor for name, tensor in state.items() if id(tensor) not in kept})
    trained = [network for network, tensors in ours.items() if any(one.requires_grad for one in tensors.values())]
    if not theirs.keys() & trained:
        raise BenchError(
            f"{refusal}: it trains {some(trained) or 'nothing'}, and that run's stage '{folder.config().name}' has "
            f"{some(list(theirs)) or 'no weights'}. Networks are matched by name, so choose a run of a like method."
        )
    shared = [network for network in ours if network in theirs]
    for network in shared:
        stored = {name: tensor for name, tensor in theirs[network].items() if id(state.get(name)) not in kept}
        if fault := _misfit(ours[network], stored):
            raise BenchError(f"{refusal}: {fault}. {_remedy(config, folder.config())}")
    objective.load_state_dict({name: theirs[one][name] for one in shared for name in ours[one]}, strict=False)
    if new := [one for one, tensors in ours.items() if one not in theirs and _has_parameters(tensors)]:
        notice_once(f"The run {config.init.run} has no {some(new)}, which '{config.name}' starts as it would without.")


def _by_network(tensors: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    networks: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        networks[name.partition(".")[0]][name] = tensor
    return dict(networks)


def _has_parameters(tensors: Mapping[str, Tensor]) -> bool:
    return any(isinstance(tensor, nn.Parameter) for tensor in tensors.values())


def _misfit(ours: Mapping[str, Tensor], theirs: Mapping[str, Tensor]) -> str | None:
    """The first way in which two networks differ."""
    if missing := [name for name in ours if name not in theirs]:
        return f"that run lacks {some(missing, 3)}"
    if surplus := [name for name in theirs if name not in ours]:
        return f"that run also has {some(surplus, 3)}"
    for name, tensor in ours.items():
        if tensor.shape != theirs[name].shape:
            return f"{name} is {list(tensor.shape)} here and {list(theirs[name].shape)} there"
    return None


def _remedy(config: StageConfig, origin: StageConfig) -> str:
    ours, theirs = (one.params | {"size": list(one.recipe.size)} for one in (config, origin))
    differing = [f"{key}={theirs[key]} (here {ours[key]})" for key in ours if theirs.get(key, ours[key]) != ours[key]]
    if config.classes != origin.classes:
        differing.append(f"{len(origin.classes)} classes (here {len(config.classes)})")
    return f"It was trained with {', '.join(differing)}." if differing else "Choose a run of the same networks."
