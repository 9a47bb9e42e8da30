"""What is left to do for plans, how long it will take, and their results. Torch is imported only if something is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bench.errors import BenchError
from bench.pipeline import evaluation
from bench.pipeline.ground_truth import geometry_estimator
from bench.pipeline.session import Session
from bench.planning.graph import chains
from bench.planning.plan import Job, Plan
from bench.planning.remarks import remarks
from bench.registry import discovery
from bench.schema.records import Entry, StageConfig
from bench.support.console import duration, notice
from bench.support.files import cache_folder


@dataclass(frozen=True)
class PlanResult:
    """A plan's entry in each benchmark, or why it has no new score."""

    plan: Plan
    entries: list[Entry] = field(default_factory=list)
    failure: str | None = None


def reason(error: BaseException) -> str:
    """An error as a message, for a command that goes on after it."""
    return str(error) if isinstance(error, BenchError) else f"{type(error).__name__}: {error}"


def pending(session: Session, plans: Sequence[Plan]) -> dict[str, Job]:
    """The stages still to train, by id. Those that plans share appear once."""
    jobs = {job.config.id: job for plan in plans for job in plan.jobs}
    return {key: job for key, job in jobs.items() if not session.store.folder(job.config).done}


def announce(session: Session, plans: Sequence[Plan], workers: int = 0) -> dict[str, float]:
    """Say what will be done, and return the estimated seconds of each stage to train. Timing them also tries them."""
    missing = pending(session, plans)
    if session.estimator:
        geometry_estimator(session)
    seconds: dict[str, float] = {}
    paces: dict[str, float] = {}
    last_heading, remarked = None, set()
    for plan in plans:
        entry = plan.entry
        heading = f"{entry.task}: {entry.data['source'].name} -> {entry.data['target'].name}, preset {entry.preset}"
        if heading != last_heading:
            notice(heading)
        last_heading = heading
        settings = "".join(f", {key}={value}" for key, value in entry.settings.items())
        notice(f"  {entry.label}, seed {entry.seed}{settings}")
        for config in (job.config for job in plan.jobs):
            if config.id not in missing:
                state = "done"
            elif config.id in seconds:
                state = "shared"
            else:
                seconds[config.id] = _seconds_left(session, config, paces)
                state = f"about {duration(seconds[config.id])}" if seconds[config.id] else "to do"
                state += ", resuming" if session.store.folder(config).checkpoint.exists() else ""
            notice(f"    {config.name:<16} {config.id}  {config.steps:>8,} steps  {state}")
        for line in remarks(plan):
            if line not in remarked:
                remarked.add(line)
                notice(f"    {line}")
    _announce_total(session, plans, missing, seconds, workers)
    return seconds


def _announce_total(
    session: Session, plans: Sequence[Plan], missing: Mapping[str, Job], seconds: Mapping[str, float], workers: int
) -> None:
    if not missing:
        notice("Everything is trained already.")
        return
    stages = {stage for plan in plans for stage in plan.entry.stages}
    if session.on_slurm:
        notice(f"To train: {len(missing)} of {len(stages)} stages, each as a Slurm job.")
        return
    total = max(math.fsum(seconds.values()) / max(workers, 1), *chains(missing, seconds).values())
    estimate = f"about {duration(total)}" if total else "a few steps"
    where = f"{workers} workers, each on {session.device.label}" if workers > 1 else session.device.label
    notice(f"To train: {len(missing)} of {len(stages)} stages, {estimate} on {where}.")
    if size := _cache_bytes(list(missing.values())):
        notice(f"Decoded images will take {size / 1e6:,.0f} MB in {cache_folder()}.")


def _seconds_left(session: Session, config: StageConfig, paces: dict[str, float]) -> float:
    """Rehearse the stage, unless `paces` has the seconds a step of one that differs only in seed.

    A login node rehearses on its CPU, which finds faults and fetches pretrained weights, but tells no time.
    """
    from bench.engine.build import check_origin
    from bench.engine.device import Device
    from bench.engine.rehearsal import seconds_per_step

    key = config.identify(seed=0)
    if key not in paces:
        if config.init:
            check_origin(config, session.store)
        paces[key] = seconds_per_step(config, Device.choose("cpu") if session.on_slurm else session.device)
    return 0 if session.on_slurm else paces[key] * (config.steps - session.store.folder(config).step())


def _cache_bytes(jobs: Sequence[Job]) -> int:
    from bench.data.cache import missing_bytes
    from bench.engine.feed import stage_fields

    domains = [domain for job in jobs for domain in stage_fields(job.config, job.frames, just_planned=True).values()]
    return missing_bytes([cached for domain in domains for cached in domain.values()])


def score(session: Session, plan: Plan, keep_going: bool) -> PlanResult:
    """Score a plan whose stages are done. With `keep_going`, an error becomes its failure."""
    config = plan.jobs[-1].config
    try:
        fresh = not all(evaluation.is_scored(session, config, test) for test in plan.tests)
        entries = evaluation.enter(session, plan.entry, config, plan.tests)
    except Exception as error:
        if not keep_going:
            raise
        return PlanResult(plan, failure=reason(error))
    if fresh:
        _log_scores(session, config, entries)
    return PlanResult(plan, entries)


def _log_scores(session: Session, config: StageConfig, entries: Sequence[Entry]) -> None:
    """Tell the loggers of the scores that tables show first: of each benchmark's first part, protocol and cap."""
    values: dict[str, float] = {"step": config.steps}
    for entry in reversed(entries):
        for score in session.store.scores(entry)[:1]:
            values |= {f"{entry.benchmark}/{name}": one for name, one in score.metrics.items() if one is not None}
    about = entries[0].model_dump(mode="json", include={"method", "ablation", "task", "preset", "supervision"})
    data = {str(domain): one.name for domain, one in entries[0].data.items()}
    discovery.emit("score", session.store.folder(config).path, values, config.settings() | about | data)


def complete(session: Session, plans: Sequence[Plan]) -> bool:
    """Whether nothing is left to train or score."""
    return not pending(session, plans) and all(
        evaluation.is_scored(session, plan.jobs[-1].config, test) for plan in plans for test in plan.tests
    )
