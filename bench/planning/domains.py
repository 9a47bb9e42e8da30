"""The datasets that a command trains on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from bench.data import demo
from bench.data.catalog import DEMO, Catalog, is_demo
from bench.data.checks import require
from bench.data.dataset import Dataset, Frame
from bench.data.fingerprint import fingerprint
from bench.data.layouts import open_dataset
from bench.data.pairs import with_pairs
from bench.registry import Registry
from bench.schema.data import KITTI_CAMERA, Camera, Classes, typical_camera
from bench.schema.methods import DemoData, Domain, Task
from bench.schema.records import DataRef, Reads

WEATHER_WORDS = {"fog": ("fog", "haze", "hazy", "mist"), "night": ("night",), "rain": ("rain",), "snow": ("snow",)}


@dataclass
class Datasets:
    """Opens each dataset once. Demo data is generated at the preset's size."""

    catalog: Catalog
    demo: DemoData
    opened: dict[tuple[str, str | None, Domain | None], Dataset] = field(default_factory=dict)

    def open(self, spec: str, part: str | None, side: Domain | None = None) -> Dataset:
        if (key := (spec, part, side)) not in self.opened:
            self.opened[key] = self._demo(spec, part) if is_demo(spec) else self.catalog.open(spec, part, side)
        return self.opened[key]

    def _demo(self, spec: str, part: str | None) -> Dataset:
        part = spec.partition(":")[2] or part or ""
        look = "synthetic" if part == "vkitti" else part.replace("kitti", "camera")
        root = demo.ensure(part, self.demo.size, self.demo.train, self.demo.test)
        dataset = open_dataset(root, DEMO if spec == DEMO else f"demo ({look})", part)
        return replace(dataset, camera=lambda: KITTI_CAMERA)  # through which every scene is drawn

    def reference(self, spec: str, dataset: Dataset, frames: Sequence[Frame] | None) -> DataRef:
        """How a record names the dataset, with a fingerprint of the frames that were read."""
        named = DataRef(name=dataset.name, spec=self.catalog.canonical(spec))
        if frames is None:
            return named
        return named.model_copy(update={"frames": len(frames), "id": fingerprint(frames, "image")})


@dataclass
class Domains:
    """The source and target of one task."""

    registry: Registry
    datasets: Datasets
    task: str
    specs: dict[Domain, str]
    apart: set[tuple[Domain, str | None]] = field(default_factory=set)
    """Each domain and test set that were found to share no picture."""
    training: dict[str, tuple[dict[Domain, list[Frame]], dict[Domain, Reads]]] = field(default_factory=dict)
    """The frames and fingerprints of stages, by what they read. Methods and seeds share them."""
    _references: dict[tuple[Domain, bool], DataRef] = field(default_factory=dict)

    @property
    def declared(self) -> Task:
        return self.registry.tasks[self.task]

    def open(self, spec: str, side: Domain, part: str | None = None) -> Dataset:
        """A dataset as one side of the task, or under a benchmark's name for it."""
        part = part or self.declared.dataset(side)
        if spec == DEMO and part == self.declared.dataset(side):  # another task's scenes stand in for a plugin's data
            alike = (self.registry.tasks[name].dataset(side) for name in self.registry.tasks_of(self.declared.kind))
            part = next((name for name in (part, *alike) if name in demo.NAMES), part)
        return self.datasets.open(spec, part, side)

    def dataset(self, domain: Domain) -> Dataset:
        return self.open(self.specs[domain], domain)

    def reference(self, domain: Domain, read: bool) -> DataRef:
        if (domain, read) not in self._references:
            dataset = self.dataset(domain)
            frames = dataset.frames("train") if read else None
            self._references[domain, read] = self.datasets.reference(self.specs[domain], dataset, frames)
        return self._references[domain, read]

    @cached_property
    def paired(self) -> bool:
        """Whether training images of the source have aligned twins in the target."""
        source, target = self.dataset("source"), self.dataset("target")
        return self.declared.kind == "image" and bool(with_pairs(source.frames("train"), target.frames("train")))

    @property
    def classes(self) -> Classes:
        """What is trained on and predicted: the task's class set, or else the source's."""
        named = self.declared.classes
        return self.registry.class_set(named) if named else self.dataset("source").classes

    @property
    def weather(self) -> str | None:
        """The target's: by its layout, or else by a word in its name or its folder's. None if nothing tells."""
        target = self.dataset("target")
        words = re.findall("[a-z]+", f"{target.name} {target.root.name}".lower())
        named = (name for name, starts in WEATHER_WORDS.items() if any(word.startswith(starts) for word in words))
        return target.weather or next(named, None)

    def camera(self, domain: Domain) -> Camera:
        return camera_of(self.dataset(domain), require(self.dataset(domain), "train", ["image"]))


def camera_of(dataset: Dataset, frames: Sequence[Frame]) -> Camera:
    """The dataset's calibration, or else a typical camera for the first frame's shape."""
    return dataset.optics or typical_camera(*frames[0].fields["image"].read().shape[:2])
