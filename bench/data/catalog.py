"""The names under which datasets are registered."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote_to_bytes

from bench import registry
from bench.data.text import read_json
from bench.errors import BenchError, unknown
from bench.registry.plugin_code import CodeIds
from bench.schema.methods import Domain
from bench.support.downloads import DownloadError
from bench.support.files import write_text
from bench.support.locks import locked

if TYPE_CHECKING:
    from bench.data.dataset import Dataset, Frame

DEMO = "demo"
FILE_URI = "file://"
NOT_UTF_8 = re.compile("[\udc80-\udcff]")  # as Python holds such bytes of a file's name


def is_demo(spec: str) -> bool:
    """`demo` is the generated data that suits the purpose; `demo:NAME` is the stand-in for that dataset."""
    return spec.partition(":")[0] == DEMO


class Catalog:
    """The readers are imported on first use, so that listing names costs no NumPy and no Pillow."""

    def __init__(self, results: Path) -> None:
        self.file, self.code = results / "datasets.json", CodeIds(results)

    def paths(self) -> dict[str, Path]:
        if not self.file.exists():
            return {}
        stored = read_json(self.file)
        if not isinstance(stored, dict) or not all(isinstance(path, str) for path in stored.values()):
            raise BenchError(f"{self.file} should map names to folders. Mend it, or delete it and add them again.")
        return {name: Path(path) for name, path in stored.items()}

    def add(self, name: str, path: Path) -> "Dataset":
        """Register a folder, in place of any other of that name. A wrong one is refused, and nothing is stored."""

        if name.lower() == DEMO:
            raise BenchError(f"'{name}' is reserved for the generated scenes. Choose another name.")
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise BenchError(f"'{name}' cannot name a dataset. Use letters, digits, '-', '_', '+' and '.'.")
        dataset = _open_as(path, name)
        _check_usable(dataset)
        with locked(self.file.with_name(".datasets.lock")):
            paths = self.paths() | {name: path.expanduser().resolve()}
            write_text(self.file, json.dumps({key: str(value) for key, value in paths.items()}, indent=2) + "\n")
        return dataset

    def open(self, spec: str, part: str | None, side: Domain | None = None) -> "Dataset":
        """A registered name or a folder, either with `:PART` after it. `./name` is always the folder.

        `part` is the name by which a task or a benchmark knows the dataset. The user's own wins over it.
        """
        from bench.data.layouts import open_dataset
        from bench.data.layouts.from_plugins import with_code

        base, named = self.split(spec)
        root, name = self._locate(base)
        side = side or registry.load().dataset_names().get(part or "")
        if named:
            dataset = open_dataset(root, f"{name}:{named}", named)
            if named not in dataset.parts:
                raise unknown(f"part of '{name}'", named, dataset.parts)
        elif base in self.paths() and base in declared_names():
            # The name says which dataset or part it means: `--source foggy` is foggy. The use settles the rest.
            dataset = _open_as(root, name, side)
            if part in dataset.parts and name not in dataset.parts:
                dataset = open_dataset(dataset.root, name, part)
        else:
            dataset = open_dataset(root, name, part, side)
        return with_code(dataset, self.code)

    def split(self, spec: str) -> tuple[str, str]:
        """The name or folder, and the part that follows it, if any."""
        if spec.startswith(FILE_URI):
            spec = os.fsdecode(unquote_to_bytes(spec.removeprefix(FILE_URI)))
        base, _, part = spec.rpartition(":")
        if base and not Path(spec).expanduser().exists() and (base in self.paths() or Path(base).expanduser().is_dir()):
            return base, part
        return spec, ""

    def canonical(self, spec: str) -> str:
        """The same from any working folder. A path that is not UTF-8 becomes a URI, which JSON can hold."""
        base, part = self.split(spec)
        if is_demo(spec) or base in self.paths():
            return spec
        path = Path(base).expanduser().resolve()
        spelt = path.as_uri() if NOT_UTF_8.search(str(path)) else str(path)
        return f"{spelt}:{part}" if part else spelt

    def _locate(self, spec: str) -> tuple[Path, str]:
        """The folder of a name or a path, and what tables call it."""
        paths = self.paths()
        if spec in paths:
            if not paths[spec].exists():
                raise BenchError(f"'{spec}' was in {paths[spec]}, which is gone. Run `bench data add {spec} PATH`.")
            return paths[spec], spec
        path = Path(spec).expanduser()
        if not spec or (path.name == spec and not path.exists()):
            raise BenchError(
                f"{unknown('dataset', spec, [*paths, DEMO])} Or give a folder, or run `bench data add {spec} PATH`."
            )
        name = path.name if path.name not in ("", "..") else path.resolve().name
        name = re.sub(r"[\x00-\x1f]", " ", NOT_UTF_8.sub("?", name))  # a table's title is one line of text
        return path, f"{name}-folder" if name.lower() == DEMO else name


def declared_names() -> list[str]:
    """The names that tasks and benchmarks look for, and those of the published datasets."""
    from bench.data.layouts import LAYOUTS

    return list(dict.fromkeys([*registry.load().dataset_names(), *(name for one in LAYOUTS for name in one.names)]))


def _open_as(root: Path, name: str, side: Domain | None = None) -> "Dataset":
    """What the name means in this root. A task's name for its source or target keeps that side in any use."""
    from bench.data.layouts import open_dataset

    part = name if name in declared_names() else None
    return open_dataset(root, name, part, registry.load().dataset_names().get(name, side))


def scored_against(name: str) -> str | None:
    """The field that test frames must have, if a benchmark looks for this name."""
    for benchmark in registry.load().benchmarks.values():
        if benchmark.data == name and benchmark.takes != "any":
            return next(iter(next(iter(benchmark.protocols.values())).reads), None)
    return None


def _check_usable(dataset: "Dataset") -> None:
    from bench.data.splits import SPLITS

    splits: dict[str, list[Frame]] = {}
    for split in SPLITS:
        with suppress(DownloadError):  # the folder is right, and the list may be had later
            splits[split] = dataset.frames(split)
    subject = f"{dataset.root} ({dataset.layout})"
    pictures = (frame.fields["image"].files[0] for frames in splits.values() for frame in frames)
    if len(splits) == len(SPLITS) and not any(picture.is_file() for picture in pictures):
        raise BenchError(f"{subject} holds no picture of either split. Add them, or mend train.txt and test.txt there.")
    field = scored_against(dataset.name)
    trained_on = any(dataset.name in (task.source, task.target) for task in registry.load().tasks.values())
    if field and not trained_on and not any(field in frame.fields for frame in splits.get("test", [])):
        raise BenchError(
            f"{subject} has no test frames with '{field}', which '{dataset.name}' is scored against. "
            "Give the folder that holds its ground truth too; docs/datasets.md shows each layout."
        )
