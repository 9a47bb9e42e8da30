"""How many stages train at once, and on what."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning.plan import Plan

MANY_STAGES, FEW_STEPS = 4, 10
WORKER_BYTES = 2e9  # allowed for one worker at a light preset


@dataclass(frozen=True)
class Placement:
    devices: tuple[str, ...] = ()
    """One for each worker. With none, this process trains."""
    threads: int | None = None
    """Of each process."""

    @contextmanager
    def sharing_cores(self) -> Iterator[None]:
        """Give this process a worker's threads, so that it rehearses at their pace and scores beside them."""
        if self.threads is None:
            yield
            return
        import torch

        before = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


THIS_PROCESS = Placement()


def parse_devices(given: str | Sequence[str | int]) -> tuple[str, ...]:
    """The value of --devices, as torch names them."""
    names = [str(name).strip().lower() for name in (given.split(",") if isinstance(given, str) else given)]
    if not names or not all(re.fullmatch(r"cpu|(cuda:)?[0-9]+", name) for name in names):
        raise BenchError(f"--devices {given} is not known. List GPUs by number, as in 0,1,2,3, or give cpu,cpu.")
    return tuple(f"cuda:{name}" if name.isdigit() else name for name in names)


def choose(session: Session, plans: Sequence[Plan], devices: tuple[str, ...]) -> Placement:
    """A worker on each listed device, or on each core for many light stages, or else none.

    Threads change rounding, so their number never depends on what is done or on the memory that is free.
    """
    configs = {job.config.id: job.config for plan in plans for job in plan.jobs}.values()
    if all(session.store.folder(config).done for config in configs):
        return THIS_PROCESS
    import loky
    import psutil

    from bench.engine.device import locate

    cores = loky.cpu_count(only_physical_cores=True)
    if devices:
        for name in devices:
            locate(name)
        return Placement(devices, max(cores // len(devices), 1))
    light = all(session.registry.presets[plan.entry.preset].light for plan in plans)
    long = sum(config.steps > FEW_STEPS for config in configs)
    if session.device_name or not light or long < MANY_STAGES or session.device.cuda:
        return THIS_PROCESS
    count = min(cores, long, int(psutil.virtual_memory().available / WORKER_BYTES))
    return Placement(("cpu",) * count if count > 1 else (), threads=1)
