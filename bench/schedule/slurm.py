"""Submitting a comparison: a job for each missing stage, and a last one that scores and writes the tables."""

import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from shutil import which
from typing import Any

from bench.errors import BenchError, unknown
from bench.pipeline import training
from bench.pipeline.session import Session
from bench.planning.graph import parents
from bench.planning.plan import Plan
from bench.schedule import queue
from bench.schedule.packing import pack
from bench.support.console import notice
from bench.support.files import digest
from bench.support.locks import locked

DEFAULTS = {"time": 480, "cpus_per_task": 4, "mem": "32G", "max_num_timeout": 100}
GPU_KEYS = {"gres", "gpus_per_node", "gpus_per_task"}
SYNONYMS = {"timeout_min": "time", "mem_gb": "mem"}
WHOLE_NUMBERS = {"time", "cpus_per_task", "max_num_timeout", "signal_delay_s"}
LISTS = {"setup", "teardown", "srun_args"}
# SlurmExecutor's parameters, without those that shape a job as bench needs it, such as its name and its nodes.
KEYS = {
    *GPU_KEYS,
    *WHOLE_NUMBERS,
    *LISTS,
    *("account", "partition", "qos", "wckey", "comment", "mail_type", "mail_user"),
    *("constraint", "exclude", "exclusive", "nodelist", "cpus_per_gpu", "mem", "mem_per_cpu", "mem_per_gpu"),
    *("additional_parameters", "array_parallelism"),
}


def parse_settings(assignments: Sequence[str], wanted: bool) -> dict[str, str] | None:
    """The values of --slurm-set by key, or None if --slurm is not `wanted`."""
    if assignments and not wanted:
        raise BenchError(f"--slurm-set {assignments[0]} needs --slurm.")
    settings = {}
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        if not value:
            raise BenchError(f"--slurm-set {assignment} has no value. Write KEY=VALUE, as in partition=gpu.")
        settings[key.strip()] = value.strip()
    return settings if wanted else None


def parameters(given: Mapping[str, Any], device: str | None) -> dict[str, Any]:
    """Check the settings, and give them as SlurmExecutor takes them. AutoExecutor's spellings mean the same."""
    if device not in (None, "cpu", "cuda"):
        raise BenchError(f"With --slurm, --device is cpu or cuda, not {device}: Slurm chooses each job's GPU.")
    if not find_spec("submitit"):
        raise BenchError("--slurm needs submitit. Run `pip install 'drivebench[slurm]'`.")
    if not (which("sbatch") and which("squeue") and which("srun")):
        raise BenchError("--slurm finds no sbatch, squeue and srun here. Run it on a login node, or use --devices.")
    known = sorted({*KEYS, *SYNONYMS})
    chosen = {}
    for written, value in given.items():
        key = written.replace("-", "_").removeprefix("slurm_")
        if key not in known:
            raise unknown("--slurm-set key", written, known)
        if isinstance(value, str):
            with suppress(ValueError):
                value = json.loads(value)
        value = f"{value}G" if key == "mem_gb" else value
        key = SYNONYMS.get(key, key)
        if key in WHOLE_NUMBERS and (not isinstance(value, int) or value < 0):
            raise BenchError(f"--slurm-set {written}={value} must be a whole number. A time limit is in minutes.")
        if key == "additional_parameters" and not isinstance(value, dict):
            raise BenchError(f'--slurm-set {written}={value} must be a JSON object, such as {{"reservation": "lab"}}.')
        chosen[key] = [value] if key in LISTS and isinstance(value, str) else value
    defaults = DEFAULTS | ({"gpus_per_node": 1} if device != "cpu" and not GPU_KEYS & chosen.keys() else {})
    if {"mem_per_cpu", "mem_per_gpu"} & chosen.keys():  # sbatch takes one of the three
        del defaults["mem"]
    if "cpus_per_gpu" in chosen:
        del defaults["cpus_per_task"]
    return defaults | chosen


def submit(session: Session, plans: Sequence[Plan], table: str | None, chosen: Mapping[str, Any]) -> None:
    """Submit the missing stages and the scoring. What is in the queue already is waited for."""
    from bench.schedule import jobs

    store = session.store
    last = "scores-" + digest([table, session.estimator, [[p.entry.id, *(t.data.id for t in p.tests)] for p in plans]])
    code = {path: source for plan in plans for path, source in plan.entry.code.items()}
    with locked(store.root / "slurm" / "lock"):
        ids = queue.submitted(store)  # before looking at the stages, so that one that ends meanwhile is in either
        missing = training.pending(session, plans)
        new = {key: job for key, job in missing.items() if key not in ids}
        if new and last in ids:  # it would not wait for the new jobs
            subprocess.run(["scancel", ids.pop(last)], capture_output=True)
        for key, job in new.items():
            after = [ids[parent] for parent in sorted(parents(job) & missing.keys())]
            objective = {path: code[path] for path in code.keys() & {job.config.objective}}
            store.folder(job.config).prepare(job.config)
            ids[key] = _job(session, key, partial(jobs.train, job, objective), "afterok", after, chosen)
            store.folder(job.config).record_job(ids[key])
        if last not in ids:
            after = [ids[key] for key in missing]
            ids[last] = _job(session, last, partial(jobs.score, plans, table), "afterany", after, chosen)
    notice(f"Submitted {len(new)} stages; {len(missing) - len(new)} were in the queue. `bench runs` follows them.")
    notice(f"Job {ids[last]} will score them and write {store.root / 'tables'}. Its log: {queue.logs(store, last)}")


def _job(
    session: Session, key: str, work: Callable[[Session], None], kind: str, after: list[str], chosen: Mapping[str, Any]
) -> str:
    """Submit one job, which waits for those in `after` as `kind` says, and return its id."""
    from submitit import SlurmExecutor
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    from bench.schedule.jobs import Requeueable

    options = dict(chosen)
    executor = SlurmExecutor(queue.logs(session.store, key), max_num_timeout=options.pop("max_num_timeout"))
    flags = {"requeue": True, "kill-on-invalid-dep": "yes", **options.pop("additional_parameters", {})}
    if after:
        flags["dependency"] = ":".join([kind, *after])
    executor.update_parameters(job_name=queue.job_name(session.store, key), additional_parameters=flags, **options)
    machine = session.device_name or "cuda", session.precision, session.estimator
    try:
        return executor.submit(Requeueable(session.store.root.absolute(), machine, pack(work))).job_id
    except (FailedJobError, FailedSubmissionError) as error:
        raise BenchError(
            f"Slurm refused a job: {str(error).strip()}\nMend it with --slurm-set, or --device cpu if there are no "
            "GPUs. The same command then submits only what is missing."
        ) from error
