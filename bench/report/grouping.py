"""Which samples were measured in the same setting, and so may share a block."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from bench.report.samples import Sample
from bench.schema.data import Classes
from bench.schema.methods import DOMAINS, Domain
from bench.schema.records import DataRef

T = TypeVar("T")
Fingerprints = tuple[str | None, str | None]


@dataclass(frozen=True)
class BlockSamples:
    samples: list[Sample]
    """Oldest first."""
    task: str
    preset: str
    protocol: str
    data: dict[Domain, DataRef]
    test: DataRef | None
    foreign_test: bool
    """Whether the test frames are from another dataset than the one that the benchmark usually takes them from."""
    tag: str = ""
    """Tells apart settings whose data has the same names and other contents."""
    outdated: bool = False
    """Whether a newer setting has the same test photos, and was measured against something else."""
    saved: tuple[Sample, ...] = ()
    """Predictions from elsewhere that were scored as its runs were."""

    @cached_property
    def against(self) -> str | None:
        return next((sample.against for sample in self.samples if sample.score), None)

    @cached_property
    def seen(self) -> int | None:
        """How many of the test set's frames are from training drives, by the newest entry that read the most data."""
        entries = [sample.entry for sample in reversed(self.samples) if sample.entry.seen is not None]
        entry = max(entries, key=lambda entry: sum(bool(data.id) for data in entry.data.values()), default=None)
        return len(entry.seen or ()) if entry else None

    @property
    def classes(self) -> Classes:
        """Those with an IoU."""
        metrics = next((sample.metrics for sample in self.samples if sample.metrics), {})
        return tuple(key.removeprefix("iou_") for key in metrics if key.startswith("iou_"))

    @property
    def unseen_only(self) -> bool:
        return self.samples[-1].entry.unseen_only

    @property
    def leaks(self) -> bool:
        """Whether its scores include frames from training drives."""
        return bool(self.seen) and not self.unseen_only

    @cached_property
    def data_name(self) -> str:
        parts = [" -> ".join(self.data[domain].name for domain in DOMAINS if domain in self.data)]
        if self.test and self.foreign_test:
            parts.append(f"tested on {self.test.name}" if self.data else self.test.name)
        if self.seen:
            parts.append("unseen drives" if self.unseen_only else f"all frames ({self.seen} from training drives)")
        return ", ".join(filter(None, parts)) + (f" (data {self.tag})" if self.tag else "")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def by_block(samples: list[Sample], tested_on: Domain) -> list[BlockSamples]:
    """In the order of their first entries, but last those that leak.

    `tested_on` is the domain that usually gives the test frames. Saved predictions have no training data and no
    preset, so they join every block that was scored as they were, or else have their own.
    """
    saved = newest_saved(samples)
    blocks = by_setting([sample for sample in samples if not sample.saved], tested_on)
    blocks = [replace(block, saved=tuple(one for one in saved if scored_alike(one, block))) for block in blocks]
    alone = [one for one in saved if not any(scored_alike(one, block) for block in blocks)]
    # Which drives are unseen is a fact about runs, so that part of a test set has no block without them.
    blocks += by_setting([one for one in alone if not one.entry.unseen_only], tested_on)
    return sorted(blocks, key=lambda block: block.leaks)


def newest_saved(samples: list[Sample]) -> list[Sample]:
    """The saved predictions, without those whose label has since been given to other files for the same dataset."""
    saved = [sample for sample in samples if sample.saved]
    namesakes = grouped(saved, lambda sample: (sample.entry.label, sample.test and sample.test.spec))
    return [sample for same in namesakes for sample in same if sample.entry.recipe == same[-1].entry.recipe]


def scored_alike(sample: Sample, block: BlockSamples) -> bool:
    same_photos = sample.test is not None and block.test is not None and sample.test.id == block.test.id
    same_truth = sample.score is None or sample.against == block.against
    return same_photos and same_truth and sample.protocol == block.protocol


def by_setting(samples: list[Sample], tested_on: Domain) -> list[BlockSamples]:
    def names(sample: Sample) -> Hashable:
        entry = sample.entry
        data = frozenset((domain, given.name) for domain, given in entry.data.items())
        return data, entry.task, entry.preset, sample.protocol, sample.test and sample.test.id

    found = [
        described(members, tested_on)
        for group in grouped(samples, names)
        for measured_alike in by_truth(group)
        for members in by_contents(measured_alike)
    ]
    namesakes = grouped(found, lambda one: (one.data_name, one.preset, one.protocol, one.classes))
    return [tell_apart(one, same) for same in namesakes for one in same]


def tell_apart(one: BlockSamples, namesakes: list[BlockSamples]) -> BlockSamples:
    if len(namesakes) == 1:
        return one
    ids = [data.id for data in (*(one.data.get(domain) for domain in DOMAINS), one.test) if data and data.id]
    rivals = [other for other in namesakes if other.test and one.test and other.test.id == one.test.id]
    newest = max(rivals, key=lambda other: other.samples[-1].entry.created, default=one)
    if any(other.against != one.against for other in rivals):
        ids.append(one.against or "")
    return replace(one, tag="/".join(key[:6] for key in ids if key), outdated=newest.against != one.against)


def by_truth(samples: list[Sample]) -> list[list[Sample]]:
    """Split by what the scores were measured against. A sample without a score joins the newest that has one."""
    newest = next((sample.against for sample in reversed(samples) if sample.score), None)
    return grouped(samples, lambda sample: sample.against if sample.score else newest)


def described(samples: list[Sample], tested_on: Domain) -> BlockSamples:
    data: dict[Domain, DataRef] = {}
    for sample in samples:
        data |= {domain: given for domain, given in sample.entry.data.items() if given.id or domain not in data}
    newest = samples[-1]
    foreign = newest.test is not None and (tested_on not in data or newest.test.spec != data[tested_on].spec)
    return BlockSamples(samples, newest.entry.task, newest.entry.preset, newest.protocol, data, newest.test, foreign)


def by_contents(samples: list[Sample]) -> Iterator[list[Sample]]:
    """Split by what was trained on. A sample that did not read a domain joins every part that it otherwise fits."""

    def fingerprints(sample: Sample) -> Fingerprints:
        source, target = (sample.entry.data.get(domain) for domain in DOMAINS)
        return source.id if source else None, target.id if target else None

    def fits(own: Fingerprints, part: Fingerprints) -> bool:
        return own[0] in (None, part[0]) and own[1] in (None, part[1])

    own = [fingerprints(sample) for sample in samples]
    distinct = list(dict.fromkeys(own))
    parts: list[Fingerprints] = [pair for pair in distinct if all(pair)]
    lone_sources: list[str | None] = [source for source, target in distinct if source and not target] or [None]
    lone_targets: list[str | None] = [target for source, target in distinct if target and not source] or [None]
    for source, target in sorted(distinct, key=lambda pair: not any(pair)):
        if not any(fits((source, target), part) for part in parts):
            sources, targets = [source] if source else lone_sources, [target] if target else lone_targets
            parts += [(one, other) for one in sources for other in targets]
    for part in parts:
        yield [sample for sample, pair in zip(samples, own, strict=True) if fits(pair, part)]
