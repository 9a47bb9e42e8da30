"""The results folder: stages by what they compute, their scores, and the entries that name them."""

import csv
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from bench.errors import BenchError
from bench.registry.plugin_code import CodeIds
from bench.schema import migration
from bench.schema.records import FORMAT, Entry, Run, Score, StageConfig
from bench.support.console import notice
from bench.support.files import atomic, write_text

M = TypeVar("M", bound=BaseModel)


def read_record(kind: type[M], path: Path) -> M:
    try:
        values = json.loads(path.read_bytes())
        if values.get("format", FORMAT) > FORMAT:
            raise BenchError(
                f"{path} has format {values['format']}, newer than this version's {FORMAT}. Upgrade bench."
            )
        return kind.model_validate(values)
    except (ValueError, ValidationError) as error:
        raise BenchError(f"{path} is damaged. Restore it from a copy, or delete it to have it made again.") from error


def write_record(record: BaseModel, path: Path) -> None:
    write_text(path, record.model_dump_json(indent=1) + "\n")


@dataclass(frozen=True)
class StageFolder:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name.rpartition("-")[2]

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
    def trained_on(self) -> Path:
        """The hash of each training picture, one a line."""
        return self.path / "trained_on.txt"

    @property
    def done(self) -> bool:
        return (self.path / "run.json").exists()

    def config(self) -> StageConfig:
        return read_record(StageConfig, self.path / "config.json")

    def run(self) -> Run:
        return read_record(Run, self.path / "run.json")

    def history(self) -> list[dict[str, float]]:
        """The step, the seconds so far and the mean of each loss, at each logged step."""
        text = self.log.read_text(encoding="utf-8") if self.log.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]  # a killed writer leaves an unfinished last line

    def step(self) -> int:
        """How far it has got. A stage that was killed goes on from its checkpoint, which can be earlier."""
        return self.run().steps if self.done else max((int(line["step"]) for line in self.history()), default=0)

    def error(self) -> str | None:
        path = self.path / "error.txt"
        return path.read_text(encoding="utf-8").strip() if path.exists() else None

    def job(self) -> str | None:
        """The Slurm job that was last given the stage."""
        path = self.path / "job.txt"
        return path.read_text(encoding="utf-8").strip() if path.exists() else None

    def record_job(self, job: str) -> None:
        write_text(self.path / "job.txt", job)

    def prepare(self, config: StageConfig) -> None:
        """Make the stage known before it trains, without the failure of an earlier attempt."""
        (self.path / "error.txt").unlink(missing_ok=True)
        if not self.done and not self._holds(config):
            write_record(config, self.path / "config.json")

    def _holds(self, config: StageConfig) -> bool:
        try:
            return self.config().id == config.id
        except (BenchError, FileNotFoundError):
            return False

    def status(self) -> str:
        if self.done:
            return "done"
        try:
            with FileLock(self.path / "lock", timeout=0):
                return "failed" if self.error() else "stopped"
        except Timeout:
            return "running"

    @contextmanager
    def claim(self, config: StageConfig) -> Iterator[None]:
        """Be the stage's only writer. The system frees the lock of a process that dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        if self.status() == "running":
            notice(f"Waiting for another process, which is training {self.path.name}.")
        with FileLock(self.path / "lock"):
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
    root: Path

    @cached_property
    def code(self) -> CodeIds:
        return CodeIds(self.root)

    def stages(self) -> list[StageFolder]:
        return [StageFolder(path.parent) for path in sorted(self.root.glob("stages/*/config.json"))]

    def find(self, stage_id: str) -> StageFolder | None:
        """Merged stores can hold one stage under two names. A finished one is preferred."""
        folders = map(StageFolder, sorted(self.root.glob(f"stages/*-{stage_id}")))
        return max(folders, key=lambda folder: folder.done, default=None)

    def folder(self, config: StageConfig) -> StageFolder:
        """Where a stage is or will be. An equal stage that another method trained under another name is the same."""
        return self.find(config.id) or StageFolder(self.root / "stages" / f"{config.name}-{config.id}")

    def entries(self) -> list[Entry]:
        """Oldest first, without those whose plugin has been edited since."""
        return [entry for entry in self.all_entries() if self.code.current(entry.code)]

    def all_entries(self) -> list[Entry]:
        """Oldest first."""
        entries = [read_record(Entry, path) for path in self.root.glob("entries/[!.]*.json")]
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
        return self.root / "entries" / f"{entry.method}-{entry.id}.json"

    def stored(self, entry: Entry) -> Entry | None:
        """The entry of the same id, as an earlier command left it."""
        if not (path := self._entry_path(entry)).exists():
            return None
        found = read_record(Entry, path)
        return self._migrated(found, []) if found.format == 1 else found

    def add_entry(self, entry: Entry) -> None:
        self.stored(entry)  # one of a newer format is refused, not overwritten
        write_record(entry.model_copy(update={"format": FORMAT}), self._entry_path(entry))

    def scores(self, entry: Entry) -> list[Score]:
        """The scores that the entry names."""
        return self._usable(entry, (self.score_folder(entry.stages[-1], key) / "summary.json" for key in entry.scores))

    def _usable(self, entry: Entry, paths: Iterable[Path]) -> list[Score]:
        """Without those of an edited scorer, and those of other weights than the store holds."""
        scores = [read_record(Score, path) for path in paths if path.exists()]
        # Two machines round differently, and merging their stores keeps both scores but only one's weights.
        if scores and (folder := self.find(entry.stages[-1])) and folder.done:
            kept = folder.run().weights_sha256
            scores = [score for score in scores if score.details.get("weights_sha256", kept) == kept]
        return [score for score in scores if self.code.current(score.code)]

    def score_folder(self, stage_id: str, score_id: str) -> Path:
        return self.root / "scores" / stage_id / score_id

    def score(self, stage_id: str, score_id: str) -> Score | None:
        path = self.score_folder(stage_id, score_id) / "summary.json"
        return read_record(Score, path) if path.exists() else None

    def confirm_score(self, score: Score, against: str) -> None:
        """Record what a score of format 1 was measured against."""
        confirmed = score.model_copy(update={"format": FORMAT, "against": against})
        write_record(confirmed, self.score_folder(score.stage, score.id) / "summary.json")

    def add_score(self, score: Score, per_image: Sequence[Mapping[str, object]]) -> None:
        folder = self.score_folder(score.stage, score.id)
        with atomic(folder / "per_image.csv") as partial, partial.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in per_image for key in row)))
            writer.writeheader()
            writer.writerows({key: as_cell(value) for key, value in row.items()} for row in per_image)
        write_record(score, folder / "summary.json")


def as_cell(value: object) -> object:
    """A value for a CSV file, with text that a spreadsheet would run as a formula kept as text."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
