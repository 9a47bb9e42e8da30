"""The order in which stages may start."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

from bench.planning.plan import Job


def parents(job: Job) -> set[str]:
    """The ids of the stages that it starts from."""
    return {given.stage.id for given in job.config.inputs.values()}


def chains(jobs: Mapping[str, Job], seconds: Mapping[str, float]) -> dict[str, float]:
    """The time from each stage's start to the end of all that waits for it. Parents come first in `jobs`."""
    after = dict.fromkeys(jobs, 0.0)
    for key in reversed(list(jobs)):
        after[key] += seconds.get(key, 0)
        for parent in parents(jobs[key]) & jobs.keys():
            after[parent] = max(after[parent], after[key])
    return after


class Graph:
    """Hands out the stages whose parents are done: in plan order or, given their times, longest chain first.

    A stage that fails is never marked as done, so nothing that needs it starts.
    """

    def __init__(self, jobs: Mapping[str, Job], seconds: Mapping[str, float] | None = None) -> None:
        lengths = chains(jobs, seconds or {})
        self.jobs = jobs
        # Stages that take no time go first, or a control would hold back its task's table to the end.
        self.order = sorted(jobs, key=lambda key: (lengths[key] > 0, -lengths[key]))
        self.sorter = TopologicalSorter({key: parents(job) & jobs.keys() for key, job in jobs.items()})
        self.sorter.prepare()
        self.ready: set[str] = set()

    def take(self) -> Job | None:
        """The next stage to start, if any can."""
        self.ready.update(self.sorter.get_ready())
        if not self.ready:
            return None
        key = min(self.ready, key=self.order.index)
        self.ready.remove(key)
        return self.jobs[key]

    def done(self, job: Job) -> None:
        self.sorter.done(job.config.id)
