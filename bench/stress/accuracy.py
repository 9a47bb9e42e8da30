"""Accuracy against labels, and the labels of depth and segmentation, which the benchmarks' own scorers judge."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Protocol

from bench import scoring
from bench.apply.choice import Choice
from bench.apply.footage import Footage
from bench.data.dataset import Dataset, Frame
from bench.errors import some
from bench.metrics.depth import Depth
from bench.metrics.segmentation import Segmentation
from bench.pipeline.session import Session
from bench.planning import test_sets
from bench.planning.domains import Datasets, Domains
from bench.planning.test_sets import TestSet
from bench.schema import scoring as schema
from bench.schema.data import Classes, shared
from bench.schema.methods import Domain, Kind
from bench.schema.stress import ModelKind
from bench.stress.perception import ModelOutput
from bench.support.console import notice

METRICS: dict[ModelKind, tuple[str, ...]] = {
    "depth": ("d1", "abs_rel"),
    "segmentation": ("miou",),
    "detection": ("map", "map_50"),
}
"""The first is the main one, and is better when higher."""
SCORERS: dict[ModelKind, tuple[Kind, type[scoring.Scorer]]] = {
    "depth": ("depth", Depth),
    "segmentation": ("classes", Segmentation),
}
"""For a model that gives maps: the kind of task that it does, and the scorer that has its metrics."""


class Accuracy(Protocol):
    """The accuracy of a model's outputs under one condition, added up frame by frame."""

    def add(self, frame: Frame, output: ModelOutput) -> None: ...

    def metrics(self) -> dict[str, float | None]: ...


@dataclass
class Labels:
    """The ground truth of the tested frames."""

    protocol: str
    accuracy: Callable[[], Accuracy]
    """Starts a new count."""
    classes: Classes = ()


@dataclass
class OneDataset(Datasets):
    """Shows every benchmark the same dataset, whatever name or part it asks for."""

    dataset: Dataset = field(kw_only=True)

    def open(self, spec: str, part: str | None, side: Domain | None = None) -> Dataset:
        return self.dataset


def dataset_labels(session: Session, footage: Footage, kind: ModelKind, run: Choice | None) -> Labels | None:
    """The dataset's own labels, under the default protocol of the benchmark that a run would be scored by there."""
    if footage.dataset is None or kind not in SCORERS:
        return None
    registry, frames = session.registry, footage.stills.frames
    task_kind, scorer = SCORERS[kind]
    classes = run.config.classes if run and task_kind == "classes" else None
    tested = replace(footage.dataset, list_frames=lambda _: frames, complete=set(), _splits={})
    datasets = OneDataset(session.catalog, registry.presets[registry.defaults.demo_preset].demo, dataset=tested)
    tasks = [run.entry.task, *registry.tasks_of(task_kind)] if run else registry.tasks_of(task_kind)
    for task in dict.fromkeys(tasks):
        domains = Domains(registry, datasets, task, {})
        for name in test_sets.benchmarks_for(domains, tested.name, classes):
            # A plugin's own scorer need not give the metrics of a stress test.
            if issubclass(resolve_name(scoring.protocols(registry.benchmarks[name])[0][1].scorer), scorer):
                test = test_sets.open_test(domains, name, tested.name, truth=())
                return _labels_of(test, registry.benchmarks[name], kind, classes)
    return None


def _labels_of(test: TestSet, benchmark: schema.Benchmark, kind: ModelKind, classes: Classes | None) -> Labels | None:
    name, protocol = scoring.protocols(benchmark)[0]
    if unlabelled := [frame.name for frame in test.frames if not scoring.has(frame, protocol.reads)]:
        if len(unlabelled) < len(test.frames):
            notice(f"No accuracy is given, since some frames lack '{protocol.reads[0]}': {some(unlabelled, 3)}.")
        return None
    if classes and not shared(test.classes, classes):
        notice(
            f"No accuracy is given, since '{test.dataset.name}' has no class that the model predicts: "
            f"{some(test.classes)} against {some(classes)}. Classes are matched by name."
        )
        return None
    truth = scoring.Truth(test.frames, classes=test.classes, predicted_classes=classes)
    cap = f", up to {protocol.options['cap']:g} m" if "cap" in protocol.options else ""
    description = f"the {name} protocol of {test.benchmark}{cap}"
    return Labels(description, lambda: MapAccuracy(protocol, truth, METRICS[kind]), test.classes)


class MapAccuracy:
    """The accuracy of depth or label maps, by a benchmark's scorer."""

    def __init__(self, protocol: schema.Protocol, truth: scoring.Truth, names: Sequence[str]) -> None:
        self.scorer, self.names = resolve_name(protocol.scorer)([protocol], truth), names
        self.labelled = {frame.name: frame for frame in truth.frames}

    def add(self, frame: Frame, output: ModelOutput) -> None:
        self.scorer.add(self.labelled[frame.name], output)

    def metrics(self) -> dict[str, float | None]:
        (result,) = self.scorer.results()
        return {name: result.metrics[name] for name in self.names}
