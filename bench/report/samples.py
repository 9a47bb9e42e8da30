"""What the store says about each entry: its scores on a benchmark, or its cost."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

from pydantic import JsonValue

from bench.report.sheet import with_cap
from bench.schema.records import DataRef, Entry, Run, Score
from bench.store import Store
from bench.support.files import digest

IMPORTED = "imported"
SAVED = "saved-predictions"
"""The method and the preset of an entry for predictions from elsewhere. A hash of their files stands for its stage."""


@dataclass(frozen=True)
class Sample:
    """One entry's values. A metric without a value has its reason in `notes`."""

    entry: Entry
    protocol: str
    test: DataRef | None
    metrics: Mapping[str, float | None]
    notes: Mapping[str, str] = field(default_factory=dict)
    details: Mapping[str, JsonValue] = field(default_factory=dict)
    score: Score | None = None

    @property
    def against(self) -> str | None:
        return self.score.against if self.score else None

    @property
    def saved(self) -> bool:
        return self.entry.preset == SAVED

    @property
    def flags(self) -> list[str]:
        flags = self.details.get("flags")
        return list(map(str, flags)) if isinstance(flags, list) else []

    def basis(self, key: str | None) -> str:
        """The details under a column's `basis`, in words, with hashes cut short."""
        if key is None or key not in self.details:
            return ""
        facts = self.details[key]
        named = facts if isinstance(facts, dict) else {key: facts}
        words = ", ".join(f"{name.replace('_', ' ')}: {value}" for name, value in sorted(named.items()))
        return re.sub(r"\b([0-9a-f]{8})[0-9a-f]{4,}\b", r"\1", words)


def scores(store: Store, benchmark: str, protocol: str, cap: float | None) -> list[Sample]:
    """Each of the benchmark's entries with the score that it names, oldest entry first."""

    def named(entry: Entry) -> Score | None:
        under = (score for score in store.scores(entry) if score.protocol == protocol)
        return next((score for score in under if cap is None or score.options.get("cap") == cap), None)

    found = [(entry, named(entry)) for entry in store.entries() if entry.benchmark == benchmark]
    latest = next((score for _, score in reversed(found) if score), None)
    samples = []
    for entry, score in found:
        name = with_cap(protocol, cap)
        if score is None or latest is None:
            samples.append(Sample(entry, name, entry.test, {}))
            continue
        if (score.version, score.options) != (latest.version, latest.options):
            name += f" (earlier definition {digest([score.version, score.options])[:6]})"
        samples.append(Sample(entry, name, entry.test, score.metrics, score.notes, score.details, score))
    return samples


def costs(store: Store) -> list[Sample]:
    """The cost of each trained model. The task and the device take the place of a protocol."""
    folders = {folder.id: folder for folder in store.stages() if folder.done}
    run = cache(lambda stage: folders[stage].run())
    models: dict[str, tuple[Entry, Mapping[str, JsonValue]]] = {}
    trained = [entry for entry in store.entries() if entry.preset != SAVED]
    for entry in trained:  # a model that is entered in several benchmarks counts once
        model = entry.model_copy(update={"benchmark": None, "test": None}).id
        _, known = models.pop(model, (entry, {}))
        timed = [score.details for score in store.scores(entry) if "images_per_second" in score.details]
        models[model] = entry, timed[-1] if timed else known
    return [
        cost(entry, [run(stage) for stage in entry.stages if stage in folders], details)
        for entry, details in models.values()
    ]


def cost(entry: Entry, runs: list[Run], details: Mapping[str, JsonValue]) -> Sample:
    metrics: dict[str, float | None] = {}
    for key in ("parameters", "images_per_second"):
        value = details.get(key)
        metrics[key] = value if isinstance(value, int | float) else None
    notes = dict.fromkeys(metrics, "Measured when a run is scored, and this one was not.")

    training = ("train_seconds", "peak_memory_mb")
    metrics |= dict.fromkeys(training)
    if entry.preset == IMPORTED:
        notes |= dict.fromkeys(training, "Trained elsewhere.")
    elif len(runs) < len(entry.stages):
        notes |= dict.fromkeys(training, "One of its stages is no longer in the store.")
    else:
        metrics["train_seconds"] = sum(run.seconds for run in runs)
        # Format 1 holds the whole process's peak on a CPU, which follows the order of training.
        peaks = [run.peak_memory_mb for run in runs if run.peak_memory_mb and not run.device.startswith("CPU")]
        metrics["peak_memory_mb"] = max(peaks, default=None)
        notes["peak_memory_mb"] = "Measured only in training on a GPU."

    cards = {run.device if run.world_size == 1 else f"{run.world_size} x {run.device}" for run in runs if run.steps}
    trained = " and ".join(sorted(cards)) if entry.preset != IMPORTED else ""
    scored = str(details.get("device", ""))
    if trained and scored and trained != scored:
        where = f"trained on {trained}, scored on {scored}"
    else:
        where = f"on {trained or scored or (runs[-1].device if runs else 'an unknown device')}"
    return Sample(entry, f"{entry.task}, {where}", None, metrics, notes, details)
