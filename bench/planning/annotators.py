"""Fields that a plugin's frozen model makes from a frame's picture. Each picture is annotated once, and cached."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from bench.data.cache import is_ids
from bench.data.dataset import Field, Frame
from bench.data.fingerprint import digests, field_digests
from bench.errors import BenchError
from bench.registry import plugin_code
from bench.schema.methods import Annotator, Stage
from bench.support.console import track
from bench.support.files import atomic, cache_folder, digest
from bench.support.hub import model_files, model_folder
from bench.support.locks import locked

NONE = "none"


@dataclass(frozen=True)
class Model:
    """A declared annotator, with the weights that its setting names."""

    setting: str
    annotator: Annotator
    spec: str
    """A hub id, an absolute folder, or `none`."""
    weights: str | None
    code: str | None
    """Hashes of the model's files and of an outside plugin's code."""

    @cached_property
    def id(self) -> str:
        return digest([self.annotator.model_dump(), self.weights, self.code])

    @property
    def label(self) -> str:
        return f"{self.setting}: {Path(self.spec).name}"


@dataclass(frozen=True)
class Annotation:
    """The reader of one field of one picture. It can read once `fill` has run."""

    model: Model
    name: str
    picture: Field
    key: str

    @property
    def file(self) -> Path:
        return cache_folder("annotations", self.model.id) / f"{self.key[:24]}.npz"

    def __call__(self, *_: object) -> np.ndarray:
        with self.file.open("rb") as file, np.load(file) as maps:
            return maps[self.name]

    def is_cached(self) -> bool:
        """Whether the cache holds it intact. The archive has a checksum."""
        try:
            self()
        except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError, NotImplementedError, zlib.error):
            return False
        return True


def resolve(stage: Stage) -> list[Model]:
    """The models of the stage's annotators, downloaded if need be."""
    models = []
    for setting, annotator in stage.annotators.items():
        if not isinstance(spec := stage.settings.get(setting), str):
            raise BenchError(f"The annotator '{setting}' needs a setting of that name, with a hub id or a folder.")
        weights = None
        if spec != NONE:
            folder = Path(spec).expanduser()
            spec = str(folder.resolve()) if folder.is_dir() else spec
            weights = _weights(setting, spec)
        models.append(Model(setting, annotator, spec, weights, _code(annotator)))
    return models


def _code(annotator: Annotator) -> str | None:
    hashes = plugin_code.in_use(annotator.load)
    return hashes.syntax if hashes else None


def _weights(setting: str, spec: str) -> str:
    try:
        if not Path(spec).is_dir() and spec.count("/") != 1:
            raise BenchError(f"'{spec}' is no folder and no hub id.")
        folder = model_folder(spec)
    except BenchError as error:
        raise BenchError(f"{error}\n--set {setting}= takes a hub id, a model's folder, or `{NONE}`.") from error
    return digests([Field(np.asarray, model_files(folder))])[0]


def attach(frames: Sequence[Frame], model: Model) -> list[Frame]:
    """The frames with the annotator's fields. Their fingerprints cover the model, and so do the ids of stages."""

    def attached(frame: Frame, key: str) -> Frame:
        picture, fields = frame.fields["image"], dict(frame.fields)
        for name in model.annotator.fields:
            reader = _blank if model.spec == NONE else Annotation(model, name, picture, key)
            fields[name] = Field(reader, picture.files, (*picture.options, name, model.id))
        return replace(frame, fields=fields)

    return list(map(attached, frames, field_digests(frames, "image")))


def _blank(*_: object) -> np.ndarray:
    return np.zeros((1, 1), np.uint8)


def is_annotated(frames: Sequence[Frame], name: str) -> bool:
    """Whether `fill` must run before this field is read."""
    return isinstance(frames[0].fields[name].reader, Annotation)


def fill(name: str, device: object, frames: Sequence[Frame]) -> None:
    """Run the model of this field on each of the pictures that the cache lacks, or holds damaged."""
    readers = (frame.fields[name].reader for frame in frames)
    wanted = {one.key: one for one in readers if isinstance(one, Annotation) and not one.is_cached()}
    if not wanted:
        return
    model = next(iter(wanted.values())).model
    with locked(cache_folder("annotations", model.id) / "lock"):
        if not (missing := [one for one in wanted.values() if not one.is_cached()]):
            return
        if (_weights(model.setting, model.spec), _code(model.annotator)) != (model.weights, model.code):
            raise BenchError(f"{model.spec} or {model.annotator.load} was edited meanwhile. Run the command again.")
        try:
            annotate = plugin_code.imported(model.annotator.load)(model_folder(model.spec), device)
        except BenchError as error:
            raise BenchError(f"{model.setting}={model.spec} cannot be used. {error}") from error
        for one in track(missing, f"Annotating with {Path(model.spec).name}", len(missing)):
            maps = annotate(one.picture.read().copy())
            checked = {field: _checked(model, field, maps) for field in model.annotator.fields}
            with atomic(one.file) as partial:
                np.savez_compressed(partial, **checked)  # type: ignore[arg-type]


def _checked(model: Model, name: str, maps: Mapping[str, np.ndarray]) -> np.ndarray:
    """One of the maps that an annotator returned, in the type that the cache keeps."""
    values = np.asarray(maps.get(name, ()))
    if values.ndim != 2 or not values.size or not np.isfinite(values).all():
        raise BenchError(f"{model.annotator.load} must return '{name}' as H x W finite values, not {values.shape}.")
    if not is_ids(name):
        return values.astype(np.float32)
    if (values != values.astype(np.uint8)).any():
        raise BenchError(
            f"{model.annotator.load} returned {values.min()} to {values.max()} for '{name}'. Ids are whole numbers "
            "from 0 to 255."
        )
    return values.astype(np.uint8)
