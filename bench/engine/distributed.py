"""What the ranks of one stage tell each other. A single process is one rank, for which all of this does nothing.

Decisions travel between the hosts, over gloo, so that agreeing never waits for a GPU. Tensors on a GPU go over nccl.
"""

import atexit
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from bench.api import Batch
from bench.errors import BenchError
from bench.schema.records import StageConfig

PATIENCE = timedelta(days=20)  # between stages, where rank 0 may cache, score or wait for another command's stage
# Within a stage, where a rank may compile or save. A node that dies closes no socket, and nccl may overlook one.
STEP_TIMEOUT = timedelta(hours=1)


class RankLost(BenchError):
    pass


@contextmanager
def _talking() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise RankLost(
            f"Another rank ended or stopped answering; its own log may say why. The same command continues. ({error})"
        ) from error


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1
    group: dist.ProcessGroup | None = None
    """For all exchanges within a stage. The default group, which waits far longer, serves between stages."""

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, config: StageConfig) -> int:
        """How many samples of each batch one rank takes."""
        share, rest = divmod(config.recipe.batch, self.size)
        if rest:
            whole = (share + 1) * self.size
            raise BenchError(
                f"Stage '{config.name}' has a batch of {config.recipe.batch}, which {self.size} ranks cannot split. "
                f"Start fewer ranks, or change the recipe with --set batch={whole} (for this stage alone, "
                f"--set {config.name}.batch={whole})."
            )
        return share

    def broadcast(self, value: Any = None) -> Any:
        """Rank 0's value, however long it takes to come.

        It is sent to each rank in turn. A collective's tensors are freed in gloo's own thread, which aborts a process
        that is exiting by then.
        """
        values, host = [value], torch.device("cpu")
        with _talking():
            if not self.leads:
                dist.recv_object_list(values, 0, device=host)
            for rank in range(1, self.size) if self.leads else ():
                dist.send_object_list(values, rank, device=host)
        return values[0]

    def highest(self, *values: int) -> list[int]:
        """Each value's maximum over the ranks."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.int64)
        with _talking():
            dist.all_reduce(tensor, dist.ReduceOp.MAX, self.group)
        return tensor.tolist()

    def wait(self) -> None:
        self.highest(0)

    def start_equal(self, module: nn.Module) -> None:
        """Take rank 0's parameters: one seed can give other initial values on another kind of processor."""
        if self.size == 1:
            return
        with _talking():
            dist.all_reduce(torch.zeros(1))  # wait patiently for the last rank to fill its cache
        for parameter in module.parameters():
            values = parameter.detach().contiguous()
            with _talking():
                dist.broadcast(values, 0, self.group)
            parameter.detach().copy_(values)

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor by its mean over the ranks, in one exchange."""
        if self.size == 1 or not tensors:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        with _talking():
            dist.all_reduce(flat, group=self.group)
        means = flat.div_(self.size).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view(tensor.shape))

    def average_gradients(self, parameters: Sequence[nn.Parameter]) -> None:
        """Average the gradients over the ranks. A parameter that none used gets none, so that Adam leaves it alone."""
        if self.size == 1:
            return
        used = self.highest(*(parameter.grad is not None for parameter in parameters))
        for parameter, anywhere in zip(parameters, used, strict=True):
            if anywhere and parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        self.average([parameter.grad for parameter in parameters if parameter.grad is not None])

    def whole(self, batch: Batch) -> Batch:
        """The global batch, with what every rank kept."""
        if self.size == 1:
            return batch
        source, target, kept = (
            {name: torch.cat(self._of_all(value)) for name, value in part.items()}
            for part in (batch.source, batch.target, batch.kept)
        )
        return Batch(source, target, batch.progress, kept)

    def others(self, tensors: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
        """On rank 0, the tensors of ranks 1 and up. They go through the hosts, to spare its GPU."""
        if self.size == 1:
            return []
        own = {} if self.leads else {name: value.cpu() for name, value in tensors.items()}
        gathered: list[Any] = [None] * self.size
        with _talking():
            dist.gather_object(own, gathered if self.leads else None, 0, self.group)
        return gathered[1:] if self.leads else []

    def merge_buffers(self, module: nn.Module) -> None:
        """Buffers that are stored with the weights become their mean over the ranks, or rank 0's if they are whole."""
        if self.size == 1:
            return
        stored = module.state_dict().keys()
        for name, buffer in module.named_buffers():
            if name in stored:
                values = torch.stack(self._of_all(buffer))
                # As a mean of differences, so that what the ranks agree on, such as a frozen network, keeps its bits.
                buffer.copy_(values[0] + (values - values[0]).mean(0) if buffer.is_floating_point() else values[0])

    def _of_all(self, tensor: Tensor) -> list[Tensor]:
        tensor = tensor.contiguous()
        parts = [torch.empty_like(tensor) for _ in range(self.size)]
        with _talking():
            dist.all_gather(parts, tensor, self.group)
        return parts


ALONE = Ranks()
_joined = ALONE


def join(device: torch.device) -> Ranks:
    """Meet the other processes that torchrun started."""
    global _joined
    if not dist.is_initialized():
        dist.init_process_group("gloo", timeout=PATIENCE)
        # Not sooner: a failing rank must print its error before the others see it go, and torchrun ends them all.
        atexit.register(dist.destroy_process_group)
        group = dist.new_group(backend="cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=STEP_TIMEOUT)
        assert isinstance(group, dist.ProcessGroup)
        _joined = Ranks(dist.get_rank(), dist.get_world_size(), group)
    return _joined


def current() -> Ranks:
    return _joined
