"""How a plugin describes the checkpoints from elsewhere that `bench import` takes for one of its methods."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from bench.schema.methods import Settings

__all__ = ["Importer", "Network", "Settings", "Tensors"]

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Network:
    """How another code base stores one kind of network."""

    description: str
    measure: Callable[[Tensors], Settings]
    """The settings that a file's tensors imply, such as the width. A KeyError names a tensor that it lacks."""
    layers: Callable[..., Mapping[str, str]]
    """From those settings, the file's name for each of our layers."""
    ignored: tuple[str, ...] = ()
    """Endings of keys that a file may hold, and that its own code does not use either."""


@dataclass(frozen=True)
class Importer:
    """The checkpoints that a method accepts, and the objective that predicts from them."""

    objective: str
    size: tuple[int, int]
    roles: Mapping[str, tuple[str, Network]]
    """By a file's official name: the objective's module, whose argument gets the measured settings, and its kind."""
    unused: tuple[str, ...] = ()
    """Official names of files that come with those, and that predicting does not need."""
    settings: Settings = field(default_factory=dict)
