"""What planning works with: the registry, the store and the datasets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench import registry
from bench.data import demo
from bench.data.catalog import DEMO, Catalog, is_demo
from bench.errors import BenchError
from bench.planning.domains import Datasets, Domains
from bench.registry import lookup
from bench.schema.methods import DOMAINS, Domain
from bench.schema.records import Entry, StageConfig
from bench.store import Store
from bench.support.console import notice


@dataclass
class Workspace:
    results: Path
    datasets: dict[str, Datasets] = field(default_factory=dict, kw_only=True)
    """By preset, since that sets the size of the demo scenes."""

    def __post_init__(self) -> None:
        self.registry, self.store, self.catalog = registry.load(), Store(self.results), Catalog(self.results)

    @property
    def gpu(self) -> bool:
        """Whether stages will train on a GPU."""
        return False

    def has_data(self, task: str, source: str | None, target: str | None) -> bool:
        """Whether each of the task's datasets is given, is registered, or has generated scenes to stand in."""
        declared = self.registry.tasks[task]
        names = [name for given, name in ((source, declared.source), (target, declared.target)) if given is None]
        return all(name in self.catalog.paths() or name in demo.NAMES for name in names)

    def specs(self, task: str, source: str | None, target: str | None) -> dict[Domain, str]:
        """What --source and --target mean: as given, else the task's registered datasets, else the demo."""
        declared = lookup("task", task, self.registry.tasks)
        registered = [name for name in (declared.source, declared.target) if name in self.catalog.paths()]
        specs: dict[Domain, str] = {}
        for domain, given in zip(DOMAINS, (source, target), strict=True):
            name = declared.dataset(domain)
            if given is not None or name in registered:
                specs[domain] = name if given is None else given
            elif name not in demo.NAMES:
                raise BenchError(f"{task} needs '{name}'. Run `bench data add {name} PATH`, or give --{domain}.")
            elif registered:
                raise BenchError(
                    f"'{registered[0]}' is registered but '{name}' is not. Either run `bench data add {name} "
                    f"PATH`, or pass `--{domain} demo` to use generated scenes."
                )
            else:
                specs[domain] = DEMO
        if (source is None and is_demo(specs["source"])) or (target is None and is_demo(specs["target"])):
            notice(
                f"Using generated demo scenes for {task}, as neither '{declared.source}' nor '{declared.target}' is "
                "registered (`bench data add NAME PATH`)."
            )
        return specs

    def default_preset(self, specs: Mapping[Domain, str]) -> str:
        defaults, generated = self.registry.defaults, [is_demo(spec) for spec in specs.values()]
        if all(generated):
            return defaults.demo_preset
        return defaults.full_preset if not any(generated) and self.gpu else defaults.cpu_preset

    def datasets_at(self, preset: str) -> Datasets:
        scenes = lookup("preset", preset, self.registry.presets).demo
        return self.datasets.setdefault(preset, Datasets(self.catalog, scenes))

    def domains(self, task: str, specs: dict[Domain, str], preset: str) -> Domains:
        lookup("task", task, self.registry.tasks)
        return Domains(self.registry, self.datasets_at(preset), task, specs)

    def domains_of(self, entry: Entry) -> Domains:
        """The datasets that an entry names. Imported weights have no preset, and take the full one's demo scenes."""
        preset = entry.preset if entry.preset in self.registry.presets else self.registry.defaults.full_preset
        return self.domains(entry.task, {domain: data.spec for domain, data in entry.data.items()}, preset)

    def stored_config(self, entry: Entry) -> StageConfig:
        """The stored stage that predicts for an entry. Format 1 left its kind to the entry's task."""
        if (folder := self.store.find(entry.stages[-1])) is None:
            raise BenchError(f"The stage {entry.stages[-1]} is no longer in {self.store.root}.")
        config = folder.config()
        if config.kind is None:
            return config.model_copy(update={"kind": lookup("task", entry.task, self.registry.tasks).kind})
        return config
