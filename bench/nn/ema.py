"""A network that follows another as its exponential moving average."""

from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from bench.errors import BenchError


def ema_update(average: nn.Module, network: nn.Module, momentum: float | Tensor) -> None:
    """Set each parameter of `average` to `momentum` times itself plus the rest times the network's.

    A momentum that changes with the step may be a tensor, so that the host need not wait for its value.
    """
    if isinstance(momentum, Tensor):
        rest = 1 - momentum
        for own, newest in zip(average.parameters(), network.parameters(), strict=True):
            own.detach().lerp_(newest.detach(), rest)
        return
    if not 0 <= momentum <= 1:
        raise BenchError(f"momentum={momentum:g} is no share of a moving average. Give 0 to 1.")
    get_ema_multi_avg_fn(momentum)(list(average.parameters()), list(network.parameters()), None)
