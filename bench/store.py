"""The results folder: stages by what they compute, their scores, and the entries that name them."""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from bench.errors import BenchError
from bench.registry.plugin_code import CodeIds
from bench.schema import migration
from bench.schema.records import FORMAT, Entry, Run, Score, StageConfig
from bench.support.console import legible, notice, notice_once
from bench.support.files import atomic, file_digest, write_text
from bench.support.locks import is_held, locked

M = TypeVar("M", bound=BaseModel)

ID = "[0-9a-f]{12}"
"""The form of every id, as a regular expression."""
LOG_LINE = TypeAdapter(dict[str, int | float])


class Versioned(BaseModel):
    """The one field of a record that every format has in common."""

    format: int = FORMAT


def read_record(kind: type[M], path: Path) -> M:
    """Read a JSON record. Whatever is wrong with the file is a BenchError that names it."""
    try:
        values = json.loads(_read(path))
        if (found := Versioned.model_validate(values).format) > FORMAT:
            raise BenchError(f"{path} has format {found}, newer than this version's {FORMAT}. Upgrade bench.")
        return kind.model_validate(values)
    except (ValueError, RecursionError) as error:
        raise _damaged(path) from error


def write_record(record: BaseModel, path: Path) -> None:
    with _writing(path):
        write_text(path, record.model_dump_json(indent=1) + "\n")


def _damaged(path: Path) -> BenchError:
    return BenchError(f"{path} is damaged. Restore it from a copy, or delete it and repeat the command that made it.")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError as error:
        raise BenchError(f"{path} is missing. Restore it from a copy, or repeat the command that made it.") from error
    except OSError as error:
        raise BenchError(f"{path} cannot be read: {error.strerror}. It must be a file that you may read.") from error


def _read_text(path: Path) -> str:
    """The text of a file that is only shown, or nothing if there is none."""
    return _read(path).decode(errors="replace") if path.exists() else ""


def _read_entry(path: Path) -> Entry:
    entry = read_record(Entry, path)
    if not entry.stages:
        raise _damaged(path)
    return entry


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BenchError(
            f"Could not write {path}: {error.strerror}. If the disk is full, make room. If the store is read-only, "
            "copy it and give --results the copy."
        ) from error


def _log_line(text: str) -> dict[str, float] | None:
    """The numbers of a line of a log, or None if it is damaged."""
    try:
        line = LOG_LINE.validate_json(text, strict=True)
    except ValidationError:
        return None
    return line if isinstance(line.get("step"), int) else None


@dataclass(frozen=True)
class StageFolder:
    """The files of one stage."""

    path: Path

    @property
    def id(self) -> str:
        return self.path.name.rpartition("-")[2]

    @property
    def config_file(self) -> Path:
        return self.path / "config.json"

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def log(self) -> Path:
        return self.path / "log.jsonl"

    @property
    def lock(self) -> Path:
        return self.path / "lock"

    @property
    def trained_on(self) -> Path:
        """The hash of each training picture, one a line."""
        return self.path / "trained_on.txt"

    @property
    def done(self) -> bool:
        return (self.path / "run.json").exists()

    def config(self) -> StageConfig:
        return read_record(StageConfig, self.config_file)

    def run(self) -> Run:
        return read_record(Run, self.path / "run.json")

    def checked_weights(self) -> Path:
        """A finished stage's weights file, once it is known to be the one that training wrote."""
        if not self.weights.exists() or file_digest(self.weights) != self.run().weights_sha256:
            raise BenchError(
                f"{self.weights} is missing or has changed since training. Restore it from a copy, or delete "
                f"{self.path} to train the stage again."
            )
        return self.weights

    def history(self) -> list[dict[str, float]]:
        """The step, the seconds so far and the mean of each loss, at each logged step.

        No score depends on the log, so a damaged line is left out and stops nothing.
        """
        lines = []
        for text in _read_text(self.log).split("\n")[:-1]:  # a killed writer leaves an unfinished last line
            if line := _log_line(text):
                lines.append(line)
            else:
                notice_once(f"Leaving out the damaged lines of {self.log}.")
        return lines

    def step(self) -> int:
        """How far it has got. A stage that was killed goes on from its checkpoint, which can be earlier."""
        return self.run().steps if self.done else max((int(line["step"]) for line in self.history()), default=0)

    def error(self) -> str | None:
        """Why its last attempt failed, if it did."""
        return _read_text(self.path / "error.txt").strip() or None

    def job(self) -> str | None:
        """The Slurm job that was last given the stage."""
        return _read_text(self.path / "job.txt").strip() or None

    def record_job(self, job: str) -> None:
        write_text(self.path / "job.txt", job)

    def prepare(self, config: StageConfig) -> None:
        """Make the stage known before it trains, without the failure of an earlier attempt."""
        (self.path / "error.txt").unlink(missing_ok=True)
        if not self.done and not self._holds(config):
            write_record(config, self.config_file)

    def restore_config(self, config: StageConfig) -> None:
        """Write the config.json of a finished stage again, if it was deleted."""
        if self.done and not self.config_file.exists():
            write_record(config, self.config_file)

    def _holds(self, config: StageConfig) -> bool:
        try:
            return self.config().id == config.id
        except BenchError:
            return False

    def status(self) -> str:
        """Done, running, failed or stopped."""
        if self.done:
            return "done"
        if is_held(self.lock):
            return "running"
        return "failed" if self.error() else "stopped"

    @contextmanager
    def claim(self, config: StageConfig) -> Iterator[None]:
        """Be the stage's only writer, and record the error that ends the block."""
        if self.status() == "running":
            notice(f"Waiting for another process, which is training {self.path.name}.")
        with locked(self.lock):
            if self.job() != os.environ.get("SLURM_JOB_ID"):
                (self.path / "job.txt").unlink(missing_ok=True)
            for partial in self.path.glob(".partial-*"):
                partial.unlink()
            self.prepare(config)
            try:
                yield
            except Exception as error:
                self.fail(str(error) if isinstance(error, BenchError) else repr(error))
                raise

    def fail(self, reason: str) -> None:
        with suppress(OSError):  # the reason may be a full disk
            write_text(self.path / "error.txt", reason)

    def finish(self, run: Run) -> None:
        write_record(run, self.path / "run.json")
        self.checkpoint.unlink(missing_ok=True)


@dataclass(frozen=True)
class Store:
    """A results folder."""

    root: Path

    @cached_property
    def code(self) -> CodeIds:
        return CodeIds(self.root)

    def stages(self) -> list[StageFolder]:
        return [StageFolder(path.parent) for path in sorted(self.root.glob("stages/*/config.json"))]

    def find(self, stage_id: str) -> StageFolder | None:
        """The stage's folder, if it has one. Merged stores can hold two, of which a finished one is preferred."""
        for name in self._listed.get(stage_id, ()):
            if (folder := StageFolder(self.root / "stages" / name)).done:
                return folder
        return max(self.copies(stage_id), key=lambda folder: folder.done, default=None)

    def copies(self, stage_id: str) -> list[StageFolder]:
        """Every folder of a stage."""
        return [StageFolder(self.root / "stages" / name) for name in self._listing().get(stage_id, ())]

    def _listing(self) -> dict[str, list[str]]:
        """The names in stages/, by id."""
        names: dict[str, list[str]] = {}
        with suppress(OSError):  # a new store has no such folder
            for name in sorted(os.listdir(self.root / "stages")):
                names.setdefault(name.rpartition("-")[2], []).append(name)
        self._listed.update(names)
        return names

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        """What earlier listings held. Other processes add and remove stages, so it only tells where to look first."""
        return {}

    def folder(self, config: StageConfig) -> StageFolder:
        """Where a stage is or will be. An equal stage that another method trained under another name is the same."""
        return self.find(config.id) or StageFolder(self.root / "stages" / f"{config.name}-{config.id}")

    def entries(self) -> list[Entry]:
        """Oldest first, without those whose plugin has been edited since."""
        return [entry for entry in self.all_entries() if self.code.current(entry.code)]

    def all_entries(self) -> list[Entry]:
        """Oldest first."""
        entries = [_read_entry(path) for path in self.root.glob("entries/[!.]*.json")]
        entries.sort(key=lambda entry: entry.created)
        by_stage = defaultdict(list)
        for entry in entries:
            by_stage[entry.stages[-1]].append(entry)
        return [self._migrated(entry, by_stage[entry.stages[-1]]) if entry.format == 1 else entry for entry in entries]

    def _migrated(self, entry: Entry, siblings: Sequence[Entry]) -> Entry:
        scores = self._usable(entry, self.root.glob(f"scores/{entry.stages[-1]}/*/summary.json"))
        changes: dict[str, object] = {"scores": migration.score_ids(entry, siblings, scores)}
        if migration.gives_a_rate(entry):
            stages = [folder.config() for stage in entry.stages if (folder := self.find(stage))]
            changes["settings"] = migration.true_settings(entry, stages)
        return entry.model_copy(update=changes)

    def _entry_path(self, entry: Entry) -> Path:
        return self.root / "entries" / entry.file_name

    def _started_path(self, entry: Entry) -> Path:
        return self.root / "started" / entry.model_copy(update={"benchmark": None, "test": None}).file_name

    def start(self, entry: Entry) -> None:
        """Record a run that is about to train, so that it is known before it has an entry."""
        write_record(entry, self._started_path(entry))

    def started(self) -> list[Entry]:
        """The runs that were started and have no entry yet."""
        return [_read_entry(path) for path in sorted(self.root.glob("started/[!.]*.json"))]

    def entry_files(self, run: str) -> list[Path]:
        """The files that record a run, whether it has finished or only started."""
        paths = [*self.root.glob("entries/[!.]*.json"), *self.root.glob("started/[!.]*.json")]
        return sorted(path for path in paths if _read_entry(path).stages[-1] == run)

    def stored(self, entry: Entry) -> Entry | None:
        """The entry of the same id, as an earlier command left it."""
        if not (path := self._entry_path(entry)).exists():
            return None
        found = _read_entry(path)
        return self._migrated(found, []) if found.format == 1 else found

    def add_entry(self, entry: Entry) -> None:
        self.stored(entry)  # one of a newer format is refused, not overwritten
        write_record(entry.model_copy(update={"format": FORMAT}), self._entry_path(entry))
        self._started_path(entry).unlink(missing_ok=True)

    def scores(self, entry: Entry) -> list[Score]:
        """The scores that the entry names."""
        return self._usable(entry, (self.score_folder(entry.stages[-1], key) / "summary.json" for key in entry.scores))

    def _usable(self, entry: Entry, paths: Iterable[Path]) -> list[Score]:
        """The scores at these paths, without those of an edited scorer or of other weights than the store holds."""
        scores = [read_record(Score, path) for path in paths if path.exists()]
        # Two machines round differently, and merging their stores keeps both scores but only one's weights.
        if scores and (folder := self.find(entry.stages[-1])) and folder.done:
            kept = folder.run().weights_sha256
            scores = [score for score in scores if score.details.get("weights_sha256", kept) == kept]
        return [score for score in scores if self.code.current(score.code)]

    def score_folder(self, stage_id: str, score_id: str) -> Path:
        return self.root.joinpath("scores", stage_id, score_id)

    def score(self, stage_id: str, score_id: str) -> Score | None:
        path = self.score_folder(stage_id, score_id) / "summary.json"
        return read_record(Score, path) if path.exists() else None

    def confirm_score(self, score: Score, against: str) -> None:
        """Record what a score of format 1 was measured against."""
        confirmed = score.model_copy(update={"format": FORMAT, "against": against})
        write_record(confirmed, self.score_folder(score.stage, score.id) / "summary.json")

    def add_score(self, score: Score, per_image: Sequence[Mapping[str, object]]) -> None:
        folder = self.score_folder(score.stage, score.id)
        rows = folder / "per_image.csv"
        with _writing(rows), atomic(rows) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in per_image for key in row)))
            writer.writeheader()
            writer.writerows({key: as_cell(value) for key, value in row.items()} for row in per_image)
        write_record(score, folder / "summary.json")


def read_per_image(path: Path) -> list[dict[str, str]]:
    """A score's values for each frame, or none if the store lacks them."""
    text = _read(path).decode("utf-8-sig", errors="surrogateescape") if path.exists() else ""
    try:
        rows = list(csv.DictReader(StringIO(text, newline="")))
    except csv.Error as error:
        raise _damaged(path) from error
    if any("frame" not in row or None in row or None in row.values() for row in rows):
        raise _damaged(path)
    return rows


def as_cell(value: object) -> object:
    """A value for a CSV file, with text that a spreadsheet would run as a formula kept as text."""
    if not isinstance(value, str):
        return value
    return legible(f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value)
