"""What predictions are scored against."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bench import guides
from bench.domains import Test, is_demo
from bench.errors import BenchError
from bench.registry import lookup
from bench.schema.records import DepthSource
from bench.scoring import Truth
from bench.session import Session


@dataclass
class LazyEstimator:
    source: DepthSource
    session: Session

    @property
    def id(self) -> str:
        return guides.estimator_id(self.source)

    @property
    def label(self) -> str:
        return self.source.label

    @cached_property
    def _estimate(self) -> Callable[[np.ndarray], np.ndarray]:
        from bench.engine.estimators import estimator

        return estimator(self.source, self.session.store, self.session.device)

    def __call__(self, photo: np.ndarray) -> np.ndarray:
        return self._estimate(photo)


def geometry_estimator(session: Session) -> LazyEstimator | str:
    """The estimator that judges translations, or why there is none. Only the default may be missing."""
    spec = session.estimator
    try:
        source = guides.resolve(session.registry, session.store, spec or guides.DEPTH_ANYTHING)
        if not source.estimated:
            raise BenchError(f"'{spec}' holds depth maps, and cannot estimate the depth of a translated image.")
    except BenchError as error:
        reason = f"{error} --estimator takes {guides.ESTIMATORS}."
        if spec:
            raise BenchError(reason) from error
        return reason
    return LazyEstimator(source, session)


def judged(session: Session, test: Test) -> bool:
    """Whether a depth estimator takes part in the test's scores."""
    return session.registry.benchmarks[test.benchmark].task == "translation"


def truth_of(session: Session, test: Test) -> Truth:
    if not judged(session, test):
        return Truth(test.frames)
    return Truth(test.frames, test.reference, estimator=geometry_estimator(session))


def for_predictions(
    results: Path, benchmark_name: str, test: str | None, target: str | None, estimator: str | None, preset: str | None
) -> Truth:
    """For predictions made elsewhere: the dataset that `test` names, else the benchmark's registered one."""
    session = Session(results, estimator=estimator)
    benchmark = lookup("benchmark", benchmark_name, session.registry.benchmarks)
    registered = session.catalog.paths()
    if test is None and benchmark.data not in registered:
        raise BenchError(
            f"{benchmark_name} scores on '{benchmark.data}', which is not registered. Run `bench data add "
            f"{benchmark.data} PATH`, or pass --test with a folder or `demo`."
        )
    test = test or benchmark.data
    standard = session.registry.tasks[benchmark.task].target
    target = target or (standard if standard in registered and not is_demo(test) else test)
    domains = session.domains(benchmark.task, {"source": test, "target": target}, preset or "tiny")
    return truth_of(session, domains.test(benchmark_name, test, truth=()))
