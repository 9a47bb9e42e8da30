"""The sample pictures of one score: `pictures.zip`, beside its `summary.json`. This is a stored format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from zipfile import BadZipFile, ZipFile

from pydantic import BeforeValidator, ValidationError

from bench.errors import BenchError
from bench.schema.base import Schema
from bench.schema.records import Score
from bench.store import Store
from bench.support.console import legible
from bench.support.files import atomic

DEPTH_ERROR, PHOTO_ERROR = 0.5, 64
"""Where the error maps' colours end: a share of the true depth, and levels of 255."""
ERROR_COLOURS = "viridis"
WRONG_CLASS, RIGHT_CLASS = (230, 75, 53), (225, 228, 232)


class Shown(Schema):
    """One test frame."""

    name: Annotated[str, BeforeValidator(legible)]
    value: float | None
    """Of the gallery's metric."""
    size: tuple[int, int]
    """The height and width of all its pictures."""
    files: dict[str, str]
    """By role: `input`, `output` and, where they exist, `truth`, `error`, `guide` and `style`."""


class Index(Schema):
    metric: str | None
    """The per-image value that picked the worst frames."""
    fixed: tuple[Shown, ...]
    """The same frames for every method."""
    worst: tuple[Shown, ...]
    """Worst first."""


@dataclass(frozen=True)
class Gallery:
    index: Index
    files: dict[str, bytes]
    """WebP images."""

    def picture(self, frame: Shown, role: str) -> bytes | None:
        return self.files[frame.files[role]] if role in frame.files else None

    def fixed(self, role: str) -> list[bytes | None]:
        return [self.picture(frame, role) for frame in self.index.fixed]


def location(store: Store, score: Score) -> Path:
    """A score's id hashes the weights and the test data, so its pictures cannot outlive either."""
    return store.score_folder(score.stage, score.id) / "pictures.zip"


def write(gallery: Gallery, path: Path) -> None:
    with atomic(path) as partial, ZipFile(partial, "w") as archive:
        archive.writestr("index.json", gallery.index.model_dump_json(indent=1))
        for name, content in gallery.files.items():
            archive.writestr(name, content)


def read(path: Path) -> Gallery:
    try:
        with ZipFile(path) as archive:
            index = Index.model_validate_json(archive.read("index.json"))
            names = {name for frame in index.fixed + index.worst for name in frame.files.values()}
            return Gallery(index, {name: archive.read(name) for name in names})
    except (BadZipFile, KeyError, ValidationError) as error:
        raise BenchError(f"{path} is damaged. Delete it, and `bench report` makes it again.") from error
