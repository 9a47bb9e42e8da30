"""What a user should know about a plan's data before it trains."""

from collections.abc import Iterator

from bench.planning.plan import Plan
from bench.planning.test_sets import TestSet
from bench.schema.data import Classes, shared


def remarks(plan: Plan) -> Iterator[str]:
    if not plan.tests:
        yield "The data has no test labels, so this will not be scored. --test names a dataset that has."
    config = plan.jobs[-1].config
    for check in (job.config.validation for job in plan.jobs):
        if check:
            yield f"Validated by {check.metric} on {check.reads.frames:,} frames that are held out."
    if config.kind == "classes":
        for dataset in (*plan.labelled, *(test.dataset for test in plan.tests)):
            if dataset.classes_assumed:
                yield (
                    f"'{dataset.name}' has no classes.txt, so its labels are taken to be "
                    f"{', '.join(dataset.classes)}. If they are not, name them in {dataset.root / 'classes.txt'}."
                )
    for test in plan.tests:
        if test.seen:
            yield _overlap(test)
        for name in test.further:
            yield f"Also scored under the protocol {name}, which `bench table` shows with --protocol {name}."
        if test.kind == "classes":
            yield from _unshared(test, config.classes)


def _overlap(test: TestSet) -> str:
    seen, rest = len(test.seen or ()), len(test.frames) - len(test.seen or ())
    ranked = f"Runs are ranked on the other {rest}, and also scored on all" if rest else "Runs are scored on them"
    return (
        f"{seen} of the {len(test.frames)} test frames for {test.benchmark} are from drives of the training data. "
        f"{ranked}, as in the papers."
    )


def _unshared(test: TestSet, predicted: Classes) -> Iterator[str]:
    scored = shared(test.classes, predicted)
    if untrained := [name for name in test.classes if name not in scored]:
        yield f"'{test.dataset.name}' is scored on {len(scored)} classes. The source lacks its {', '.join(untrained)}."
    if unscored := [name for name in predicted if not shared([name], test.classes)]:
        yield f"'{test.dataset.name}' is not scored on the source's {', '.join(unscored)}."
