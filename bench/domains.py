"""Which datasets a command trains and tests on."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from bench.data import demo
from bench.data.catalog import DEMO, Catalog
from bench.data.checks import require
from bench.data.dataset import Dataset, Frame
from bench.data.fingerprint import fingerprint
from bench.data.layouts import LAYOUTS, open_dataset
from bench.data.overlap import equal_pictures
from bench.data.pairs import with_pairs
from bench.errors import BenchError, some
from bench.registry import Registry
from bench.schema.methods import DemoData, Domain, Task
from bench.schema.records import DataRef
from bench.scoring import protocols


def is_demo(spec: str) -> bool:
    """`demo` is the generated data that suits the purpose; `demo:NAME` is the stand-in for that standard dataset."""
    return spec.partition(":")[0] == DEMO


def choose(catalog: Catalog, task: Task, source: str | None, target: str | None) -> dict[Domain, str]:
    """What --source and --target mean: as given, else the task's registered datasets, else the demo."""
    registered = [name for name in (task.source, task.target) if name in catalog.paths()]

    def pick(domain: Domain, given: str | None, standard: str) -> str:
        if given is not None:
            return given
        if registered and standard not in registered:
            raise BenchError(
                f"'{registered[0]}' is registered but '{standard}' is not. Either run `bench data add {standard} "
                f"PATH`, or pass `--{domain} demo` to use generated scenes."
            )
        return standard if registered else DEMO

    return {"source": pick("source", source, task.source), "target": pick("target", target, task.target)}


@dataclass
class Library:
    """Opens each dataset once. Demo data is generated at the preset's size."""

    catalog: Catalog
    demo: DemoData
    opened: dict[tuple[str, str], Dataset] = field(default_factory=dict)

    def open(self, spec: str, role: str) -> Dataset:
        if (spec, role) not in self.opened:
            self.opened[spec, role] = self._demo(spec, role) if is_demo(spec) else self.catalog.open(spec, role)
        return self.opened[spec, role]

    def _demo(self, spec: str, role: str) -> Dataset:
        role = spec.partition(":")[2] or role
        name = (
            DEMO if spec == DEMO else f"demo ({'synthetic' if role == 'vkitti' else role.replace('kitti', 'camera')})"
        )
        return open_dataset(demo.ensure(role, self.demo.size, self.demo.train, self.demo.test), name, role)

    def reference(self, spec: str, role: str, frames: Sequence[Frame] | None) -> DataRef:
        name = self.open(spec, role).name
        if not is_demo(spec) and spec not in self.catalog.paths():
            spec = str(Path(spec).expanduser().resolve())
        if frames is None:
            return DataRef(name=name, spec=spec)
        return DataRef(name=name, spec=spec, frames=len(frames), id=fingerprint(frames, "image"))


@dataclass
class Test:
    """The held-out frames of one benchmark."""

    __test__ = False

    benchmark: str
    dataset: Dataset
    frames: list[Frame]
    reference: list[Frame]
    """For translation, the target domain's held-out frames."""
    data: DataRef
    seen: tuple[str, ...] | None = None
    """The frames that are from a drive of the training data. None where their drives are not published."""
    unseen_only: bool = False
    """Whether `frames` leaves those out."""

    def unseen(self) -> "Test":
        """Without the frames of the training drives."""
        frames = [frame for frame in self.frames if frame.name not in (self.seen or ())]
        data = self.data.model_copy(update={"frames": len(frames), "id": fingerprint(frames, "image")})
        return replace(self, frames=frames, data=data, unseen_only=True)

    def parts(self) -> list["Test"]:
        """What a run is scored on, the part that is ranked first: the frames of unseen drives, then all."""
        return [self.unseen(), self] if self.seen and len(self.seen) < len(self.frames) else [self]


@dataclass
class Domains:
    """The source and target of one task."""

    registry: Registry
    library: Library
    task: str
    specs: dict[Domain, str]
    _apart: set[tuple[Domain, str | None]] = field(default_factory=set)
    """Each domain and test set that were found to share no picture."""

    def role(self, domain: Domain) -> str:
        return getattr(self.registry.tasks[self.task], domain)

    def dataset(self, domain: Domain) -> Dataset:
        return self.library.open(self.specs[domain], self.role(domain))

    @cached_property
    def paired(self) -> bool:
        """Whether training images of the source have aligned twins in the target."""
        source, target = self.dataset("source"), self.dataset("target")
        return self.task == "translation" and bool(with_pairs(source.frames("train"), target.frames("train")))

    def tests(self, given: str | None) -> list[Test]:
        """Those that --test names, or else all that the data at hand allows."""
        return [replace(test, seen=self._seen(test)) for test in self._tests(given)]

    def _seen(self, test: Test) -> tuple[str, ...] | None:
        """A domain counts whether or not a method reads it, so that all methods are ranked on the same frames."""
        if is_demo(test.data.spec) or not any(frame.taken_from for frame in test.frames):
            return None
        listed: dict[Domain, list[Frame]] = {}
        for domain in self.specs:
            with suppress(BenchError):  # imported weights need no training data, and a method may not need this list
                listed[domain] = self.dataset(domain).frames("train")
        if "target" not in listed:
            return None
        drives = {frame.group for frames in listed.values() for frame in frames}
        return tuple(frame.name for frame in test.frames if frame.taken_from and frame.taken_from in drives)

    def check_apart(self, test: Test, read: Iterable[Domain]) -> None:
        """Refuse a test picture that is a training picture, unless its publisher says that it is from that drive."""
        for domain in read:
            if (domain, test.data.id) in self._apart:
                continue
            equal = equal_pictures(require(self.dataset(domain), "train", ["image"]), [*test.frames, *test.reference])
            if pairs := [
                tested.name if tested.name == trained.name else f"{tested.name} (trained on as {trained.name})"
                for trained, tested in equal
                if tested.name not in (test.seen or ())
            ]:
                raise BenchError(
                    f"{len(pairs)} test pictures for {test.benchmark} on '{test.dataset.name}' are also training "
                    f"pictures: {some(pairs)}. Take them out of one of the two."
                )
            self._apart.add((domain, test.data.id))

    def _tests(self, given: str | None) -> list[Test]:
        benchmarks = [name for name, benchmark in self.registry.benchmarks.items() if benchmark.task == self.task]
        if given is not None:
            return [self.test(self._benchmark_for(given, benchmarks), given)]
        if self.task == "translation":
            return [self.test(name, self.specs["source"]) for name in benchmarks]
        tests = []
        for name in benchmarks:
            standard, target = self.registry.benchmarks[name].data, self.specs["target"]
            if (target == DEMO or name == self._benchmark_for(target, benchmarks)) and self._has_truth(name, target):
                tests.append(self.test(name, target))
            elif standard in self.library.catalog.paths() and not is_demo(target):
                tests.append(self.test(name, standard))
        return tests

    def test(self, name: str, spec: str, truth: Sequence[str] | None = None) -> Test:
        """`truth` is the fields that must be there; by default, those of the benchmark's first protocol."""
        benchmark = self.registry.benchmarks[name]
        dataset = self.library.open(spec, benchmark.data)
        frames = require(dataset, "test", ["image", *(protocols(benchmark)[0][1].reads if truth is None else truth)])
        # A test frame's right view may be absent, and nothing may depend on it.
        frames = [replace(one, fields={key: one.fields[key] for key in one.fields if key != "right"}) for one in frames]
        reference: list[Frame] = []
        if self.task == "translation":
            target = self.dataset("target")
            reference = require(target, "test", ["image"]) if target.frames("test") else []
            # A folder that is not split by weather is the same in both roles, and no reference for itself.
            inputs = {frame.fields["image"].files for frame in frames}
            reference = [frame for frame in reference if frame.fields["image"].files not in inputs]
            twins = {frame.name: frame for frame in with_pairs(frames, [*reference, *self._own_twins(spec, frames)])}
            frames = [twins.get(frame.name, frame) for frame in frames]
        return Test(name, dataset, frames, reference, self.library.reference(spec, benchmark.data, frames))

    def _own_twins(self, spec: str, frames: Sequence[Frame]) -> list[Frame]:
        """A dataset that is only tested on may hold its images' twins itself."""
        if spec == self.specs["source"] or frames[0].scene is None:
            return []
        try:
            twins = require(self.library.open(spec, self.role("target")), "test", ["image"])
        except BenchError:
            return []
        return [] if twins[0].fields["image"].files == frames[0].fields["image"].files else twins

    def _benchmark_for(self, spec: str, benchmarks: Sequence[str]) -> str:
        return next((name for name in benchmarks[1:] if self._suits(name, spec)), benchmarks[0])

    def _suits(self, name: str, spec: str) -> bool:
        """Whether the dataset is laid out as the one that this benchmark was made for."""
        role = self.registry.benchmarks[name].data
        if is_demo(spec):
            return spec == f"{DEMO}:{role}"
        root = self.library.open(spec, self.role("target")).root
        return any(role in layout.roles and layout.recognise(root) for layout in LAYOUTS) and self._has_truth(
            name, spec
        )

    def _has_truth(self, name: str, spec: str) -> bool:
        benchmark = self.registry.benchmarks[name]
        frames = self.library.open(spec, benchmark.data).frames("test")
        return bool(frames) and set(protocols(benchmark)[0][1].reads) <= set(frames[0].fields)
