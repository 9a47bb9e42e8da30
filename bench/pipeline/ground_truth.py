"""What predictions are scored against."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.data.catalog import is_demo
from bench.errors import BenchError
from bench.pipeline.session import Session
from bench.planning import depth_maps, depth_sources, test_sets
from bench.planning.depth_sources import DepthUse
from bench.planning.test_sets import TestSet
from bench.schema.data import Classes
from bench.schema.methods import Domain
from bench.schema.records import DepthSource
from bench.scoring import Truth
from bench.support.console import notice


@dataclass
class LazyEstimator:
    """A depth estimator for a scorer. It loads on its first call, so stored scores need no torch."""

    source: DepthSource
    session: Session

    @property
    def id(self) -> str:
        return depth_maps.estimator_id(self.source)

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
    use = DepthUse("the translated images", has_depth=lambda: False, are_files=False, option="--estimator")
    try:
        source = depth_sources.resolve(session.registry, session.store, session.estimator, use)
    except BenchError as error:
        if session.estimator:
            raise
        return " ".join(str(error).splitlines())
    return LazyEstimator(source, session)


def truth_of(session: Session, test: TestSet, predicted: Classes | None = None) -> Truth:
    """A test set as scorers take it, with a depth estimator for translations. `predicted` is the model's classes."""
    truth = Truth(test.frames, test.reference, classes=test.classes, predicted_classes=predicted)
    return replace(truth, estimator=geometry_estimator(session)) if test.kind == "image" else truth


def for_predictions(
    session: Session, names: Sequence[str], test: str | None, target: str | None, preset: str | None
) -> TestSet:
    """The test set for predictions made elsewhere, under the one of these benchmarks that takes it, or else the first.

    It is the dataset that `test` names, or else the first of theirs that is registered.
    """
    benchmarks, registered = session.registry.benchmarks, session.catalog.paths()
    own = [data for name in names if (data := benchmarks[name].data)]
    if (test := test or next((data for data in own if data in registered), None)) is None:
        remedy = f"Run `bench data add {own[0]} PATH`, or pass" if own else "Pass"
        subject = f"scores on '{own[0]}', which is not registered" if own else "has no dataset of its own"
        raise BenchError(f"{names[0]} {subject}. {remedy} --test with a folder or `demo`.")
    task = session.registry.tasks[benchmarks[names[0]].task]
    target = target or (task.target if task.target in registered and not is_demo(test) else test)
    specs: dict[Domain, str] = {"source": test, "target": target}
    domains = session.domains(benchmarks[names[0]].task, specs, preset or session.registry.defaults.demo_preset)
    taking = test_sets.benchmarks_for(domains, test, None)
    name = next((name for name in names if name in taking), names[0])
    if taking and name not in taking:
        notice(f"{name} is made for other data than '{test}'. A run is scored on that by {' and '.join(taking)}.")
    return test_sets.open_test(domains, name, test, truth=())
