"""What one command works with: a workspace, and the machine that computes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from bench.planning.workspace import Workspace

if TYPE_CHECKING:
    from bench.engine.device import Device


@dataclass
class Session(Workspace):
    """Its fields stay as they were made. For another machine, make another with `dataclasses.replace`."""

    device_name: str | None = None
    precision: str | None = None
    estimator: str | None = None
    """The depth model that judges translations, if not the default."""
    on_slurm: bool = False
    """Other machines compute, so this one's lack of a GPU says nothing."""
    confirmed: set[tuple[str, str | None, str]] = field(default_factory=set)
    """The test sets on which the scores of format 1 have been looked at."""

    @cached_property
    def device(self) -> "Device":
        """Where this process computes. It is chosen on first use, so that a command may never import torch."""
        from bench.engine.device import Device

        return Device.choose(self.device_name, self.precision)

    @property
    def gpu(self) -> bool:
        return self.device_name != "cpu" if self.on_slurm else self.device.cuda
