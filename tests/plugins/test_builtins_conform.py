"""Every built-in stage passes the suite that plugin authors run."""

import pytest

from bench import registry
from bench.conformance.stages import subjects
from bench.conformance.suite import outcomes
from bench.pipeline.session import Session
from bench.planning.plan import Request
from bench.registry.settings import settable

VARIANTS = [
    (name, task, ablation)
    for name, method in registry.load().methods.items()
    for task in method.tasks
    for ablation in ("", *method.ablations)
    if not (name == "mic" and ablation)  # these only leave parts of its code out, and test_mic.py trains each
]
# The same code with fewer rounds of its loops, which is what tracing takes its time over.
SHORT = {"inversion_steps": 2, "blocks": 1, "mapping_layers": 2, "width": 8}


@pytest.fixture(scope="module")
def outcomes_by_path():
    """Each code path is checked once, and every method that takes it answers for the outcome."""
    return {}


def code_path(subject):
    """Equal for stages that differ only in the weights that they start from."""
    config = subject.config
    inputs = {name: (given.stage.objective, given.module) for name, given in config.inputs.items() if name != "encoder"}
    return repr((config.objective, config.params, {d: list(r.fields) for d, r in config.reads.items()}, inputs))


@pytest.mark.parametrize(("method", "task", "ablation"), VARIANTS)
def test_builtin_conforms(results, outcomes_by_path, method, task, ablation):
    session = Session(results)
    known = settable(session.registry.graph(method, task))
    short = {key: value for key, value in SHORT.items() if key in known}
    short |= {"backbone": "test_vit"} if "replay" in known else {}
    short |= {"backbone": "test_resnet"} if method == "mic" else {}
    short |= {"backbone": "test_resnet"} if "fcrn.backbone" in known else {}
    request = Request(method, session.registry.defaults.demo_preset, ablation, settings=short)
    planned = list(subjects(session, task, request))
    assert planned[-1].last
    faults = {}
    for subject in planned:
        path = code_path(subject)
        if (path, subject.last) not in outcomes_by_path:
            # The checks of a last stage include all the others.
            outcomes_by_path[path, subject.last] = outcomes_by_path.get((path, True)) or dict(outcomes(subject))
        found = outcomes_by_path[path, subject.last]
        assert found, subject.config.name
        faults |= {(subject.config.name, check): fault for check, fault in found.items() if fault}
    assert faults == {}
