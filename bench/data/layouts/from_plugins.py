"""The layouts that plugins add. They are tried first, since a plugin's own dataset may look like a built-in one."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bench import registry
from bench.data.dataset import Dataset, Field, Frame, Split
from bench.data.layouts.base import Layout, opened
from bench.errors import BenchError
from bench.registry import plugin_code
from bench.schema.methods import Domain
from bench.support.console import notice_once


def layouts() -> dict[str, Layout]:
    """By `module:name`."""
    found = {}
    for name, path in registry.load().layouts.items():
        plugin_code.in_use(path)  # before the import, so that the hash is that of the code that is loaded
        try:
            if not isinstance(layout := plugin_code.imported(path), Layout):
                raise BenchError(f"{path} is not a Layout.")
            found[path] = layout
        except BenchError as error:
            notice_once(f"Skipping the layout '{name}': {error}")
    return found


def open_dataset(root: Path, name: str, part: str | None, side: Domain | None) -> Dataset | None:
    found = {path: layout for path, layout in layouts().items() if _recognises(layout, root)}
    if len(found) > 1:
        raise BenchError(f"{root} is read by both {' and '.join(found)}. Make one of them stricter, or remove it.")
    for path, layout in found.items():
        return replace(opened(layout, root, name, part, side), plugin=path)
    return None


def with_code(dataset: Dataset, code: plugin_code.CodeIds) -> Dataset:
    """The dataset, with the id of its plugin's code in the fields that this code reads."""
    if dataset.plugin is None:
        return dataset
    return replace(dataset, list_frames=partial(_frames, dataset, code.of(dataset.plugin) or ""), _splits={})


def _recognises(layout: Layout, root: Path) -> bool:
    try:
        return layout.recognise(root)
    except Exception as error:
        notice_once(f"Skipping the layout '{layout.title}': {error!r}")
        return False


def _frames(dataset: Dataset, code: str, split: Split) -> list[Frame]:
    """A field is known by its files and options. With the code among these, an edited reader gives new data."""

    def stamped(field: Field) -> Field:
        if plugin_code.package_of(getattr(field.reader, "__module__", None) or "") in plugin_code.OWN:
            return field
        return Field(partial(_read, field), field.files, (*field.options, code))

    frames = dataset.list_frames(split)
    return [replace(frame, fields={name: stamped(field) for name, field in frame.fields.items()}) for frame in frames]


def _read(field: Field, *_: object) -> np.ndarray:
    return field.read()
