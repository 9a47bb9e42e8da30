"""Scoring finished stages, and recording the entries that name their scores. Torch is imported only to score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from bench import guides, scoring
from bench.console import notice
from bench.data.fingerprint import fingerprint, value_fingerprint
from bench.domains import Test
from bench.errors import BenchError
from bench.files import digest
from bench.schema.records import Entry, Score, StageConfig
from bench.schema.scoring import Protocol
from bench.session import Session
from bench.store import Store
from bench.testsets import geometry_estimator, judged, truth_of

Named = tuple[str, Protocol]


@dataclass
class Yardstick:
    """One protocol on one test set: all that a score depends on, but for the weights."""

    session: Session
    test: Test
    name: str
    protocol: Protocol

    @cached_property
    def _measured(self) -> list[object]:
        """The protocol's rules, the fingerprints of the photos and their truth, and that of the reference pictures."""
        rules = self.protocol.rules()
        if code := self.session.store.code.of(self.protocol.scorer):
            rules["code"] = code
        data = [_fingerprint(self.test, field) for field in ("image", *self.protocol.reads, "pair")]
        return [rules, data, fingerprint(self.test.reference, "image")]

    @property
    def against(self) -> str:
        """Equal for scores that may share a block."""
        return digest(self._measured)

    def score_id(self, config: StageConfig) -> str:
        store, estimator = self.session.store, truth_of(self.session, self.test).estimator
        judge = None if isinstance(estimator, str) else estimator.id
        guide = _fingerprint(self.test, "guide")
        return self._id(store.folder(config).run().weights_sha256, guide, judge, scoring.resources(self.protocol))

    def measured(self, score: Score, guide: str) -> bool:
        """Whether a score of format 1 was measured against this. Only its id tells, so that is worked out again."""
        estimator = score.details.get("estimator")
        judge = estimator.get("id") if isinstance(estimator, dict) else None
        networks = scoring.resources(self.protocol)  # any of them may have been missing then
        return any(
            score.id
            == self._id(score.details.get("weights_sha256"), guide, judge, dict(zip(networks, had, strict=True)))
            for had in product(*({sha256, None} for sha256 in networks.values()))
        )

    def _id(self, weights: object, guide: str, judge: object, networks: object) -> str:
        rules, data, references = self._measured
        assert isinstance(data, list)
        return digest([weights, self.test.benchmark, self.name, rules, [*data, guide], references, judge, networks])


def _fingerprint(test: Test, field: str) -> str:
    return value_fingerprint([frame for frame in test.frames if scoring.has(frame, [field])], field)


def standard_protocols(session: Session, test: Test) -> list[Named]:
    return scoring.protocols(session.registry.benchmarks[test.benchmark])


def is_scored(session: Session, config: StageConfig, test: Test) -> bool:
    return all(
        session.store.score(config.id, Yardstick(session, part, *named).score_id(config))
        for part in test.parts()
        for named in standard_protocols(session, test)
    )


def fetch_networks(session: Session, tests: Sequence[Test]) -> None:
    """Download the pretrained networks that scoring needs, and name those that cannot be had."""
    found: list[object] = []
    for test in tests:
        networks = [path for _, protocol in standard_protocols(session, test) for path in protocol.weights.values()]
        found += [*map(scoring.weights, networks), *([geometry_estimator(session)] if judged(session, test) else [])]
    for reason in dict.fromkeys(one for one in found if isinstance(one, str)):
        notice(f"Some scores will be missing. {reason}")


def entry_on(entry: Entry, test: Test) -> Entry:
    """A plan's entry, tied to one part of a test set."""
    tied = {"benchmark": test.benchmark, "test": test.data, "seen": test.seen, "unseen_only": test.unseen_only}
    return entry.model_copy(update=tied)


def enter(session: Session, entry: Entry, config: StageConfig, tests: Sequence[Test]) -> list[Entry]:
    """Score a finished stage on each test set, and record an entry for each part of it."""
    store = session.store
    for each in [entry_on(entry, part) for test in tests for part in test.parts()] or [entry]:
        if not tests or store.stored(each) is None:  # the run is on record even if scoring fails
            store.add_entry(each)
    entries = []
    for test in tests:
        parts = test.parts()
        for part, scores in zip(parts, score(session, config, parts, standard_protocols(session, test)), strict=True):
            _confirm_first_format(session, part)
            tied = entry_on(entry, part)
            further = [
                one for one in store.scores(store.stored(tied) or tied) if _still_holds(session, config, part, one)
            ]
            entries.append(_naming(tied, [*further, *scores]))
            store.add_entry(entries[-1])
    return entries or [entry]


def _naming(entry: Entry, scores: Sequence[Score]) -> Entry:
    """The entry with these scores. Of two under one protocol and cap, the later counts."""
    return entry.model_copy(update={"scores": tuple({one.slot: one.id for one in scores}.values())})


def _yardstick_of(session: Session, test: Test, stored: Score) -> Yardstick | None:
    """Today's protocol of a stored score's name and cap, if there is one."""
    cap = stored.options.get("cap")
    try:
        benchmark = session.registry.benchmarks[test.benchmark]
        named = scoring.protocols(benchmark, stored.protocol, cap if isinstance(cap, int | float) else None)[0]
    except BenchError:
        return None
    return Yardstick(session, test, *named)


def _still_holds(session: Session, config: StageConfig, test: Test, stored: Score) -> bool:
    """Whether scoring again would give this very score. One whose protocol's plugin is not loaded stands."""
    yardstick = _yardstick_of(session, test, stored)
    return yardstick is None or yardstick.score_id(config) == stored.id


def score(
    session: Session, config: StageConfig, parts: Sequence[Test], protocols: Sequence[Named]
) -> list[list[Score]]:
    """The stage's score on each part under each protocol: the stored ones, or else new ones. The last part is whole."""
    store = session.store
    yardsticks = [[Yardstick(session, part, *named) for named in protocols] for part in parts]
    ids = [[one.score_id(config) for one in own] for own in yardsticks]
    if not all(store.score(config.id, key) for own in ids for key in own):
        from bench.engine.evaluator import evaluate

        truths = [replace(truth_of(session, part), device=str(session.device.where)) for part in parts]
        results = evaluate(config, store, session.device, [protocol for _, protocol in protocols], truths)
        for own in zip(yardsticks, ids, results, strict=True):
            for yardstick, key, result in zip(*own, strict=True):
                if store.score(config.id, key) is None:
                    store.add_score(_record(store, config, yardstick, key, result), result.per_image)
    return [
        [_stored(store, config, yardstick, key) for yardstick, key in zip(*own, strict=True)]
        for own in zip(yardsticks, ids, strict=True)
    ]


def _record(store: Store, config: StageConfig, yardstick: Yardstick, key: str, result: scoring.Result) -> Score:
    return Score(
        id=key,
        stage=config.id,
        benchmark=yardstick.test.benchmark,
        protocol=yardstick.name,
        version=yardstick.protocol.version,
        options=yardstick.protocol.options,
        test=yardstick.test.data,
        against=yardstick.against,
        metrics=result.metrics,
        notes=result.notes,
        code=store.code.of_all([yardstick.protocol.scorer]),
        details={**result.details, "weights_sha256": store.folder(config).run().weights_sha256},
    )


def _stored(store: Store, config: StageConfig, yardstick: Yardstick, key: str) -> Score:
    found = store.score(config.id, key)
    assert found
    if found.against is None:
        store.confirm_score(found, yardstick.against)
    return found


def _confirm_first_format(session: Session, test: Test) -> None:
    """Find the scores of format 1 that were measured on this very test data, so that new rows join their block."""
    store = session.store
    if (key := (test.benchmark, test.data.id, fingerprint(test.reference, "image"))) in session.confirmed:
        return
    session.confirmed.add(key)
    plain = [
        replace(one, fields={name: field for name, field in one.fields.items() if name not in guides.FIELDS})
        for one in test.frames
    ]
    yardsticks: dict[object, Yardstick | None] = {}
    for entry in store.entries():
        if entry.benchmark != test.benchmark or entry.test is None or entry.test.id != test.data.id:
            continue
        for stored in (one for one in store.scores(entry) if one.against is None):
            if stored.slot not in yardsticks:
                yardsticks[stored.slot] = _yardstick_of(session, test, stored)
            depth = (folder := store.find(stored.stage)) and folder.config().depth
            try:
                guide = _fingerprint(replace(test, frames=guides.attach(plain, depth) if depth else plain), "guide")
            except (BenchError, KeyError):  # its depth maps are gone
                continue
            if (yardstick := yardsticks[stored.slot]) and yardstick.measured(stored, guide):
                store.confirm_score(stored, yardstick.against)


def score_on_demand(store: Store, benchmark_name: str, protocol_name: str, cap: float | None) -> None:
    """Score the benchmark's entries under a further protocol or cap. Those that no longer can be are named."""
    session = Session(store.root)
    protocols = scoring.protocols(session.registry.benchmarks[benchmark_name], protocol_name, cap)
    for entry in store.entries():
        if entry.benchmark == benchmark_name:
            try:
                config, test = reopen(session, entry)
                (scores,) = score(session, config, [test], protocols)
                store.add_entry(_naming(entry, [*store.scores(entry), *scores]))
            except BenchError as error:
                notice(f"{entry.label} (seed {entry.seed}) is not scored: {error}")


def reopen(session: Session, entry: Entry) -> tuple[StageConfig, Test]:
    """A scored entry's last stage, and its test set as it was."""
    assert entry.benchmark and entry.test
    if (folder := session.store.find(entry.stages[-1])) is None:
        raise BenchError(f"The stage {entry.stages[-1]} is no longer in {session.store.root}.")
    config = folder.config()
    if config.depth:
        config = config.model_copy(update={"depth": guides.refreshed(config.depth, session.store)})
    specs = {domain: data.spec for domain, data in entry.data.items()}
    preset = entry.preset if entry.preset in session.registry.presets else "paper"
    test = replace(session.domains(entry.task, specs, preset).test(entry.benchmark, entry.test.spec), seen=entry.seen)
    if entry.unseen_only:
        test = test.unseen()
    if test.data.id != entry.test.id:
        raise BenchError(f"The test images of '{entry.test.name}' have changed since it was scored.")
    return config, replace(test, frames=guides.attach(test.frames, config.depth)) if config.depth else test
