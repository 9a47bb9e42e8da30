"""Scoring finished stages, and recording the entries that name their scores. Torch is imported only to score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from pydantic import JsonValue

from bench import scoring
from bench.data.fingerprint import fingerprint, value_fingerprint
from bench.errors import BenchError
from bench.pipeline.ground_truth import geometry_estimator, truth_of
from bench.pipeline.session import Session
from bench.planning import depth_maps, depth_sources, test_sets
from bench.planning.test_sets import TestSet
from bench.report.samples import SAVED
from bench.schema.data import KITTI_CAMERA, KITTI_CLASSES, Classes, shared
from bench.schema.records import Entry, Score, StageConfig
from bench.schema.scoring import Protocol
from bench.store import Store
from bench.support.console import notice
from bench.support.files import digest

Named = tuple[str, Protocol]


@dataclass
class ScoreKey:
    """One protocol on one test set: all that a score depends on, but for the weights."""

    session: Session
    test: TestSet
    name: str
    protocol: Protocol

    @cached_property
    def _rules(self) -> dict[str, JsonValue]:
        code = self.session.store.code.of(self.protocol.scorer)
        return self.protocol.rules() | ({"code": code} if code else {})

    @cached_property
    def _data(self) -> list[str]:
        return [_fingerprint(self.test, field) for field in ("image", *self.protocol.reads, "pair")]

    @cached_property
    def _references(self) -> str:
        return fingerprint(self.test.reference, "image")

    def against(self, predicted: Classes) -> str:
        """Equal for scores that may share a block. `predicted` is the model's classes."""
        return digest([self._rules, self._data, self._references, *self._classes(predicted)])

    def score_id(self, config: StageConfig) -> str:
        return self.id_for(self.session.store.folder(config).run().weights_sha256, config.classes)

    def id_for(self, sha256: str, predicted: Classes) -> str:
        """The id of the score of the weights, or of the saved predictions, that have this hash."""
        estimator = truth_of(self.session, self.test).estimator
        judge = None if isinstance(estimator, str) else estimator.id
        guide = _fingerprint(self.test, "guide")
        camera = [] if self.test.camera == KITTI_CAMERA else [self.test.camera]
        return self._id(sha256, guide, judge, scoring.resources(self.protocol), *camera, *self._classes(predicted))

    def record(
        self, score_id: str, stage: str, predicted: Classes, result: scoring.Result, **details: JsonValue
    ) -> Score:
        return Score(
            id=score_id,
            stage=stage,
            benchmark=self.test.benchmark,
            protocol=self.name,
            version=self.protocol.version,
            options=self.protocol.options,
            test=self.test.data,
            against=self.against(predicted),
            metrics=result.metrics,
            notes=result.notes,
            code=self.session.store.code.of_all([self.protocol.scorer]),
            details=result.details | details,
        )

    def measured(self, score: Score, guide: str) -> bool:
        """Whether a score of format 1 was measured against this. Only its id tells, so that is worked out again."""
        estimator, weights = score.details.get("estimator"), score.details.get("weights_sha256")
        judge = estimator.get("id") if isinstance(estimator, dict) else None
        networks = scoring.resources(self.protocol)  # any of them may have been missing then
        return any(
            score.id == self._id(weights, guide, judge, dict(zip(networks, had, strict=True)))
            for had in product(*({sha256, None} for sha256 in networks.values()))
        )

    def _classes(self, predicted: Classes) -> list[object]:
        """The scored classes, unless they are the implied ones."""
        scored = shared(self.test.classes, predicted)
        return [scored] if self.test.kind == "classes" and scored != KITTI_CLASSES else []

    def _id(self, weights: object, guide: str, judge: object, networks: object, *further: object) -> str:
        measured = [self._rules, [*self._data, guide], self._references]
        return digest([weights, self.test.benchmark, self.name, *measured, judge, networks, *further])


def _fingerprint(test: TestSet, field: str) -> str:
    return value_fingerprint([frame for frame in test.frames if scoring.has(frame, [field])], field)


def standard_protocols(session: Session, test: TestSet) -> list[Named]:
    benchmark = session.registry.benchmarks[test.benchmark]
    return [named for name in (None, *test.further) for named in scoring.protocols(benchmark, name)]


def is_scored(session: Session, config: StageConfig, test: TestSet) -> bool:
    return all(
        session.store.score(config.id, ScoreKey(session, part, *named).score_id(config))
        for part in test.parts()
        for named in standard_protocols(session, test)
    )


def fetch_networks(session: Session, tests: Sequence[TestSet]) -> None:
    """Download the pretrained networks that scoring needs, and name those that cannot be had."""
    found: list[object] = []
    for test in tests:
        networks = [path for _, protocol in standard_protocols(session, test) for path in protocol.weights.values()]
        found += [*map(scoring.weights, networks), *([geometry_estimator(session)] if test.kind == "image" else [])]
    for reason in dict.fromkeys(one for one in found if isinstance(one, str)):
        notice(f"Some scores will be missing. {reason}")


def entry_on(entry: Entry, test: TestSet) -> Entry:
    """A plan's entry, tied to one part of a test set."""
    tied = {"benchmark": test.benchmark, "test": test.data, "seen": test.seen, "unseen_only": test.unseen_only}
    return entry.model_copy(update=tied)


def enter(session: Session, entry: Entry, config: StageConfig, tests: Sequence[TestSet]) -> list[Entry]:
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


def enter_saved(
    session: Session, label: str, sha256: str, test: TestSet, results: Sequence[tuple[str, Protocol, scoring.Result]]
) -> None:
    """Record the results of predictions from elsewhere on one part of a test set, as a row under `label`."""
    store, stage = session.store, sha256[:12]
    entry = Entry(
        method=SAVED,
        label=label,
        task=session.registry.benchmarks[test.benchmark].task,
        preset=SAVED,
        seed=0,
        supervision="unknown",
        data={},
        stages=(stage,),
        recipe=stage,
    )
    entry = entry_on(entry, test)
    scores = []
    for earlier in store.scores(store.stored(entry) or entry):
        score_key = _key_of(session, test, earlier)
        if score_key is None or score_key.id_for(sha256, test.classes) == earlier.id:
            scores.append(earlier)
    for name, protocol, result in results:
        score_key = ScoreKey(session, test, name, protocol)
        score_id = score_key.id_for(sha256, test.classes)
        scores.append(score_key.record(score_id, stage, test.classes, result, predictions_sha256=sha256))
        store.add_score(scores[-1], result.per_image)
    _confirm_first_format(session, test)
    store.add_entry(_naming(entry, scores))


def _naming(entry: Entry, scores: Sequence[Score]) -> Entry:
    """The entry with these scores. Of two under one protocol and cap, the later counts."""
    return entry.model_copy(update={"scores": tuple({one.slot: one.id for one in scores}.values())})


def _key_of(session: Session, test: TestSet, stored: Score) -> ScoreKey | None:
    """Today's protocol of a stored score's name and cap, if there is one."""
    cap = stored.options.get("cap")
    try:
        benchmark = session.registry.benchmarks[test.benchmark]
        named = scoring.protocols(benchmark, stored.protocol, cap if isinstance(cap, int | float) else None)[0]
    except BenchError:
        return None
    return ScoreKey(session, test, *named)


def _still_holds(session: Session, config: StageConfig, test: TestSet, stored: Score) -> bool:
    """Whether scoring again would give this very score. One whose protocol's plugin is not loaded stands."""
    score_key = _key_of(session, test, stored)
    return score_key is None or score_key.score_id(config) == stored.id


def score(
    session: Session, config: StageConfig, parts: Sequence[TestSet], protocols: Sequence[Named]
) -> list[list[Score]]:
    """The stage's score on each part under each protocol: the stored ones, or else new ones. The last part is whole."""
    store = session.store
    score_keys = [[ScoreKey(session, part, *named) for named in protocols] for part in parts]
    ids = [[one.score_id(config) for one in own] for own in score_keys]
    if not all(store.score(config.id, score_id) for own in ids for score_id in own):
        from bench.engine.evaluator import evaluate

        truths = [replace(truth_of(session, part, config.classes), device=str(session.device.where)) for part in parts]
        results = evaluate(config, store, session.device, [one for _, one in protocols], truths, parts[-1].camera)
        del truths  # with the judge's network, or it would stay on a GPU that a worker trains on
        session.device.release_memory()
        for own in zip(score_keys, ids, results, strict=True):
            for score_key, score_id, result in zip(*own, strict=True):
                if store.score(config.id, score_id) is None:
                    store.add_score(_record(store, config, score_key, score_id, result), result.per_image)
    return [
        [_stored(store, config, score_key, score_id) for score_key, score_id in zip(*own, strict=True)]
        for own in zip(score_keys, ids, strict=True)
    ]


def _record(store: Store, config: StageConfig, score_key: ScoreKey, score_id: str, result: scoring.Result) -> Score:
    weights = store.folder(config).run().weights_sha256
    return score_key.record(score_id, config.id, config.classes, result, weights_sha256=weights)


def _stored(store: Store, config: StageConfig, score_key: ScoreKey, score_id: str) -> Score:
    found = store.score(config.id, score_id)
    assert found
    if found.against is None:
        store.confirm_score(found, score_key.against(config.classes))
    return found


def _confirm_first_format(session: Session, test: TestSet) -> None:
    """Find the scores of format 1 that were measured on this very test data, so that new rows join their block."""
    store = session.store
    if (key := (test.benchmark, test.data.id, fingerprint(test.reference, "image"))) in session.confirmed:
        return
    session.confirmed.add(key)
    plain = [
        replace(one, fields={name: field for name, field in one.fields.items() if name not in depth_maps.FIELDS})
        for one in test.frames
    ]
    score_keys: dict[object, ScoreKey | None] = {}
    for entry in store.entries():
        if entry.benchmark != test.benchmark or entry.test is None or entry.test.id != test.data.id:
            continue
        for stored in (one for one in store.scores(entry) if one.against is None):
            if stored.slot not in score_keys:
                score_keys[stored.slot] = _key_of(session, test, stored)
            try:
                depth = (config := session.stored_config(entry)).depth
                guide = _fingerprint(replace(test, frames=depth_maps.attach(plain, depth) if depth else plain), "guide")
            except (BenchError, KeyError):  # its stage or its depth maps are gone
                continue
            if (score_key := score_keys[stored.slot]) and score_key.measured(stored, guide):
                store.confirm_score(stored, score_key.against(config.classes))


def score_on_demand(store: Store, benchmark_name: str, protocol_name: str, cap: float | None) -> None:
    """Score the benchmark's entries under a further protocol or cap. Those that no longer can be are named."""
    session = Session(store.root)
    protocols = scoring.protocols(session.registry.benchmarks[benchmark_name], protocol_name, cap)
    for entry in store.entries():
        if entry.benchmark == benchmark_name and entry.preset != SAVED:
            try:
                config, test = reopen(session, entry)
                (scores,) = score(session, config, [test], protocols)
                store.add_entry(_naming(entry, [*store.scores(entry), *scores]))
            except BenchError as error:
                notice(f"{entry.label} (seed {entry.seed}) is not scored: {error}")


def reopen(session: Session, entry: Entry) -> tuple[StageConfig, TestSet]:
    """A scored entry's last stage, and its test set as it was."""
    assert entry.benchmark and entry.test
    config = session.stored_config(entry)
    if config.depth:
        config = config.model_copy(update={"depth": depth_sources.refreshed(config.depth, session.store)})
    test = replace(test_sets.open_test(session.domains_of(entry), entry.benchmark, entry.test.spec), seen=entry.seen)
    if entry.unseen_only:
        test = test.unseen()
    if test.data.id != entry.test.id:
        raise BenchError(f"The test images of '{entry.test.name}' have changed since it was scored.")
    if config.depth:
        test = replace(test, frames=depth_maps.attach(test.frames, config.depth, test.dataset.optics))
    return config, test
