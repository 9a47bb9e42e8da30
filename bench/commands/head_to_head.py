"""The sides of `bench compare A B`: methods, whose scores are in the store, and outside predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import scoring
from bench.errors import BenchError
from bench.pipeline import evaluation, ground_truth
from bench.pipeline.session import Session
from bench.planning.plan import Plan
from bench.planning.selection import Selection, named_rows, split_name
from bench.planning.test_sets import TestSet
from bench.registry import Registry, lookup
from bench.report import differences, measured, samples, statistics, tables
from bench.report.differences import Comparison, Side
from bench.report.samples import Sample
from bench.report.sheet import with_cap
from bench.report.snapshot import Snapshot
from bench.schema.experiment import CompareOptions
from bench.schema.records import Entry
from bench.support.console import notice


@dataclass(frozen=True)
class Outside:
    """Predictions that were made elsewhere, scored."""

    benchmark: str
    test: str
    side: Side


def method_or_path(registry: Registry, name: str | Path) -> str | Path:
    """A Path if the name stands for predictions. A method wins over a folder of the same name, which is ./NAME."""
    if isinstance(name, Path):
        return name.expanduser()
    try:
        split_name(registry, name)
    except BenchError:
        path = Path(name).expanduser()
        if name and (path.exists() or path.name != name or path.suffix == ".npy"):
            return path
        raise
    return name


def gather(
    session: Session, named: Sequence[str | Path], plans: Sequence[Plan], selection: Selection, options: CompareOptions
) -> list[Plan | Outside]:
    """In the order given, with a plan for each value of a sweep. Predictions are scored now, before any training."""
    methods = [name for name in named if isinstance(name, str)]
    rows = dict(zip(methods, named_rows(session.registry, methods, selection), strict=True)) if methods else {}
    task = rows[methods[0]].task if methods else selection.task
    found: dict[object, Plan | Outside] = {}
    for name in named:
        if isinstance(name, Path):
            found[name] = _outside(session, name, task, plans, selection, options)
            continue
        wanted = rows[name].method, rows[name].ablation, plans[0].entry.seed
        found |= {
            one.entry.id: one for one in plans if (one.entry.method, one.entry.ablation, one.entry.seed) == wanted
        }
    return list(found.values())


def _outside(
    session: Session, path: Path, task: str | None, plans: Sequence[Plan], selection: Selection, options: CompareOptions
) -> Outside:
    from bench.metrics.saved import Form
    from bench.metrics.saved_scores import score_saved

    if task is None:
        raise BenchError(f"Say with --task what {path} predicts: {', '.join(session.registry.tasks)}.")
    lookup("task", task, session.registry.tasks)
    left_out: Sequence[str] = ()
    if plans:
        test = next((test for plan in plans if plan.entry.task == task for test in plan.tests), None)
        if test is None:
            raise BenchError(f"The data has no test labels to score {path} on. Name a dataset that has, with --test.")
        data = _named(test.parts()[0])
        left_out = (test.seen or ()) if test.parts()[0].unseen_only else ()
    else:
        names = [name for name, benchmark in session.registry.benchmarks.items() if benchmark.task == task]
        test = ground_truth.for_predictions(session, names, selection.test, selection.target, selection.preset)
        data = selection.test or test.data.name
    # Predictions beside a method are taken to be in its classes, so that both are scored on the same ones.
    classes = next((plan.jobs[-1].config.classes for plan in plans if plan.entry.task == task), None)
    name, truth = test.benchmark, ground_truth.truth_of(session, test, classes)
    protocols = dict(scoring.protocols(session.registry.benchmarks[name], options.protocol)[:1])
    form = Form(options.scale, options.inverse, options.key, Path(options.list).expanduser() if options.list else None)
    ((protocol, rules, result),) = score_saved(path, test.kind, protocols, truth, form, left_out)
    entry = Entry(
        method="outside", label=str(path), task=task, preset="", seed=0, supervision="", data={}, stages=(), recipe=""
    )
    protocol = with_cap(protocol, _cap(session, name))
    sample = Sample(entry, protocol, None, result.metrics, result.notes, result.details)
    measurement = statistics.Measurement(result.metrics, result.per_image, rules.options, result.details)
    return Outside(name, data, Side([sample], [measurement]))


def compare(session: Session, sides: Sequence[Plan | Outside], protocol: str | None) -> list[Comparison]:
    """Each further side against the first, on every benchmark that the two share."""
    first, *others = (_scored(session, side, protocol) for side in sides)
    made = []
    for number, other in enumerate(others, 2):
        if not (shared := [key for key in first if key in other]):
            notice(f"Side {number} shares no test set with the first, so there is no difference to give.")
        for benchmark, test in shared:
            table = session.registry.tables.get(tables.showing(session.registry, benchmark) or "")
            made.append(differences.compare(benchmark, test, table, first[benchmark, test], other[benchmark, test]))
    return made


def _scored(session: Session, side: Plan | Outside, asked: str | None) -> dict[tuple[str, str], Side]:
    """By benchmark and test set. Like a table's row, a method has every seed that the store holds."""
    if isinstance(side, Outside):
        return {(side.benchmark, side.test): side.side}
    found, store = {}, Snapshot.of(session.store)
    for test in (whole.parts()[0] for whole in side.tests):
        known = session.registry.benchmarks[test.benchmark].protocols
        if (protocol := asked or next(iter(known))) not in known:
            continue
        stored = samples.scores(store, test.benchmark, protocol, _cap(session, test.benchmark))
        own = evaluation.entry_on(side.entry, test)
        alike = [sample for sample in stored if _row(sample.entry) == _row(own)]
        against = next(sample.against for sample in alike if sample.entry.id == own.id)
        seeds = measured.current([sample for sample in alike if sample.against == against])
        stages = [job.config for job in side.jobs]
        found[test.benchmark, _named(test)] = Side(seeds, statistics.measurements(session.store, seeds), stages)
    return found


def _row(entry: Entry) -> tuple[object, ...]:
    names = [data.name for data in entry.data.values()]
    return entry.method, entry.ablation, entry.settings, entry.preset, entry.recipe, names, entry.test and entry.test.id


def _named(test: TestSet) -> str:
    return f"{test.data.name} ({len(test.frames)} test frames{' of unseen drives' if test.unseen_only else ''})"


def _cap(session: Session, benchmark: str) -> float | None:
    return next(iter(session.registry.benchmarks[benchmark].caps), None)
