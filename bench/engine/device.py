"""Where and how a stage computes. None of it is part of a stage's id."""

import os
import re
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from bench.engine import gpus
from bench.engine.cpu import accelerate
from bench.errors import BenchError

M = TypeVar("M", bound=nn.Module)


def locate(name: str | None) -> torch.device:
    """The device of this name, checked but not yet opened. By default a GPU if the machine has one, usable or not."""
    name = name or ("cuda" if gpus.count() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise BenchError(f"--device {name} is not known. Give cpu, cuda or cuda:N.")
    if name == "cpu":
        return torch.device("cpu")
    if ":" in name and int(os.environ.get("LOCAL_WORLD_SIZE", "1")) > 1:
        raise BenchError(f"--device {name} would put every rank on one GPU. Choose GPUs with CUDA_VISIBLE_DEVICES.")
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
    gpus.require_usable(index)
    return torch.device("cuda", index)


def out_of_memory(error: BaseException) -> bool:
    """Whether a GPU or the host ran out. PyTorch has no class of error for the host."""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error)


@dataclass(frozen=True)
class Device:
    where: torch.device
    precision: str = "float32"

    @classmethod
    def choose(cls, name: str | None = None, precision: str | None = None) -> "Device":
        """CUDA if present, in bfloat16 if the card has it; otherwise the CPU in float32."""
        where = locate(name)
        if where.type == "cpu":
            return cls(where, precision or "float32")
        torch.cuda.set_device(where)
        torch.backends.cudnn.benchmark = True
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return cls(where, precision or ("bfloat16" if native else "float32"))

    @property
    def cuda(self) -> bool:
        return self.where.type == "cuda"

    @property
    def label(self) -> str:
        return torch.cuda.get_device_name(self.where) if self.cuda else f"CPU ({torch.get_num_threads()} threads)"

    def autocast(self) -> torch.autocast:
        return torch.autocast("cuda" if self.cuda else "cpu", torch.bfloat16, enabled=self.precision == "bfloat16")

    def place(self, module: M) -> M:
        """Move a module here, with its 2-D kernels and maps channels-last. On a CPU it gets the faster kernels."""
        if self.where.type == "cpu":
            accelerate(module)
        module.to(self.where)
        for tensor in (*module.parameters(), *module.buffers()):
            if tensor.ndim == 4:  # `Module.to` would try the same on a Conv3d's kernel, and fail
                tensor.data = tensor.data.to(memory_format=torch.channels_last)
        return module

    def send(self, array: np.ndarray) -> Tensor:
        """Copy to the device without waiting for it."""
        tensor = torch.from_numpy(array)
        return (tensor.pin_memory() if self.cuda else tensor).to(self.where, non_blocking=True)

    def seed(self, *key: int) -> None:
        """Make what follows a function of the key, so that no generator's state needs saving."""
        seed = int(np.random.SeedSequence(key).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.cuda:
            torch.cuda.manual_seed(seed)

    def wait(self) -> None:
        if self.cuda:
            torch.cuda.synchronize(self.where)

    def release_memory(self) -> None:
        if self.cuda:
            gpus.release_memory()

    def reset_peak_memory(self) -> None:
        if self.cuda:
            gpus.release_memory()  # or an earlier stage's garbage would count
            torch.cuda.reset_peak_memory_stats(self.where)

    def peak_memory_mb(self) -> float | None:
        """The peak of the tensors on a GPU. None on a CPU, where the process's peak depends on what it did before."""
        return torch.cuda.max_memory_allocated(self.where) / 1e6 if self.cuda else None
