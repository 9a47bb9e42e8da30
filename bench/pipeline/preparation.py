"""Decoding all that a command will read, so that a broken file is named before the first stage trains."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import loky

from bench import scoring
from bench.data.cache import CachedField, merged, require_space
from bench.data.dataset import Field, Frame, Split
from bench.data.fingerprint import fingerprint
from bench.data.video import read_frame
from bench.pipeline import training
from bench.pipeline.session import Session
from bench.planning import annotators, depth_maps
from bench.planning.plan import Job, Plan
from bench.planning.test_sets import TestSet
from bench.support.console import track
from bench.support.files import cache_folder


def prepare(session: Session, plans: Sequence[Plan]) -> None:
    """Fill the cache for the stages still to train, read their tests' files, and record their runs as started."""
    for job in (job for plan in plans for job in plan.jobs):
        session.store.folder(job.config).restore_config(job.config)
    pending = training.pending(session, plans)
    if pending:
        _fill_cache(list(pending.values()))
    tests = [test for plan in plans if pending.keys() & set(plan.entry.stages) for test in plan.tests]
    for job in pending.values():
        _check_validation(job)
    for field, frames in _to_read(session, tests):
        _check_readable(frames, field)
    for plan in plans:
        if pending.keys() & set(plan.entry.stages):
            session.store.start(plan.entry)


def _fill_cache(jobs: Sequence[Job]) -> None:
    """Decode the rows that the stages will draw. What a model makes is left to the trainer, which has the device."""
    from bench.engine.feed import stage_fields

    decoded, estimated = list[CachedField](), list[CachedField]()
    for job in jobs:
        estimates = job.config.depth is not None and job.config.depth.estimated
        for fields in stage_fields(job.config, job.frames, just_planned=True).values():
            for name, field in fields.items():
                modelled = (estimates and name in depth_maps.FIELDS) or annotators.is_annotated(field.frames, name)
                (estimated if modelled else decoded).append(field)
    require_space(decoded + estimated)
    for field in merged(decoded):
        field.open()


def _check_validation(job: Job) -> None:
    """Read the validation frames. Their estimated depth and their stereo matches are left to the trainer."""
    if job.config.validation:
        for field in job.config.validation.reads.fields.keys() - {*depth_maps.FIELDS, "matches"}:
            _check_readable(job.val, field, "val")


def _to_read(session: Session, tests: Sequence[TestSet]) -> list[tuple[str, list[Frame]]]:
    """Each field that scoring reads, with the frames that have it. Those that plans share appear once."""
    found: dict[tuple[Field, ...], tuple[str, list[Frame]]] = {}
    for test in tests:
        _, protocol = scoring.protocols(session.registry.benchmarks[test.benchmark])[0]
        for field in "image", "pair", *protocol.reads:
            if frames := [frame for frame in (*test.frames, *test.reference) if field in frame.fields]:
                found[tuple(frame.fields[field] for frame in frames)] = field, frames
    return list(found.values())


def _check_readable(frames: Sequence[Frame], field: str, split: Split = "test") -> None:
    """Decode the field of every frame, unless the cache notes that these very files were decoded before."""
    mark = cache_folder("readable") / fingerprint(frames, field)
    if mark.exists():
        return
    fields = [frame.fields[field] for frame in frames]
    from_video = any(one.reader is read_frame for one in fields)  # every thread would decode the whole of a video
    with ThreadPoolExecutor(1 if from_video else loky.cpu_count()) as pool:
        shapes = pool.map(lambda one: one.read().shape, fields)
        list(track(shapes, f"Checking {split} {field}", len(fields)))
    mark.touch()
