"""Decoding all that a command will read, so that a broken file is named before the first stage trains."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import loky

from bench import scoring
from bench.data.cache import CachedField, merged, require_space
from bench.data.dataset import Frame
from bench.data.fingerprint import fingerprint
from bench.data.video import read_frame
from bench.pipeline import training
from bench.pipeline.session import Session
from bench.planning import depth_sources
from bench.planning.plan import Job, Plan
from bench.support.console import track
from bench.support.files import cache_folder


def prepare(session: Session, plans: Sequence[Plan]) -> None:
    """Fill the cache for the stages still to train, and read their tests' files."""
    pending = training.pending(session, plans)
    if pending:
        _fill_cache(list(pending.values()))
    for test in (test for plan in plans if pending.keys() & set(plan.entry.stages) for test in plan.tests):
        _, protocol = scoring.protocols(session.registry.benchmarks[test.benchmark])[0]
        for field in dict.fromkeys(["image", "pair", *protocol.reads]):
            _read_once([frame for frame in (*test.frames, *test.reference) if field in frame.fields], field)


def _fill_cache(jobs: Sequence[Job]) -> None:
    """Decode the rows that the stages will draw. Estimated depth is left to the trainer, which has the estimator."""
    from bench.engine.feed import stage_fields

    decoded, estimated = list[CachedField](), list[CachedField]()
    for job in jobs:
        estimates = job.config.depth is not None and job.config.depth.estimated
        for fields in stage_fields(job.config, job.frames, just_planned=True).values():
            for name, field in fields.items():
                (estimated if estimates and name in depth_sources.FIELDS else decoded).append(field)
    require_space(decoded + estimated)
    for field in merged(decoded):
        field.open()


def _read_once(frames: Sequence[Frame], field: str) -> None:
    """A video's frames were read when they were listed."""
    fields = [frame.fields[field] for frame in frames if frame.fields[field].reader is not read_frame]
    if not fields or (mark := cache_folder("readable") / fingerprint(frames, field)).exists():
        return
    with ThreadPoolExecutor(loky.cpu_count()) as pool:
        deque(track(pool.map(lambda one: one.read().shape, fields), f"Checking test {field}", len(fields)), maxlen=0)
    mark.touch()
