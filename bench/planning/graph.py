"""Which stage may start next, and what a failure takes with it."""

from collections.abc import Mapping

from bench.errors import BenchError
from bench.planning.plan import Job

Outcome = tuple[str, str | None]
"""A stage's id, and why it failed if it did."""


def parents(job: Job) -> set[str]:
    return {given.stage.id for given in job.config.inputs.values()}


def chains(jobs: Mapping[str, Job], seconds: Mapping[str, float]) -> dict[str, float]:
    """The time from each stage's start to the end of all that waits for it. Parents come first in `jobs`."""
    after = dict.fromkeys(jobs, 0.0)
    for key in reversed(list(jobs)):
        after[key] += seconds.get(key, 0)
        for parent in parents(jobs[key]) & jobs.keys():
            after[parent] = max(after[parent], after[key])
    return after


def reason(error: BaseException) -> str:
    return str(error) if isinstance(error, BenchError) else f"{type(error).__name__}: {error}"


class Graph:
    """Stages start in plan order or, given their times, longest chain first."""

    def __init__(self, jobs: Mapping[str, Job], seconds: Mapping[str, float] | None = None) -> None:
        lengths = chains(jobs, seconds or {})
        # Stages that take no time go first, or a control would hold back its task's table to the end.
        self.waiting = {key: jobs[key] for key in sorted(jobs, key=lambda key: (lengths[key] > 0, -lengths[key]))}
        self.unsettled = set(jobs)

    def take(self) -> Job | None:
        """A stage whose parents are done, if there is one."""
        key = next((key for key, job in self.waiting.items() if not parents(job) & self.unsettled), None)
        return self.waiting.pop(key) if key else None

    def settle(self, key: str, failure: str | None) -> list[Outcome]:
        """The stage's outcome, and that of each stage that now cannot start."""
        self.unsettled.remove(key)
        outcomes = [(key, failure)]
        for child, job in list(self.waiting.items()) if failure else []:
            if key in parents(job) and child in self.waiting:
                del self.waiting[child]
                outcomes += self.settle(child, failure)
        return outcomes
