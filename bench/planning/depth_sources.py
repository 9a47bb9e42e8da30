"""Where depth comes from: the one resolver of a run's own source, the user's value and what the input has."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from bench.data.dataset import Field, Frame
from bench.data.fingerprint import fingerprint
from bench.errors import BenchError
from bench.planning import picker
from bench.planning.depth_models import MODEL_VERSION, Output, calibration_of, outdated, output_of
from bench.registry import Registry, plugin_code
from bench.schema.records import DepthSource, StageConfig
from bench.store import Store
from bench.support.files import digest
from bench.support.hub import model_files, model_folder

AUTO, DATASET, NONE = "auto", "dataset", "none"
DEPTH_ANYTHING = "depth-anything/Depth-Anything-V2-Small-hf"
METRIC_DEPTH_ANYTHING = "depth-anything/Depth-Anything-V2-Metric-Outdoor-Small-hf"
ESTIMATORS = "a hub id or folder of a transformers depth model, or a depth method or run id of this store"


@dataclass(frozen=True)
class DepthUse:
    """What depth is wanted for, which limits where it may come from."""

    pictures: str = "the input"
    """What messages call them."""
    has_depth: Callable[[], bool | None] = lambda: None
    """Whether they come with dense depth, or None if that shows only when it is read."""
    are_files: bool = True
    """Whether a folder of maps can mirror them."""
    adapting: bool = False
    """Whether the method predicts a ground truth, and so may be given only estimates."""
    in_metres: bool = False
    """Whether the default model must be a metric one."""
    target_id: Callable[[], str] | None = None
    """The fingerprint of the target's training pictures, whose true depth no estimator may have learnt."""
    option: str = "--set depth="
    ablation: str | None = None
    """One of the method's that needs no depth."""

    def remedy(self) -> str:
        sources = []
        if not self.adapting and self.has_depth() is not False:
            sources.append(f"`{DATASET}`")
        if not self.adapting and self.are_files:
            sources.append("a folder of depth maps")
        without = f" `--ablation {self.ablation}` needs none." if self.ablation else ""
        return f"{self.option} takes {', '.join([*sources, ESTIMATORS])}.{without}"


ANY_USE = DepthUse()


def resolve(
    registry: Registry, store: Store, value: str | None, use: DepthUse = ANY_USE, own: DepthSource | None = None
) -> DepthSource:
    """The source that `value` names, else the run's `own`, else the pictures' dense depth, else the default model."""
    try:
        if value is None and own:
            source = _own(registry, store, own, use)
        elif value is None or value == AUTO:
            model = METRIC_DEPTH_ANYTHING if use.in_metres else DEPTH_ANYTHING
            source = _named(registry, store, DATASET if not use.adapting and use.has_depth() else model)
        else:
            source = _named(registry, store, value)
        _check(store, source, use)
    except BenchError as error:
        raise BenchError(f"{error}\n{use.remedy()}") from error
    return source


def _check(store: Store, source: DepthSource, use: DepthUse) -> None:
    if use.adapting and (not source.estimated or _learnt_target_depth(store, source, use)):
        raise BenchError(
            f"Depth from '{source.label}' could hand the target's true depth to an adaptation method. Name an "
            "estimator that has not seen it."
        )
    if (source.kind == "dataset" and use.has_depth() is False) or (source.kind == "folder" and not use.are_files):
        raise BenchError(f"'{source.label}' holds depth maps, and has no dense depth for all of {use.pictures}.")


def _learnt_target_depth(store: Store, source: DepthSource, use: DepthUse) -> bool:
    if source.kind != "run" or use.target_id is None:
        return False
    target = use.target_id()
    return any(entry.stages[-1] == source.spec and entry.data["source"].id == target for entry in store.entries())


def _own(registry: Registry, store: Store, own: DepthSource, use: DepthUse) -> DepthSource:
    """A run's source as it is today, since estimates are cached under its id."""
    if own.kind == "model":
        return _model(own.spec)
    if own.kind == "run":
        return refreshed(own, store)
    if own.kind == "plugin":
        if own.label not in registry.depth_sources:
            raise BenchError(f"The run's depth source '{own.label}' is not declared. Install or name its plugin.")
        if (declared := _declared(registry, store, own.label)).id != own.id:
            raise BenchError(f"The depth source '{own.label}' has changed since the run was trained.")
        return declared
    if own.kind == "dataset" and use.has_depth():
        return own
    raise BenchError(f"The run was trained with depth from '{own.label}', which {use.pictures} lacks.")


def _named(registry: Registry, store: Store, value: str) -> DepthSource:
    if value == NONE:
        raise BenchError(f"Depth is needed here, so it cannot be `{NONE}`.")
    if value == DATASET:
        return DepthSource(kind="dataset", spec=DATASET, label=DATASET, id=DATASET, metric=True)
    if value in registry.depth_sources:
        return _declared(registry, store, value)
    if run := _stored_run(registry, store, value):
        return run
    folder = Path(value).expanduser()
    if folder.is_dir() and not (folder / "config.json").exists():
        return DepthSource(kind="folder", spec=str(folder.resolve()), label=folder.name, id="folder", metric=True)
    if not folder.is_dir() and value.count("/") != 1:
        raise BenchError(f"'{value}' is no folder, hub id, depth method, run id or plugin's depth source.")
    return _model(str(folder.resolve()) if folder.is_dir() else value)


def _declared(registry: Registry, store: Store, name: str) -> DepthSource:
    declared = registry.depth_sources[name]
    identity = f"{_code(store, declared.load)}-{digest(declared.model_dump(exclude={'max_depth'}))}"
    return DepthSource(
        kind="plugin", spec=declared.load, label=name, id=identity, metric=declared.metric, range_m=declared.max_depth
    )


def _stored_run(registry: Registry, store: Store, value: str) -> DepthSource | None:
    """The depth run that a method's name or a run id stands for, or None if the value is neither."""
    tasks = registry.tasks_of("depth")
    methods = {name for task in tasks for name in registry.methods_for(task)}
    named = [name for name in methods if value.casefold() in (name, registry.methods[name].label.casefold())]
    found = [entry for entry in picker.finished(store, tasks) if entry.method in named or entry.stages[-1] == value]
    if not found:
        if named:
            task = next(task for task in tasks if task in registry.methods[named[0]].tasks)
            raise BenchError(f"'{value}' has no finished run here. Run `bench train {named[0]} --task {task}` first.")
        return None
    entry = picker.pick(found, tasks, "its id")
    run = entry.stages[-1]
    return refreshed(DepthSource(kind="run", spec=run, label=f"{entry.method} {run}", id=run, metric=True), store)


def refreshed(source: DepthSource, store: Store) -> DepthSource:
    """The source with its range, its lens and the hash of its weights and its guide's, if it is a run."""
    if source.kind != "run" or (folder := store.find(source.spec)) is None or not folder.done:
        return source
    config = folder.config()
    weights = digest([folder.run().weights_sha256, config.depth and refreshed(config.depth, store).weights])
    focal_y = config.learnt_through and config.learnt_through.focal_y
    return source.model_copy(update={"weights": weights, "range_m": _range_m(config), "focal_y": focal_y})


def _range_m(config: StageConfig) -> float | None:
    """The setting `max_depth` of the stage, or of one whose network it takes."""
    if isinstance(own := config.params.get("max_depth"), int | float):
        return own
    return next(filter(None, (_range_m(given.stage) for given in config.inputs.values())), None)


@cache
def _model(spec: str) -> DepthSource:
    folder = model_folder(spec)
    metric = output_of(folder, spec) is Output.METRES
    weights = fingerprint([Frame(spec, {"weights": Field(np.asarray, model_files(folder))})], "weights")
    source = DepthSource(kind="model", spec=spec, label=Path(spec).name, id=f"{weights}-{MODEL_VERSION}", metric=metric)
    return source.model_copy(update=calibration_of(folder, spec)) if metric else source


def refuse_misread(source: DepthSource) -> None:
    """Refuse a stored run that took its model's depth for inverse depth: it learnt with near and far exchanged."""
    if source.metric or not outdated(source):
        return
    try:
        folder = model_folder(source.spec)
    except BenchError:  # the run may still be given other depth
        return
    if output_of(folder, source.spec) is not Output.INVERSE:
        raise BenchError(
            f"This run was trained with near and far exchanged: an earlier version of bench read the depth from "
            f"'{source.label}' as inverse depth. Train it again."
        )


def _code(store: Store, path: str) -> str:
    return store.code.of(path) or "builtin"


def plugin_estimator(source: DepthSource, store: Store, device: object) -> Callable[[np.ndarray], np.ndarray]:
    """From a photo to float32 inverse depth. Estimates are cached under the id, so only the id's code may make them."""
    if not source.id.startswith(_code(store, source.spec)):
        raise BenchError(f"The depth source '{source.label}' was edited after this run was trained. Train it again.")
    estimate = plugin_code.imported(source.spec)(device)

    def checked(photo: np.ndarray) -> np.ndarray:
        inverse = np.array(estimate(photo.copy()), np.float32)
        if inverse.ndim != 2 or not inverse.size or not np.isfinite(inverse).all():
            raise BenchError(f"The depth source '{source.label}' must return H x W finite values: {inverse.shape}.")
        return inverse

    return checked
