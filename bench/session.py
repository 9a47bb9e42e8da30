"""What one command works with: the registry, the store, the datasets and the device."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from bench import registry
from bench.console import notice
from bench.data.catalog import Catalog
from bench.domains import Domains, Library, choose, is_demo
from bench.registry import lookup
from bench.schema.methods import Domain
from bench.store import Store

if TYPE_CHECKING:
    from bench.engine.device import Device


@dataclass
class Session:
    results: Path
    device_name: str | None = None
    precision: str | None = None
    estimator: str | None = None
    """The depth model that judges translations, if not the default."""
    on_slurm: bool = False
    """Other machines compute, so this one's lack of a GPU says nothing."""
    libraries: dict[str, Library] = field(default_factory=dict)
    step_seconds: dict[str, float] = field(default_factory=dict)
    """Rehearsed times, which stages that differ only in seed share."""
    stage_seconds: dict[str, float] = field(default_factory=dict)
    """The estimated time left of each announced stage."""

    confirmed: set[tuple[str, str | None, str]] = field(default_factory=set)
    """The test sets on which the scores of format 1 have been looked at."""

    def __post_init__(self) -> None:
        self.registry, self.store, self.catalog = registry.load(), Store(self.results), Catalog(self.results)

    @cached_property
    def device(self) -> "Device":
        """Chosen on first use: a command with nothing to compute never imports torch."""
        from bench.engine.device import Device

        return Device.choose(self.device_name, self.precision)

    def specs(self, task: str, source: str | None, target: str | None) -> dict[Domain, str]:
        standard = lookup("task", task, self.registry.tasks)
        specs = choose(self.catalog, standard, source, target)
        if (source is None and is_demo(specs["source"])) or (target is None and is_demo(specs["target"])):
            notice(
                f"Using generated demo scenes for {task}, as neither '{standard.source}' nor '{standard.target}' is "
                "registered (`bench data add NAME PATH`)."
            )
        return specs

    def default_preset(self, specs: dict[Domain, str]) -> str:
        demo = [is_demo(spec) for spec in specs.values()]
        return "tiny" if all(demo) else "paper" if not any(demo) and self.gpu else "small"

    @property
    def gpu(self) -> bool:
        return self.device_name != "cpu" if self.on_slurm else self.device.cuda

    def domains(self, task: str, specs: dict[Domain, str], preset: str) -> Domains:
        demo = lookup("preset", preset, self.registry.presets).demo
        return Domains(self.registry, self.libraries.setdefault(preset, Library(self.catalog, demo)), task, specs)
