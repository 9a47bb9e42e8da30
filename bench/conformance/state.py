"""An objective's state, wherever it keeps it."""

from collections import deque
from collections.abc import Iterator, Mapping
from types import FunctionType, MethodType, ModuleType

import numpy as np
import torch
from torch import Tensor, nn

INTERNAL = vars(nn.Module()).keys() - {"training"}
DEPTH = 4  # of containers and plain objects, which may refer to each other


def snapshot(objective: nn.Module) -> dict[str, object]:
    """A copy of its parameters and buffers, and of every value in its modules' plain attributes, by name."""
    values = dict(objective.named_parameters()) | dict(objective.named_buffers())
    attributes = {
        f"{path}.{name}".lstrip("."): value
        for path, module in objective.named_modules()
        for name, value in vars(module).items()
        if name not in INTERNAL
    }
    return dict(leaf for name, value in (attributes | values).items() for leaf in _leaves(name, value, DEPTH))


def _leaves(name: str, value: object, depth: int) -> Iterator[tuple[str, object]]:
    if isinstance(value, Tensor):
        yield name, value.detach().clone()
    elif isinstance(value, np.ndarray | np.generic):
        yield name, value.tobytes()
    elif isinstance(value, int | float | str | None):
        yield name, repr(value)
    elif depth and not isinstance(value, nn.Module | type | FunctionType | MethodType | ModuleType):
        sequence = isinstance(value, list | tuple | deque | set)
        parts = dict(enumerate(value)) if sequence else value  # type: ignore[arg-type]
        for key, part in (parts if isinstance(parts, Mapping) else getattr(parts, "__dict__", {})).items():
            yield from _leaves(f"{name}[{key}]", part, depth - 1)


def differences(first: Mapping[str, object], second: Mapping[str, object]) -> list[str]:
    """The names whose values are not exactly equal."""

    def equal(a: object, b: object) -> bool:
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            return torch.equal(a, b)
        return type(a) is type(b) and a == b

    return [name for name in {**first, **second} if not equal(first.get(name), second.get(name))]
