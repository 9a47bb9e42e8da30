"""`bench train` under torchrun. Rank 0 runs the command as usual, and calls on the others for each stage's steps."""

from collections.abc import Callable
from functools import cache

from bench.engine import distributed, trainer
from bench.engine.device import Device
from bench.errors import BenchError
from bench.planning.plan import Plan
from bench.store import Store
from bench.support.console import console


def together(store: Store, device: Device, plan: Callable[[], Plan], run: Callable[[], object]) -> None:
    """Rank 0 calls `run`. The others find the stages that it names in `plan`, and stay until it has finished."""
    ranks = distributed.join(device.where)
    if ranks.leads:
        run()
        ranks.broadcast(None)
        return

    console.quiet = True
    # Planned only when rank 0 has, so that a mistake is reported once and the data is hashed once.
    jobs = cache(lambda: {job.config.id: job for job in plan().jobs})
    try:
        while stage := ranks.broadcast():
            if stage not in jobs():
                raise BenchError("It sees other data, code or settings than rank 0. Give every node the same.")
            trainer.assist(jobs()[stage], store, device, ranks)
    except distributed.RankLost:
        raise SystemExit(1) from None
    except BenchError as error:
        raise BenchError(f"Rank {ranks.rank}: {error}") from error
