"""What training on a GPU needs, as far as a CPU can show it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils._pytree import tree_leaves

from bench.conformance.stages import Subject
from bench.conformance.training import finite_steps
from bench.conformance.trial import CPU, Fault, Trial
from bench.engine.device import Device

META = Device(torch.device("meta"))
READS = {Tensor.item, Tensor.tolist, Tensor.numpy, Tensor.cpu, Tensor.__bool__, Tensor.__float__, Tensor.__int__}
UPLOADS = {torch.tensor, Tensor.new_tensor}


class CudaAutocastRules(TorchFunctionMode):
    def __torch_function__(self, func: Callable[..., Any], _: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        if func is F.binary_cross_entropy and torch.is_autocast_enabled("cpu"):
            raise Fault("A GPU refuses binary_cross_entropy in mixed precision. Use the form that takes logits.")
        return func(*args, **kwargs or {})


def mixed_precision(subject: Subject) -> None:
    trial = Trial(subject.config, replace(CPU, precision="bfloat16"))
    with CudaAutocastRules():
        finite_steps(trial, [0])


def whole_graph(subject: Subject) -> None:
    """Only the capture is the objective's doing, so the graph is run as it is, and nothing is generated from it."""
    from torch._dynamo.exc import TorchDynamoException

    torch.compiler.reset()
    trial = Trial(subject.config, CPU, lambda step: torch.compile(step, fullgraph=True, dynamic=False, backend="eager"))
    try:
        trial.run([0])
    except TorchDynamoException as error:
        place = str(error).partition("from user code:")[2].partition("\n\n")[0].strip().splitlines()[-2:]
        raise Fault(
            f"A phase is not one graph: {str(error).splitlines()[0]}. {' '.join(map(str.strip, place))}\n"
            "Rewrite it with tensor operations, or give its Phase compile=False."
        ) from None
    try:
        with torch.compiler.set_stance("fail_on_recompile"):
            trial.run([1])
    except RuntimeError as error:
        if "recompile" not in str(error):
            raise
        raise Fault("A phase is compiled anew at each step. Keep the Python values that change in buffers.") from None


class OnDevice(TorchFunctionMode):
    """The meta device stands in for a GPU: its tensors mix with no others, and hold no values for the host to read."""

    def __init__(self, may_wait: bool) -> None:
        super().__init__()
        self.may_wait = may_wait

    def __torch_function__(self, func: Callable[..., Any], _: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name = (resolve_name(func) or "An operation").removeprefix("torch.").removeprefix("Tensor.")
        if func in READS and args[0].is_meta and not self.may_wait:
            raise Fault(f"`{name}` makes the host wait for the device. Keep values in tensors; branch with `where`.")
        self.require_device(name, (args, kwargs))
        try:
            result = func(*args, **kwargs or {})
        except NotImplementedError as error:
            if self.may_wait:
                raise
            raise Fault(
                f"`{name}` makes the host wait for the device, since its result depends on values there. Multiply "
                "by a mask rather than index with it."
            ) from error
        if func in UPLOADS and result.is_meta and not self.may_wait:
            raise Fault(f"`{name}` makes the host wait for a copy to the device. Register the values as a buffer.")
        self.require_device(name, result)
        return result

    @staticmethod
    def require_device(name: str, values: object) -> None:
        # A scalar on the CPU mixes with any device.
        if any(isinstance(value, Tensor) and value.ndim and not value.is_meta for value in tree_leaves(values)):
            raise Fault(f"`{name}` has a tensor that stays on the CPU. Pass `device=x.device`, or register a buffer.")


def stays_on_device(subject: Subject) -> None:
    trial = Trial(subject.config, META)
    if trial.steps:
        batch = trial.feed.batch(0)
        with OnDevice(may_wait=False):
            trial.step(0, batch)
    if subject.last:
        view = trial.view()
        # Predicting may read values, and the meta device cannot follow it from there on.
        with suppress(RuntimeError), OnDevice(may_wait=True):
            trial.predict(view)
