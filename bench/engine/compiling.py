"""Whether a stage's losses go through torch.compile."""

from collections.abc import Callable
from functools import cache, partial

import torch

from bench.engine.device import Device
from bench.engine.stepper import Losses
from bench.support.console import notice

FROM_STEPS = 5000  # shorter stages would not repay the minutes that compiling takes

compiled = partial(torch.compile, dynamic=False)


def compiler_for(device: Device, steps: int) -> Callable[[Losses], Losses] | None:
    """What compiles the losses of a stage of this length, or None if it runs eagerly."""
    return compiled if device.cuda and steps >= FROM_STEPS and works(device.where) else None


@cache
def works(where: torch.device) -> bool:
    """Compile and run one small kernel, and say why if that fails. Nothing less shows that all the tools are there."""
    try:
        probe = compiled(lambda values: values.sin() + float(torch.compiler.is_compiling()))
        return bool(probe(torch.zeros(8, device=where)).all())  # false under TORCH_COMPILE_DISABLE=1
    except Exception as error:  # the compilers' errors share no base class
        reason = str(error).strip().partition("\n")[0]
        notice(
            f"Training without torch.compile, and so more slowly, since it fails here: {reason}\n"
            "It needs Triton and a card that Triton supports, a C compiler, and Python's headers (python3-dev)."
        )
        return False
