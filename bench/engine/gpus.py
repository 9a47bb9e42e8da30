"""The machine's GPUs: how many there are, whether the installed PyTorch can use one, and giving its memory back."""

import gc
import re

import torch

from bench.errors import BenchError

INSTALL = "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"
BUILDS = "https://pytorch.org/get-started/locally/"
CU126_CAPABILITIES = range(50, 91)
USE_CPU = "To use the CPU, give --device cpu or set CUDA_VISIBLE_DEVICES to nothing."


def count() -> int:
    """The cards that CUDA_VISIBLE_DEVICES leaves, whether or not PyTorch can use them."""
    # A build without CUDA counts none, but can still ask the driver.
    return torch.cuda.device_count() or max(torch.cuda._device_count_nvml(), 0)


def require_usable(index: int) -> None:
    """Refuse a card that is absent or that PyTorch cannot compute on. No context is opened, so no memory is taken."""
    if index >= count():
        raise BenchError(f"--device cuda:{index}: PyTorch finds {count()} GPUs. Try --device cpu.")
    if not torch.backends.cuda.is_built():
        raise BenchError(
            f"This machine has a GPU, but PyTorch {torch.__version__} was built without CUDA. Install a build with it "
            f"({BUILDS}). {USE_CPU}"
        )
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise BenchError(
            f"This machine has a GPU, but PyTorch {torch.__version__} cannot start CUDA ({reason}). Update the NVIDIA "
            f"driver, or install a build for an older one: `{INSTALL}`. {USE_CPU}"
        ) from error
    major, minor = torch.cuda.get_device_capability(index)
    capability = 10 * major + minor
    built = [name for name in torch.cuda.get_arch_list() if name.startswith(("sm_", "compute_"))]  # none for ROCm
    if built and not any(runs_on(name, capability) for name in built):
        remedy = f"`{INSTALL}`" if capability in CU126_CAPABILITIES else BUILDS
        raise BenchError(
            f"PyTorch {torch.__version__} has no kernels for GPU {index}, {torch.cuda.get_device_name(index)}, of "
            f"compute capability {major}.{minor}: it was built for {', '.join(built)}. Install a build that has "
            f"them: {remedy}. {USE_CPU}"
        )


def runs_on(architecture: str, capability: int) -> bool:
    """Whether code for an architecture such as sm_86 or compute_90 runs on a card of a capability such as 89.

    Machine code (sm) runs on later cards of its major version, and PTX (compute) on all later cards. The suffix `a`
    ties either to its own capability, and `f` to its major version.
    """
    kind, number, suffix = re.split(r"_(\d+)", architecture)
    target = int(number)
    if suffix == "a":
        return capability == target
    if kind == "sm" or suffix == "f":
        return capability >= target and capability // 10 == target // 10
    return capability >= target


def release_memory() -> None:
    """Give back what no tensor uses. PyTorch would keep it, and another process on the card could not have it."""
    if torch.cuda.is_initialized():
        gc.collect()  # networks and optimisers lie in reference cycles
        torch.cuda.empty_cache()
