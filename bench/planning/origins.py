"""The setting `init`: the stored run that a stage starts from, and what that run has seen."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import JsonValue

from bench.data.catalog import is_demo
from bench.data.checks import require
from bench.data.fingerprint import field_digests, fingerprint
from bench.errors import BenchError, some
from bench.planning import picker, test_sets
from bench.planning.domains import Domains
from bench.planning.lineage import lineage, stored_configs
from bench.planning.test_sets import TestSet
from bench.registry.extending import CORE
from bench.schema.methods import Domain, Stage
from bench.schema.records import DataRef, Entry, Origin, StageConfig
from bench.store import Store
from bench.support.console import notice_once

INIT = "init"


def key_among(stages: Iterable[Stage]) -> str:
    """The setting that names an origin. It has a prefix where an objective takes an `init` of its own."""
    return CORE + INIT if any(INIT in stage.settings for stage in stages) else INIT


def settable(stages: Mapping[str, Stage]) -> dict[str, str]:
    """The stage that each key reaches: STAGE.init that one, and `init` the last that trains."""
    key = key_among(stages.values())
    training = [name for name, stage in stages.items() if stage.reads]
    return {key: training[-1]} | {f"{name}.{key}": name for name in training} if training else {}


def resolve(
    store: Store, domains: Domains, stages: Mapping[str, Stage], given: Mapping[str, JsonValue]
) -> tuple[dict[str, Origin], dict[str, str]]:
    """The origin of each stage that the settings give one, and the settings by which a row says so."""
    reach = settable(stages)
    keys = {name: key for key, name in reach.items() if key in given}  # STAGE.init comes later, and wins
    origins = {name: _origin(store, domains, name, str(given[key])) for name, key in keys.items()}
    for origin in origins.values():
        _refuse_target_labels(store, domains, origin)
    shortest = {name: key for key, name in reversed(reach.items())}
    return origins, {shortest[name]: origin.run for name, origin in origins.items()}


def _origin(store: Store, domains: Domains, stage: str, value: str) -> Origin:
    """What a stage starts from, given a run's id or its method's name."""
    tasks = list(dict.fromkeys([domains.task, *domains.registry.tasks]))
    finished = picker.finished(store, tasks)
    found = [
        entry for entry in finished if value.casefold() in (entry.stages[-1], entry.method, _label(domains, entry))
    ]
    if not found:
        return _removed(store, stage, value)
    # A run from scratch goes first, so that a method's name means the same when the command is repeated.
    entry = picker.pick(found, tasks, "its id", lambda entry: _from_scratch(store, entry))
    seen = {name for other in finished if other.stages[-1] == entry.stages[-1] for name in other.seen or ()}
    return Origin(
        run=entry.stages[-1],
        stage=_counterpart(store, entry, stage).id,
        supervision=entry.supervision,
        task=entry.task,
        data=entry.data,
        seen=tuple(sorted(seen)),
    )


def _from_scratch(store: Store, entry: Entry) -> bool:
    return not any(config.init for config in stored_configs(store, entry.stages))


def _label(domains: Domains, entry: Entry) -> str | None:
    method = domains.registry.methods.get(entry.method)
    return method.label.casefold() if method else None


def _removed(store: Store, stage: str, run: str) -> Origin:
    """A run that was removed, as a stage that started from it recorded it. Its weights were spared for that."""
    for config in (folder.config() for folder in store.stages()):
        if config.init and (config.name, config.init.run) == (stage, run) and store.find(config.init.stage):
            return config.init
    raise BenchError(
        f"{INIT}={run} is no finished run in {store.root}. Give an id that `bench runs` shows as done, or the name of "
        "a method that has one run."
    )


def _counterpart(store: Store, entry: Entry, name: str) -> StageConfig:
    """The run's stage of this name, or else the last that it trained, or else its last."""
    configs = stored_configs(store, entry.stages)
    if not configs:
        raise BenchError(f"The run {entry.stages[-1]} has no config.json. Repeat the command that made it.")
    return max(reversed(configs), key=lambda config: (config.name == name, bool(config.reads)))


def with_supervision(entry: Entry, origins: Collection[Origin]) -> Entry:
    """The entry, saying also what its origins learnt from wherever that is not just what it learns from itself."""
    parts = [entry.supervision]
    for origin in origins:
        if (origin.supervision, _read(origin.data)) != (entry.supervision, _read(entry.data)):
            names = " -> ".join(data.name for data in origin.data.values())
            parts.append(f"{INIT}: {origin.supervision}" + (f" ({names})" if names else ""))
    return entry.model_copy(update={"supervision": "; ".join(dict.fromkeys(parts))})


def _read(data: Mapping[Domain, DataRef]) -> dict[Domain, str]:
    """The fingerprint of each domain that was trained on."""
    return {domain: one.id for domain, one in data.items() if one.id}


def _ancestors(store: Store, origin: Origin) -> list[StageConfig]:
    """The stages whose training is in an origin's weights."""
    configs = stored_configs(store, [origin.stage])
    return [one for config in configs for one in lineage(store, config, with_depth=False) if one.reads]


def _pictures(store: Store, config: StageConfig) -> set[str]:
    record = store.folder(config).trained_on
    return set(record.read_text(encoding="utf-8").split()) if record.exists() else set()


def _refuse_target_labels(store: Store, domains: Domains, origin: Origin) -> None:
    """Refuse to adapt from weights that learnt the target's ground truth, as the source of their own run."""
    truth = domains.declared.truth
    if truth is None or not (frames := domains.dataset("target").frames("train")):
        return
    target = fingerprint(frames, "image")
    if domains.reference("source", True).id == target:  # this run trains on those labels itself, and its row shows it
        return
    for config in _ancestors(store, origin):
        source = config.reads.get("source")
        if source is None or not source.fields.keys() & {"depth", "label"}:
            continue
        labelled = _pictures(store, config) if len(config.reads) == 1 else set()
        if source.fields["image"] == target or labelled.intersection(field_digests(frames, "image")):
            raise BenchError(
                f"The run {origin.run} learnt the ground truth of '{domains.dataset('target').name}', which is the "
                "target here, and adaptation may never train on that. Start from another run."
            )


def checked(store: Store, domains: Domains, test: TestSet, origins: Collection[Origin]) -> TestSet:
    """The test with the frames of the origins' drives as seen, once it is known to hold none of their pictures."""
    configs = [config for origin in origins for config in _ancestors(store, origin)]
    every = [*origins, *(config.init for config in configs if config.init)]
    at_hand = [(origin, theirs) for origin in every if (theirs := _domains_of(domains, origin))]

    seen = {name for origin in every for name in origin.seen}
    seen.update(name for _, theirs in at_hand for name in test_sets.seen_frames(theirs, test) or ())
    further = {frame.name for frame in test.frames if frame.taken_from and frame.name in seen}
    if further and not is_demo(test.data.spec):  # generated scenes only borrow the names of real ones
        further.update(test.seen or ())
        test = replace(test, seen=tuple(frame.name for frame in test.frames if frame.name in further))

    _refuse_pictures(test, {picture for config in configs for picture in _pictures(store, config)}, every)
    for origin, theirs in at_hand:  # this also finds a picture that was saved anew
        test_sets.check_apart(theirs, test, _read(origin.data))
    if len(at_hand) < len(every) and not all(store.folder(config).trained_on.exists() for config in configs):
        notice_once(
            f"The run {every[0].run} has no record of its training pictures, and its data is not here, so the test "
            "pictures cannot be checked against them."
        )
    return test


def _domains_of(domains: Domains, origin: Origin) -> Domains | None:
    """An origin's datasets, if they are at hand as it was trained on them."""
    if origin.task not in domains.registry.tasks:
        return None
    specs = {domain: data.spec for domain, data in origin.data.items()}
    theirs = Domains(domains.registry, domains.datasets, origin.task, specs)
    read = _read(origin.data)
    with suppress(BenchError):
        found = {domain: fingerprint(require(theirs.dataset(domain), "train", ["image"]), "image") for domain in read}
        if read and found == read:
            return theirs
    return None


def _refuse_pictures(test: TestSet, trained: set[str], origins: Sequence[Origin]) -> None:
    frames = [frame for frame in (*test.frames, *test.reference) if frame.name not in (test.seen or ())]
    digests = field_digests(frames, "image") if trained else []
    if names := [frames[at].name for at, digest in enumerate(digests) if digest in trained]:
        raise BenchError(
            f"{len(names)} test pictures for {test.benchmark} on '{test.dataset.name}' are training pictures of the "
            f"run {origins[0].run}, which this one starts from: {some(names)}. Choose another run or test set."
        )
