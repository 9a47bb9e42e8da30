"""The names under which datasets are registered."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from bench.data.text import read_json
from bench.downloads import DownloadError
from bench.errors import BenchError, unknown
from bench.files import write_text
from bench.sources import CodeIds

if TYPE_CHECKING:
    from bench.data.dataset import Dataset, Frame

DEMO = "demo"
WEATHER = ("clear", "foggy")
TEST_SETS = {"kitti-stereo": "depth", "kitti-semantics": "label"}
"""The names that exist only to be scored on, and the field that they are scored against."""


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
        from bench.data.layouts import ROLES, open_dataset

        if name.lower() == DEMO:
            raise BenchError(f"'{name}' is reserved for the generated scenes. Choose another name.")
        if not re.fullmatch(r"\w[\w.+-]*", name):
            raise BenchError(f"'{name}' cannot name a dataset. Use letters, digits, '-', '_', '+' and '.'.")
        if name not in ROLES and (standard := name.lower().replace("_", "-")) in ROLES:
            raise BenchError(f"'{name}' would not be found as the standard dataset. Write '{standard}'.")
        dataset = open_dataset(path, name, name if name in ROLES else None)
        _check_usable(dataset)
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.file.with_name(".datasets.lock")):
            paths = self.paths() | {name: path.expanduser().resolve()}
            write_text(self.file, json.dumps({key: str(value) for key, value in paths.items()}, indent=2) + "\n")
        return dataset

    def open(self, spec: str, role: str | None) -> "Dataset":
        """A registered name or a folder. The name wins where there are both; `./name` is always the folder."""
        from bench.data.layouts.outside import with_code

        return with_code(self._open(spec, role), self.code)

    def _open(self, spec: str, role: str | None) -> "Dataset":
        from bench.data.layouts import ROLES, open_dataset

        paths = self.paths()
        if spec not in paths:
            return open_dataset(*self._folder(spec, paths), role)
        if not paths[spec].exists():
            raise BenchError(f"'{spec}' was in {paths[spec]}, which is gone. Run `bench data add {spec} PATH`.")
        if spec not in ROLES:
            return open_dataset(paths[spec], spec, role)
        # A standard name says which part it means: `--source foggy` is foggy. Only the weather may be left open.
        dataset = open_dataset(paths[spec], spec, spec)
        return open_dataset(dataset.root, spec, role) if role in WEATHER and spec not in WEATHER else dataset

    @staticmethod
    def _folder(spec: str, paths: dict[str, Path]) -> tuple[Path, str]:
        path = Path(spec).expanduser()
        if not spec or (path.name == spec and not path.exists()):
            raise BenchError(
                f"{unknown('dataset', spec, [*paths, DEMO])} Or give a folder, or run `bench data add {spec} PATH`."
            )
        name = path.name if path.name not in ("", "..") else path.resolve().name
        return path, f"{name}-folder" if name.lower() == DEMO else name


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
    field = TEST_SETS.get(dataset.name)
    if field and not any(field in frame.fields for frame in splits.get("test", [])):
        raise BenchError(
            f"{subject} has no test frames with '{field}', which '{dataset.name}' is scored against. "
            "Give the folder that holds training/disp_noc_0/ (stereo) or training/semantic/ (semantics)."
        )
