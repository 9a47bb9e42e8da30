"""The commands as Python functions, which `bench` exports. A mistake raises `bench.BenchError`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
from pydantic import JsonValue, ValidationError

from bench import registry
from bench.commands import compare as comparing
from bench.commands import experiment, pack, remove, stored_runs, unpack
from bench.commands import score as scoring
from bench.commands import train as training
from bench.errors import BenchError, unknown
from bench.metrics.saved import Form
from bench.pipeline import evaluation
from bench.pipeline.session import Session
from bench.planning import runs
from bench.planning.selection import Selection
from bench.report import tables
from bench.report.choice import Choice, split_names
from bench.report.differences import Comparison
from bench.schedule import queue
from bench.schema.experiment import CompareOptions
from bench.schema.records import Entry
from bench.schema.stress import Stress
from bench.store import Store
from bench.support.files import results_folder

if TYPE_CHECKING:
    import pandas as pd

    from bench.engine.model import Model


class Options(TypedDict, total=False):
    """The command line's options of the same names; `settings` is `--set`."""

    results: str | Path
    task: str
    ablation: str
    preset: str
    seed: int
    source: str | Path
    target: str | Path
    test: str | Path
    settings: Mapping[str, JsonValue]
    estimator: str
    device: str
    precision: str


def train(method: str, *, init: str | None = None, dry_run: bool = False, **options: Unpack[Options]) -> list[Entry]:
    """Train or resume every stage that the method needs, score it, and return its entry in each benchmark."""
    session, selection = _begin(options)
    return training.train(session, runs.with_init(session.registry, method, selection, init), method, dry_run)


def compare(
    *methods: str | Path,
    seeds: int | Sequence[int] = 1,
    table: str | None = None,
    everything: bool = False,
    protocol: str | None = None,
    best_on_validation: bool = False,
    scale: float | None = None,
    inverse: bool = False,
    key: str | None = None,
    list: str | Path | None = None,
    devices: str | Sequence[str | int] | None = None,
    slurm: Mapping[str, JsonValue] | None = None,
    dry_run: bool = False,
    **options: Unpack[Options],
) -> list[Comparison]:
    """Train what is missing, print the tables, and return each further method's differences from the first.

    A method is a name, `name:ablation`, or the path of saved predictions. `slurm` holds `--slurm-set`'s values, and
    even when empty submits the work instead.
    """
    names = [str(name.expanduser().absolute()) if isinstance(name, Path) else name for name in methods]
    chosen = {"table": table, "all": everything, "protocol": protocol, "best_on_validation": best_on_validation}
    form = {"scale": scale, "inverse": inverse, "key": key, "list": _text(list)}
    try:
        compared = CompareOptions.model_validate({"methods": names, "seeds": seeds, **chosen, **form})
    except ValidationError as error:
        raise BenchError(registry.explain(error)) from error
    return comparing.compare(*_begin(options), compared, dry_run, devices, slurm)


def run(
    file: str | Path,
    *,
    preset: str | None = None,
    seeds: int | None = None,
    settings: Mapping[str, JsonValue] | None = None,
    device: str | None = None,
    devices: str | Sequence[str | int] | None = None,
    slurm: Mapping[str, JsonValue] | None = None,
    dry_run: bool = False,
    results: str | Path | None = None,
) -> list[Comparison]:
    """Run an experiment file, or a shipped experiment by name, as `compare` would. The arguments win over the file."""
    overrides = {"preset": preset, "seeds": seeds, "settings": settings, "device": device, "devices": devices}
    return experiment.run(results_folder(results), file, overrides, dry_run, slurm)


def score(
    table: str,
    predictions: str | Path,
    *,
    cap: float | None = None,
    protocol: str | None = None,
    test: str | Path | None = None,
    target: str | Path | None = None,
    estimator: str | None = None,
    preset: str | None = None,
    scale: float | None = None,
    inverse: bool = False,
    key: str | None = None,
    list: str | Path | None = None,
    label: str | None = None,
    results: str | Path | None = None,
) -> scoring.Scores:
    """Score a stack or a folder of predictions. The result is what `bench score --json` prints.

    `label` is `--as`: it keeps the scores as a row of the table.
    """
    form = Form(scale, inverse, key, None if list is None else Path(list).expanduser())
    where = {"test": _text(test), "target": _text(target), "estimator": estimator, "preset": preset}
    path = Path(predictions)
    return scoring.score(
        results_folder(results),
        table,
        path,
        form,
        cap=cap,
        protocol=protocol,
        all_protocols=False,
        label=label,
        **where,
    )[0]


def table(
    name: str,
    *,
    cap: float | None = None,
    protocol: str | None = None,
    rows: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    results: str | Path | None = None,
) -> "pd.DataFrame":
    """The rows and columns of `bench table NAME --format csv`. `origin` tells measured rows from reported ones."""
    declared, store = registry.load(), Store(results_folder(results))
    view = declared, store, tables.with_rows(declared, store, name), cap, protocol
    for unscored in tables.on_demand(*view):
        evaluation.score_on_demand(view[1], *unscored)
    sheet = tables.as_chosen(*view, Choice(split_names(rows), split_names(columns), rename or {}))
    tables.explain_gaps([sheet])
    return tables.data_frame(sheet)


def load(method: str, *, run: str | None = None, full_resolution: bool = False, **options: Unpack[Options]) -> "Model":
    """The one finished run that matches, as a function from a uint8 H x W x 3 photo to a prediction of its size."""
    from bench.apply.choice import choose, depth_for
    from bench.engine.model import Model
    from bench.planning.depth_sources import DepthUse

    session, selection = _begin(options)
    choice = choose(session, method, replace(selection, seed=options.get("seed", runs.ANY_SEED)), run)
    model = Model.load(choice.config, session.store, session.device, full_resolution)
    if runs.depth_key(session.registry, choice.entry.method, choice.entry.task) in selection.settings:
        # Only after loading, since the weights are found by an id that covers the run's own source.
        use = DepthUse("the photos that the model is called with", has_depth=lambda: True, are_files=False)
        model.config = choice.config.model_copy(update={"depth": depth_for(session, choice, use)})
    return model


def stress_test(
    footage: str | Path,
    *translators: str,
    model: str | Path | None = None,
    visibility: float | Sequence[float] = (),
    strength: float | Sequence[float] = (),
    labels: str | Path | None = None,
    rename: Mapping[str, str] | None = None,
    fov: float | None = None,
    mask: str | Path | None = None,
    every: int = 1,
    split: str | None = None,
    run: str | Sequence[str] = (),
    full_resolution: bool = False,
    **options: Unpack[Options],
) -> Stress:
    """Measure what translated weather does to a perception model. The result is what `bench stress --json` prints."""
    from bench.commands import stress as testing
    from bench.stress.plan import StressOptions

    chosen = StressOptions(
        translators=translators,
        model=_text(model),
        strengths=_numbers("strength", strength),
        visibilities=_numbers("visibility", visibility),
        run_ids=[run] if isinstance(run, str) else run,
        split=split,
        fov=fov,
        mask=None if mask is None else Path(mask),
        every=every,
        labels=None if labels is None else Path(labels).expanduser(),
        rename=rename or {},
        full_resolution=full_resolution,
    )
    session, selection = _begin(options)
    selection = replace(selection, seed=options.get("seed", runs.ANY_SEED))
    record, folder = testing.stress(session, selection, str(footage), chosen)
    testing.conclude(record, folder, None)
    return record


def _numbers(name: str, values: float | Sequence[float]) -> list[float]:
    try:
        return np.array(values, float).ravel().tolist()
    except (TypeError, ValueError) as error:
        raise BenchError(f"{name}={values!r} is not a number or a list of numbers, such as [1, 2].") from error


def list_runs(*, results: str | Path | None = None) -> list[stored_runs.StoredRun]:
    """The store's runs, finished or not, oldest first."""
    store = Store(results_folder(results))
    return stored_runs.stored_runs(store, queue.submitted(store))


def remove_run(run: str, *, results: str | Path | None = None) -> None:
    """Take a run out of the store and the tables, without asking. Stages that other runs use stay."""
    remove.remove(Session(results_folder(results)), run, yes=True)


def pack_run(run: str, file: str | Path, *, overwrite: bool = False, results: str | Path | None = None) -> None:
    """Write a finished run, with its scores and the stages that it needs, as one zip file."""
    pack.pack(Store(results_folder(results)), run, Path(file).expanduser(), overwrite)


def unpack_run(file: str | Path, *, results: str | Path | None = None) -> str:
    """Check a packed run, add it to the store, and return its id."""
    return unpack.unpack(Store(results_folder(results)), Path(file).expanduser())


def _begin(options: Options) -> tuple[Session, Selection]:
    """The session and the selection that the options stand for."""
    if strange := [name for name in options if name not in Options.__annotations__]:
        raise unknown("option", strange[0], Options.__annotations__)
    given: dict[str, Any] = {key: _text(value) for key, value in options.items() if value is not None}
    if given.get("seed", 0) < 0:
        raise BenchError(f"seed={given['seed']} is negative. Seeds start at 0.")
    machine = (given.pop(name, None) for name in ("device", "precision", "estimator"))
    return Session(results_folder(given.pop("results", None)), *machine), Selection(**given)


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value
