"""Depth for depth-guided translators: where it comes from, and the fields `guide` and `distance` made from it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

import numpy as np

from bench.data.dataset import Field, Frame
from bench.data.fingerprint import field_digests, fingerprint
from bench.data.guide import FAR_M, as_distance, as_guide
from bench.data.images import find_names, read_depth
from bench.errors import BenchError, some
from bench.planning.depth_models import Output, output_of
from bench.registry import Registry, plugin_code
from bench.schema.records import DepthSource
from bench.store import Store
from bench.support.files import cache_folder, digest
from bench.support.hub import model_folder

DEPTH_ANYTHING = "depth-anything/Depth-Anything-V2-Small-hf"
ESTIMATORS = "a hub id or folder of a transformers depth model, or a depth method or run id of this store"
SOURCES = f"--set depth= takes `dataset`, a folder of depth maps, {ESTIMATORS}. `--ablation no-depth` needs none."
FIELDS = {"guide": "image", "distance": "image", "right_guide": "right"}
"""Each field, and the picture that it belongs to."""
MODEL_VERSION = "v2"  # raise it when `engine.pretrained` gives other estimates from the same weights


def resolve(registry: Registry, store: Store, spec: str) -> DepthSource:
    """What a value of the setting `depth` stands for."""
    if spec == "dataset":
        return DepthSource(kind="dataset", spec=spec, label="dataset", id="dataset", metric=True)
    if declared := registry.depth_sources.get(spec):
        identity = f"{_code(store, declared.load)}-{digest(declared.model_dump())}"
        return DepthSource(kind="plugin", spec=declared.load, label=spec, id=identity, metric=declared.metric)
    if run := _trained_here(registry, store, spec):
        return run
    folder = Path(spec).expanduser()
    if folder.is_dir() and not (folder / "config.json").exists():
        return DepthSource(kind="folder", spec=str(folder.resolve()), label=folder.name, id="folder", metric=True)
    if not folder.is_dir() and spec.count("/") != 1:
        raise BenchError(f"'{spec}' is no folder, hub id, depth method, run id or plugin's depth source.")
    return _model(str(folder.resolve()) if folder.is_dir() else spec)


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


@cache
def _model(spec: str) -> DepthSource:
    folder = model_folder(spec)
    files = tuple(sorted([*folder.glob("*config.json"), *folder.glob("*.safetensors")]))
    metric = output_of(folder, spec) is Output.METRES
    weights = fingerprint([Frame(spec, {"weights": Field(np.asarray, files)})], "weights")
    return DepthSource(kind="model", spec=spec, label=Path(spec).name, id=f"{weights}-{MODEL_VERSION}", metric=metric)


def _outdated(source: DepthSource) -> bool:
    """Whether this is a stored run's model, whose id stands for estimates that are no longer made."""
    return source.kind == "model" and not source.id.endswith(f"-{MODEL_VERSION}")


def _estimates_id(source: DepthSource) -> str:
    """What the estimates, and all that is made from them, are cached under."""
    return f"{source.id}-as-{MODEL_VERSION}" if _outdated(source) else source.id


def refuse_misread(source: DepthSource) -> None:
    """Refuse a stored run that took its model's depth for inverse depth: it learnt with near and far exchanged."""
    if source.metric or not _outdated(source):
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


def _trained_here(registry: Registry, store: Store, spec: str) -> DepthSource | None:
    names = [spec.casefold(), *(name for name, m in registry.methods.items() if m.label.casefold() == spec.casefold())]
    entries = [entry for entry in store.entries() if entry.task == "depth"]
    runs = {entry.stages[-1]: entry for entry in entries if entry.method in names or entry.stages[-1] == spec}
    if len(runs) > 1:
        choices = [f"{run} ({e.preset}, seed {e.seed}, {e.data['source'].name})" for run, e in runs.items()]
        raise BenchError(f"Several runs match '{spec}'. Give one by its id: {some(choices, 20)}.")
    for run, entry in runs.items():
        return refreshed(DepthSource(kind="run", spec=run, label=f"{entry.method} {run}", id=run, metric=True), store)
    if set(names) & set(registry.methods_for("depth")):
        raise BenchError(f"'{spec}' has no finished depth run here. Run `bench train {spec} --task depth` first.")
    return None


def refreshed(source: DepthSource, store: Store) -> DepthSource:
    """The source with the hash of its weights, and of those of any run that guides it, if it is a run."""
    if source.kind != "run" or (folder := store.find(source.spec)) is None or not folder.done:
        return source
    guide = folder.config().depth
    weights = digest([folder.run().weights_sha256, guide and refreshed(guide, store).weights])
    return source.model_copy(update={"weights": weights})


def attach(frames: Sequence[Frame], source: DepthSource) -> list[Frame]:
    """The frames with the guide's fields. An estimator's can be read once `engine.estimators.fill` has run."""
    maps = _depth_maps(frames, Path(source.spec)) if source.kind == "folder" else {}
    attached = []
    for frame in frames:
        fields = dict(frame.fields)
        for name, picture in FIELDS.items():
            if source.estimated and (photo := fields.get(picture)):
                options = (*photo.options, _estimates_id(source))
                inverse = Field(partial(_estimated, source, photo), photo.files, options, source.weights)
            elif not source.estimated and picture == "image":
                depth = maps.get(frame.name) or fields["depth"]
                inverse = replace(depth, reader=partial(_measured, depth))
            else:
                continue
            form = partial(as_distance, metric=source.metric) if name == "distance" else as_guide
            fields[name] = replace(inverse, reader=partial(_formed, form, inverse))
        attached.append(replace(frame, fields=fields))
    return attached


def _formed(form: Callable[[np.ndarray], np.ndarray], inverse: Field, *_: object) -> np.ndarray:
    return form(inverse.read())


def _depth_maps(frames: Sequence[Frame], folder: Path) -> dict[str, Field]:
    """Each image's map, at the image's path below its dataset or at any ending of that path."""
    found = {PurePosixPath(name).with_suffix(""): name for name in find_names(folder, (".png", ".npy"))}
    maps, taken = {}, set()
    for frame in frames:
        parts = PurePosixPath(frame.name).with_suffix("").parts
        name = next((found[end] for i in range(len(parts)) if (end := PurePosixPath(*parts[i:])) in found), None)
        if name and name not in taken:
            maps[frame.name] = Field(read_depth, (folder / name,))
            taken.add(name)
    if missing := [frame.name for frame in frames if frame.name not in maps]:
        raise BenchError(f"{folder} has no depth map of its own for {some(missing)}. Mirror the images' paths in it.")
    return maps


def estimator_id(source: DepthSource) -> str:
    """Changes whenever the estimates do."""
    return "-".join(filter(None, [_estimates_id(source), source.weights]))


def estimate_folder(source: DepthSource) -> Path:
    return cache_folder("depth", estimator_id(source))


def estimate_files(source: DepthSource, pictures: Sequence[Field]) -> list[Path]:
    """Where the cache keeps each picture's inverse depth."""
    folder = estimate_folder(source)
    frames = [Frame("", {"image": picture}) for picture in pictures]
    return [folder / f"{key[:24]}.npy" for key in field_digests(frames, "image")]


def _estimated(source: DepthSource, picture: Field, *_: object) -> np.ndarray:
    return np.load(estimate_files(source, [picture])[0]).astype(np.float32)


def _measured(depth: Field, *_: object) -> np.ndarray:
    metres = depth.read()
    if np.mean(metres > 0) < 0.1:
        raise BenchError(f"The depth from {depth.files[0]} is too sparse to guide a translator. {SOURCES}")
    return 1 / np.where(metres > 0, metres, np.float32(FAR_M))
