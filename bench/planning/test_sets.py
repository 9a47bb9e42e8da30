"""Which test sets a run is scored on, under which benchmarks."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from bench.data import demo
from bench.data.catalog import DEMO, is_demo
from bench.data.checks import require
from bench.data.dataset import Dataset, Frame
from bench.data.fingerprint import fingerprint
from bench.data.labels import in_classes
from bench.data.overlap import equal_pictures
from bench.data.pairs import with_pairs
from bench.errors import BenchError, some
from bench.planning.domains import Domains, camera_of
from bench.registry import lookup
from bench.schema.data import Camera, Classes, shared
from bench.schema.methods import Domain, Kind
from bench.schema.records import DataRef
from bench.schema.scoring import Benchmark
from bench.scoring import has, protocols


@dataclass
class TestSet:
    """The held-out frames of one benchmark."""

    __test__ = False

    benchmark: str
    kind: Kind
    dataset: Dataset
    frames: list[Frame]
    reference: list[Frame]
    """For translation, the target domain's held-out frames."""
    data: DataRef
    classes: Classes
    """Those of the frames' labels."""
    seen: tuple[str, ...] | None = None
    """The frames that are from a drive of the training data. None where their drives are not published."""
    unseen_only: bool = False
    """Whether `frames` leaves those out."""
    further: tuple[str, ...] = ()
    """The protocols that the run is scored under beside the benchmark's first."""

    @cached_property
    def camera(self) -> Camera:
        return camera_of(self.dataset, self.frames)

    def unseen(self) -> "TestSet":
        """Without the frames of the training drives."""
        frames = [frame for frame in self.frames if frame.name not in (self.seen or ())]
        data = self.data.model_copy(update={"frames": len(frames), "id": fingerprint(frames, "image")})
        return replace(self, frames=frames, data=data, unseen_only=True)

    def parts(self) -> list["TestSet"]:
        """What a run is scored on, the part that is ranked first: the frames of unseen drives, then all."""
        return [self.unseen(), self] if self.seen and len(self.seen) < len(self.frames) else [self]


def choose(domains: Domains, given: str | None, classes: Classes | None) -> list[TestSet]:
    """A run's test sets: the one that --test names, or else its own data's and the benchmarks' registered ones.

    `classes` is what the model predicts, or None for predictions in each test set's own classes.
    """
    own = given or domains.specs.get(domains.declared.tested_on)
    specs = dict.fromkeys(benchmarks_for(domains, own, classes), own) if own else {}
    if given and not specs:  # opening it says what it lacks
        specs = {_last_resort(domains): given}
    if not given and not (own and is_demo(own)):
        registered = domains.datasets.catalog.paths()
        for name, benchmark in _benchmarks(domains).items():
            if name not in specs and benchmark.takes != "any" and benchmark.data in registered:
                specs |= {name: benchmark.data} if _takes(domains, benchmark, benchmark.data, classes) else {}
    tests = [open_test(domains, name, spec) for name, spec in specs.items()]
    for test in tests:
        if test.kind == "classes" and classes and not shared(test.classes, classes):
            raise BenchError(
                f"'{test.dataset.name}' has no class that the model predicts: {some(test.classes)} against "
                f"{some(classes)}. Classes are matched by name, so spell them alike in classes.txt."
            )
    return [replace(test, seen=seen_frames(domains, test)) for test in tests]


def with_protocols(domains: Domains, test: TestSet, names: Sequence[str]) -> TestSet:
    """The test set with those of the further protocols that its benchmark has, and has the ground truth for."""
    benchmarks = domains.registry.benchmarks
    for name in names:
        lookup("protocol", name, {key: one for other in benchmarks.values() for key, one in other.protocols.items()})
    further = [
        name
        for name, protocol in list(benchmarks[test.benchmark].protocols.items())[1:]
        if name in names and all(has(frame, protocol.reads) for frame in test.frames)
    ]
    return replace(test, further=tuple(further))


def benchmarks_for(domains: Domains, spec: str, classes: Classes | None) -> list[str]:
    """Every benchmark of the task that takes this dataset and finds its ground truth there."""
    found = {name: one for name, one in _benchmarks(domains).items() if _takes(domains, one, spec, classes)}
    published = any(benchmark.takes == "published" for benchmark in found.values())
    return [name for name, benchmark in found.items() if not (published and benchmark.takes == "any")]


def _benchmarks(domains: Domains) -> dict[str, Benchmark]:
    return {name: one for name, one in domains.registry.benchmarks.items() if one.task == domains.task}


def _last_resort(domains: Domains) -> str:
    if not (benchmarks := _benchmarks(domains)):
        raise BenchError(f"No benchmark is declared for {domains.task}, so nothing can be scored.")
    return next((name for name, one in benchmarks.items() if one.takes == "any"), next(iter(benchmarks)))


def _takes(domains: Domains, benchmark: Benchmark, spec: str, classes: Classes | None) -> bool:
    stands_in = benchmark.data in (None, domains.declared.dataset(domains.declared.tested_on))
    if benchmark.classes and classes:
        needed = domains.registry.class_set(benchmark.classes)
        if shared(needed, classes) != needed:
            return False
    if spec == DEMO and benchmark.takes != "any" and not stands_in and benchmark.data not in demo.NAMES:
        return False
    dataset = _dataset(domains, benchmark, spec)
    published = benchmark.data in dataset.published_as
    takes = {"published": published, "stand-ins": published or stands_in or spec == benchmark.data, "any": True}
    # A translator needs no truth, so a source without test frames is an error, which opening it names.
    return takes[benchmark.takes] and (not domains.declared.truth or _has_truth(benchmark, dataset))


def _dataset(domains: Domains, benchmark: Benchmark, spec: str) -> Dataset:
    """Where a root holds several datasets, the benchmark's own, or else the first that has its ground truth."""
    side = domains.declared.tested_on
    if benchmark.takes != "any":
        return domains.open(spec, side, benchmark.data)
    parts = [other.data for other in _benchmarks(domains).values() if other.takes == "published"]
    parts = [part for part in parts if spec != DEMO or part in demo.NAMES]
    datasets = (domains.open(spec, side, part) for part in (None, *parts))
    return next((one for one in datasets if _has_truth(benchmark, one)), None) or domains.open(spec, side)


def _has_truth(benchmark: Benchmark, dataset: Dataset) -> bool:
    frames = dataset.frames("test")
    return bool(frames) and set(protocols(benchmark)[0][1].reads) <= set(frames[0].fields)


def open_test(domains: Domains, name: str, spec: str, truth: Sequence[str] | None = None) -> TestSet:
    """One benchmark on one dataset. `truth` is the fields that must be there; by default, its first protocol's."""
    benchmark, kind = domains.registry.benchmarks[name], domains.declared.kind
    dataset = _dataset(domains, benchmark, spec)
    frames = require(dataset, "test", ["image", *(protocols(benchmark)[0][1].reads if truth is None else truth)])
    classes = domains.registry.class_set(benchmark.classes) if benchmark.classes else dataset.classes
    frames = [_as_scored(frame, dataset.classes, classes) for frame in frames]
    reference: list[Frame] = []
    if not domains.declared.truth:
        target = domains.dataset("target")
        reference = require(target, "test", ["image"]) if target.frames("test") else []
        # A folder that is not split by weather is the same on both sides, and no reference for itself.
        inputs = {frame.fields["image"].files for frame in frames}
        reference = [frame for frame in reference if frame.fields["image"].files not in inputs]
        twins = {frame.name: frame for frame in with_pairs(frames, [*reference, *_own_twins(domains, spec, frames)])}
        frames = [twins.get(frame.name, frame) for frame in frames]
    return TestSet(name, kind, dataset, frames, reference, domains.datasets.reference(spec, dataset, frames), classes)


def _as_scored(frame: Frame, own: Classes, classes: Classes) -> Frame:
    """With its label in the scored classes, and without its right view, which may be absent."""
    fields = {name: field for name, field in frame.fields.items() if name != "right"}
    if "label" in fields:
        fields["label"] = in_classes(fields["label"], own, classes)
    return replace(frame, fields=fields)


def _own_twins(domains: Domains, spec: str, frames: Sequence[Frame]) -> list[Frame]:
    """The twins that a dataset which is only tested on holds itself, in the target's weather."""
    if spec == domains.specs["source"] or frames[0].scene is None:
        return []
    try:
        weather = domains.dataset("target").weather
        other = domains.open(spec, "target", weather if weather != "fog" else None)
        twins = require(other, "test", ["image"])
    except BenchError:
        return []
    return [] if twins[0].fields["image"].files == frames[0].fields["image"].files else twins


def seen_frames(domains: Domains, test: TestSet) -> tuple[str, ...] | None:
    """The test frames from training drives. A domain counts even if it is not read, so that all methods share them."""
    if is_demo(test.data.spec) or not any(frame.taken_from for frame in test.frames):
        return None
    listed: dict[Domain, list[Frame]] = {}
    for domain in domains.specs:
        with suppress(BenchError):  # a method that does not read the domain does not need its list
            listed[domain] = domains.dataset(domain).frames("train")
    if "target" not in listed:
        return None
    drives = {frame.group for frames in listed.values() for frame in frames}
    return tuple(frame.name for frame in test.frames if frame.taken_from and frame.taken_from in drives)


def check_apart(domains: Domains, test: TestSet, read: Iterable[Domain]) -> None:
    """Refuse a test picture that is a training picture, unless its publisher says that it is from that drive."""
    for domain in read:
        if (domain, test.data.id) in domains.apart:
            continue
        equal = equal_pictures(require(domains.dataset(domain), "train", ["image"]), [*test.frames, *test.reference])
        if pairs := [
            tested.name if tested.name == trained.name else f"{tested.name} (trained on as {trained.name})"
            for trained, tested in equal
            if tested.name not in (test.seen or ())
        ]:
            raise BenchError(
                f"{len(pairs)} test pictures for {test.benchmark} on '{test.dataset.name}' are also training "
                f"pictures: {some(pairs)}. Take them out of one of the two."
            )
        domains.apart.add((domain, test.data.id))
