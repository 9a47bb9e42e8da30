"""What one command works with: a workspace, and the machine that computes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from bench.planning.workspace import Workspace

if TYPE_CHECKING:
    from bench.engine.device import Device


@dataclass
class Session(Workspace):
    device_name: str | None = None
    precision: str | None = None
    estimator: str | None = None
    """The depth model that judges translations, if not the default."""
    on_slurm: bool = False
    """Other machines compute, so this one's lack of a GPU says nothing."""
    step_seconds: dict[str, float] = field(default_factory=dict)
    """Rehearsed times, which stages that differ only in seed share."""
    stage_seconds: dict[str, float] = field(default_factory=dict)
    """The estimated time left of each announced stage."""
    confirmed: set[tuple[str, str | None, str]] = field(default_factory=set)
    """The test sets on which the scores of format 1 have been looked at."""

    @cached_property
    def device(self) -> "Device":
        """Chosen on first use: a command with nothing to compute never imports torch."""
        from bench.engine.device import Device

        return Device.choose(self.device_name, self.precision)

    @property
    def gpu(self) -> bool:
        return self.device_name != "cpu" if self.on_slurm else self.device.cuda
