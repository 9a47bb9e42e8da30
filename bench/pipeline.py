"""Carrying out plans: train what is missing, then score what is not scored. Torch is imported only if either is."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bench import guides, scoring, sources
from bench.console import duration, notice
from bench.data.fingerprint import fingerprint
from bench.domains import Test
from bench.errors import BenchError
from bench.files import cache_folder, digest
from bench.plan import Job, Plan
from bench.schedule.graph import chains
from bench.schema.records import Entry, Score, StageConfig
from bench.schema.scoring import Protocol
from bench.session import Session
from bench.store import Store
from bench.testsets import geometry_estimator, truth_of


def pending(session: Session, plans: Sequence[Plan]) -> dict[str, Job]:
    """The stages still to train, by id. Those that plans share appear once."""
    jobs = {job.config.id: job for plan in plans for job in plan.jobs}
    return {key: job for key, job in jobs.items() if not session.store.folder(job.config).done}


def announce(session: Session, plans: Sequence[Plan], workers: int = 0) -> None:
    """Say what will be done and about how long it will take. Finding that out also tries each stage."""
    missing = pending(session, plans)
    if session.estimator:
        geometry_estimator(session)
    seconds: dict[str, float] = {}
    setting = None
    for plan in plans:
        entry = plan.entry
        heading = f"{entry.task}: {entry.data['source'].name} -> {entry.data['target'].name}, preset {entry.preset}"
        if heading != setting:
            notice(setting := heading)
        settings = "".join(f", {key}={value}" for key, value in entry.settings.items())
        notice(f"  {entry.label}, seed {entry.seed}{settings}")
        for config in (job.config for job in plan.jobs):
            state = "done" if config.id not in missing else "shared" if config.id in seconds else ""
            if not state:
                left = config.steps - session.store.folder(config).step()
                seconds[config.id] = 0 if session.on_slurm else left * _seconds_per_step(session, config)
                state = f"about {duration(seconds[config.id])}" if seconds[config.id] else "to do"
                state += ", resuming" if session.store.folder(config).checkpoint.exists() else ""
            notice(f"    {config.name:<16} {config.id}  {config.steps:>8,} steps  {state}")
        if not plan.tests:
            notice("    The data has no test labels, so this will not be scored. --test names a dataset that has.")
    if not missing:
        notice("Everything is trained already.")
        return
    stages = {stage for plan in plans for stage in plan.entry.stages}
    if session.on_slurm:
        notice(f"To train: {len(missing)} of {len(stages)} stages, each as a Slurm job.")
        return
    session.stage_seconds = seconds
    total = max(math.fsum(seconds.values()) / max(workers, 1), *chains(missing, seconds).values())
    estimate = f"about {duration(total)}" if total else "a few steps"
    where = f"{workers} workers, each on {session.device.label}" if workers > 1 else session.device.label
    notice(f"To train: {len(missing)} of {len(stages)} stages, {estimate} on {where}.")
    if size := _cache_bytes(list(missing.values())):
        notice(f"Decoded images will take {size / 1e6:,.0f} MB in {cache_folder()}.")


def _seconds_per_step(session: Session, config: StageConfig) -> float:
    from bench.engine.rehearsal import seconds_per_step

    key = config.identify(seed=0)
    if key not in session.step_seconds:
        session.step_seconds[key] = seconds_per_step(config, session.device)
    return session.step_seconds[key]


def _cache_bytes(jobs: Sequence[Job]) -> int:
    from bench.engine.feed import stage_fields

    domains = [domain for job in jobs for domain in stage_fields(job.config, job.frames, just_planned=True).values()]
    fields = [field for domain in domains for field in domain.values()]
    return sum({field.path: field.nbytes for field in fields if not field.ready}.values())


def run(session: Session, plan: Plan) -> list[Entry]:
    """Train and score one plan, and return its entries."""
    for job in pending(session, [plan]).values():
        from bench.engine.trainer import train

        train(job, session.store, session.device)
    return enter(session, plan.entry, plan.jobs[-1].config, plan.tests)


def enter(session: Session, entry: Entry, config: StageConfig, tests: Sequence[Test]) -> list[Entry]:
    """Record a finished stage as an entry in each test's benchmark, and score it there."""
    entries = [entry.model_copy(update={"benchmark": test.benchmark, "test": test.data}) for test in tests] or [entry]
    for each in entries:
        session.store.add_entry(each)
    for test in tests:
        score(session, config, test, scoring.protocols(session.registry.benchmarks[test.benchmark]))
    return entries


def score(session: Session, config: StageConfig, test: Test, protocols: Sequence[tuple[str, Protocol]]) -> None:
    """Store the stage's score under each protocol, unless an equal one is there."""
    store, truth = session.store, truth_of(session, test)
    weights = store.folder(config).run().weights_sha256
    wanted = {_score_id(weights, config, test, name, protocol, truth): (name, protocol) for name, protocol in protocols}
    for key in list(wanted):
        if store.renew_score(config.id, key):
            del wanted[key]
    if not wanted:
        return
    from bench.engine.evaluator import evaluate

    truth.device = str(session.device.where)
    results = evaluate(config, store, session.device, [protocol for _, protocol in wanted.values()], truth)
    for (key, (name, protocol)), result in zip(wanted.items(), results, strict=True):
        record = Score(
            id=key,
            stage=config.id,
            benchmark=test.benchmark,
            protocol=name,
            version=protocol.version,
            options=protocol.options,
            test=test.data,
            metrics=result.metrics,
            notes=result.notes,
            code=sources.hashes([protocol.scorer]),
            details={**result.details, "weights_sha256": weights},
        )
        store.add_score(record, result.per_image)


def complete(session: Session, plans: Sequence[Plan]) -> bool:
    """Whether nothing is left to train or score."""

    def scored(config: StageConfig, test: Test) -> bool:
        weights, truth = session.store.folder(config).run().weights_sha256, truth_of(session, test)
        protocols = scoring.protocols(session.registry.benchmarks[test.benchmark])
        keys = (_score_id(weights, config, test, name, protocol, truth) for name, protocol in protocols)
        return all((session.store.score_folder(config.id, key) / "summary.json").exists() for key in keys)

    return not pending(session, plans) and all(scored(p.jobs[-1].config, test) for p in plans for test in p.tests)


def _score_id(
    weights: str, config: StageConfig, test: Test, name: str, protocol: Protocol, truth: scoring.Truth
) -> str:
    fields = ["image", *protocol.reads, "pair", "guide"]
    data = [fingerprint([frame for frame in test.frames if scoring.has(frame, [field])], field) for field in fields]
    judge = None if isinstance(truth.estimator, str) else truth.estimator.id
    rules = protocol.model_dump(mode="json", exclude={"description"}, exclude_defaults=True)
    if code := sources.in_use(protocol.scorer):
        rules["code"] = code
    references = fingerprint(test.reference, "image")
    return digest([weights, test.benchmark, name, rules, data, references, judge, scoring.resources(protocol)])


def score_on_demand(store: Store, benchmark_name: str, protocol_name: str, cap: float | None) -> None:
    """Score the benchmark's entries under a further protocol or cap. Those that no longer can be are named."""
    session = Session(store.root)
    protocols = scoring.protocols(session.registry.benchmarks[benchmark_name], protocol_name, cap)
    for entry in store.entries():
        if entry.benchmark == benchmark_name:
            try:
                score(session, *reopen(session, entry), protocols)
            except BenchError as error:
                notice(f"{entry.label} (seed {entry.seed}) is not scored: {error}")


def reopen(session: Session, entry: Entry) -> tuple[StageConfig, Test]:
    """A scored entry's last stage, and its test set as it was."""
    assert entry.benchmark and entry.test
    if (folder := session.store.find(entry.stages[-1])) is None:
        raise BenchError(f"The stage {entry.stages[-1]} is no longer in {session.store.root}.")
    config = folder.config()
    specs = {domain: data.spec for domain, data in entry.data.items()}
    preset = entry.preset if entry.preset in session.registry.presets else "paper"
    test = session.domains(entry.task, specs, preset).test(entry.benchmark, entry.test.spec)
    if test.data.id != entry.test.id:
        raise BenchError(f"The test images of '{entry.test.name}' have changed since it was scored.")
    return config, replace(test, frames=guides.attach(test.frames, config.depth)) if config.depth else test
