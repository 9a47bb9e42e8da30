"""A network that follows another as its exponential moving average."""

from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from bench.errors import BenchError


def ema_update(average: nn.Module, network: nn.Module, momentum: float) -> None:
    """Set each parameter of `average` to `momentum` times itself plus the rest times the network's, in one pass."""
    if not 0 <= momentum <= 1:
        raise BenchError(f"momentum={momentum:g} is no share of a moving average. Give 0 to 1.")
    get_ema_multi_avg_fn(momentum)(list(average.parameters()), list(network.parameters()), None)
