"""What training on a GPU needs, as far as a CPU can show it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule
from torch.overrides import TorchFunctionMode, resolve_name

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
    """Check that each phase is captured as one graph, once. The graph is run as it is: only the capture is checked."""
    graphs: list[GraphModule] = []

    def capture(graph: GraphModule, _: object) -> Callable[..., Any]:
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    trial = Trial(subject.config, CPU, partial(torch.compile, fullgraph=True, dynamic=False, backend=capture))
    try:
        trial.run([0])
    except Exception as error:  # the compiler's errors have no public class
        Trial(subject.config).run([0])  # an error that needs no compiler is raised as it is
        place = str(error).partition("from user code:")[2].partition("\n\n")[0].strip().splitlines()[-2:]
        raise Fault(
            f"A phase is not one graph: {str(error).splitlines()[0]}. {' '.join(map(str.strip, place))}\n"
            "Rewrite it with tensor operations, or give its Phase compile=False."
        ) from None
    graphs.clear()
    trial.run([1])
    if graphs:
        raise Fault("A phase is compiled anew at each step. Keep the Python values that change in buffers.")


def tensors_in(values: object) -> Iterator[Tensor]:
    """The tensors among an operation's arguments or results."""
    if isinstance(values, Tensor):
        yield values
    elif isinstance(values, list | tuple | dict):
        for value in values.values() if isinstance(values, dict) else values:
            yield from tensors_in(value)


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
        if any(tensor.ndim and not tensor.is_meta for tensor in tensors_in(values)):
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
