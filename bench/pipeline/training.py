"""Carrying out plans: train what is missing, then score what is not scored. Torch is imported only if either is."""

import math
from collections.abc import Sequence

from bench.pipeline import evaluation
from bench.pipeline.ground_truth import geometry_estimator
from bench.pipeline.session import Session
from bench.planning.graph import chains
from bench.planning.plan import Job, Plan
from bench.planning.remarks import remarks
from bench.schema.records import Entry, StageConfig
from bench.support.console import duration, notice
from bench.support.files import cache_folder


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
    setting, told = None, set()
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
                pace = _seconds_per_step(session, config)
                seconds[config.id] = 0 if session.on_slurm else left * pace
                state = f"about {duration(seconds[config.id])}" if seconds[config.id] else "to do"
                state += ", resuming" if session.store.folder(config).checkpoint.exists() else ""
            notice(f"    {config.name:<16} {config.id}  {config.steps:>8,} steps  {state}")
        for line in remarks(plan):
            if line not in told:
                told.add(line)
                notice(f"    {line}")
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
    """A login node tries the stage on its CPU, which also fetches any pretrained weights."""
    from bench.engine.device import Device
    from bench.engine.rehearsal import seconds_per_step

    key = config.identify(seed=0)
    if key not in session.step_seconds:
        session.step_seconds[key] = seconds_per_step(
            config, Device.choose("cpu") if session.on_slurm else session.device
        )
    return session.step_seconds[key]


def _cache_bytes(jobs: Sequence[Job]) -> int:
    from bench.data.cache import missing_bytes
    from bench.engine.feed import stage_fields

    domains = [domain for job in jobs for domain in stage_fields(job.config, job.frames, just_planned=True).values()]
    fields = [field for domain in domains for field in domain.values()]
    return missing_bytes(fields)


def run(session: Session, plan: Plan) -> list[Entry]:
    """Train and score one plan, and return its entries."""
    for job in pending(session, [plan]).values():
        from bench.engine.trainer import train

        train(job, session.store, session.device)
    return evaluation.enter(session, plan.entry, plan.jobs[-1].config, plan.tests)


def complete(session: Session, plans: Sequence[Plan]) -> bool:
    """Whether nothing is left to train or score."""
    return not pending(session, plans) and all(
        evaluation.is_scored(session, plan.jobs[-1].config, test) for plan in plans for test in plan.tests
    )
