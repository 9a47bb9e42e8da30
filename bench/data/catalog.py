"""The names under which datasets are registered."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from bench import registry
from bench.data.text import read_json
from bench.errors import BenchError, unknown
from bench.registry.plugin_code import CodeIds
from bench.schema.methods import Domain
from bench.support.downloads import DownloadError
from bench.support.files import write_text

if TYPE_CHECKING:
    from bench.data.dataset import Dataset, Frame

DEMO = "demo"


def is_demo(spec: str) -> bool:
    """`demo` is the generated data that suits the purpose; `demo:NAME` is the stand-in for that standard dataset."""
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
        from bench.data.layouts import open_dataset

        standard = standard_names()
        if name.lower() == DEMO:
            raise BenchError(f"'{name}' is reserved for the generated scenes. Choose another name.")
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise BenchError(f"'{name}' cannot name a dataset. Use letters, digits, '-', '_', '+' and '.'.")
        if name not in standard and (meant := name.lower().replace("_", "-")) in standard:
            raise BenchError(f"'{name}' would not be found as the standard dataset. Write '{meant}'.")
        dataset = open_dataset(path, name, name if name in standard else None, standard.get(name))
        _check_usable(dataset)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.file.with_name(".datasets.lock")):
            paths = self.paths() | {name: path.expanduser().resolve()}
            write_text(self.file, json.dumps({key: str(value) for key, value in paths.items()}, indent=2) + "\n")
        return dataset

    def open(self, spec: str, part: str | None, side: Domain | None = None) -> "Dataset":
        """A registered name or a folder, either with `:PART` after it. `./name` is always the folder.

        `part` is the name by which a task or a benchmark knows the dataset. The user's own wins over it.
        """
        from bench.data.layouts.from_plugins import with_code

        base, named = self.split(spec)
        dataset = self._open(base, part, side)
        if named:
            if named not in dataset.parts:
                raise unknown(f"part of '{dataset.name}'", named, dataset.parts)
            dataset = self._part(dataset, named, f"{dataset.name}:{named}")
        return with_code(dataset, self.code)

    def split(self, spec: str) -> tuple[str, str]:
        """The name or folder, and the part that follows it, if any."""
        base, _, part = spec.rpartition(":")
        if base and not Path(spec).expanduser().exists() and (base in self.paths() or Path(base).expanduser().is_dir()):
            return base, part
        return spec, ""

    def canonical(self, spec: str) -> str:
        """The same from any working folder."""
        base, part = self.split(spec)
        if is_demo(spec) or base in self.paths():
            return spec
        return ":".join(filter(None, [str(Path(base).expanduser().resolve()), part]))

    def _open(self, spec: str, part: str | None, side: Domain | None) -> "Dataset":
        from bench.data.layouts import open_dataset

        paths, standard = self.paths(), standard_names()
        side = side or standard.get(part or "")
        if spec not in paths:
            return open_dataset(*self._folder(spec, paths), part, side)
        if not paths[spec].exists():
            raise BenchError(f"'{spec}' was in {paths[spec]}, which is gone. Run `bench data add {spec} PATH`.")
        if spec not in standard or spec == part:
            return open_dataset(paths[spec], spec, part, side)
        # A standard name says which dataset or part it means: `--source foggy` is foggy. The use settles the rest.
        dataset = open_dataset(paths[spec], spec, spec, standard[spec] or side)
        return self._part(dataset, part, spec) if part in dataset.parts and spec not in dataset.parts else dataset

    @staticmethod
    def _part(dataset: "Dataset", part: str | None, name: str) -> "Dataset":
        from bench.data.layouts import open_dataset

        return open_dataset(dataset.root, name, part)

    @staticmethod
    def _folder(spec: str, paths: dict[str, Path]) -> tuple[Path, str]:
        path = Path(spec).expanduser()
        if not spec or (path.name == spec and not path.exists()):
            raise BenchError(
                f"{unknown('dataset', spec, [*paths, DEMO])} Or give a folder, or run `bench data add {spec} PATH`."
            )
        name = path.name if path.name not in ("", "..") else path.resolve().name
        return path, f"{name}-folder" if name.lower() == DEMO else name


def standard_names() -> dict[str, Domain | None]:
    """The names of published datasets, and with their sides those that tasks and benchmarks look for."""
    from bench.data.layouts import LAYOUTS

    return {**dict.fromkeys(name for layout in LAYOUTS for name in layout.names), **registry.load().dataset_names()}


def training_names() -> set[str]:
    return {name for task in registry.load().tasks.values() for name in (task.source, task.target)}


def scored_against(name: str) -> str | None:
    """The field that a dataset of this name must have for its test frames, if a benchmark is made for it."""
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
    if (
        field
        and dataset.name not in training_names()
        and not any(field in frame.fields for frame in splits.get("test", []))
    ):
        raise BenchError(
            f"{subject} has no test frames with '{field}', which '{dataset.name}' is scored against. "
            "Give the folder that holds its ground truth too; docs/datasets.md shows each layout."
        )
