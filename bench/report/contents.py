"""What the figures and the report show, read once from the store."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench.errors import BenchError
from bench.registry import Registry
from bench.report import pictures, tables
from bench.report.layout import name_of
from bench.report.samples import Sample
from bench.report.sheet import Block, Row, Sheet
from bench.report.snapshot import Snapshot
from bench.schema.records import Entry, Record, Score
from bench.schema.tables import Table
from bench.store import StageFolder
from bench.support.files import digest


@dataclass(frozen=True)
class Chapter:
    """One table at one cap."""

    table: Table
    sheet: Sheet
    cap: float | None
    first: bool
    """Whether this is the table's first cap, which alone has figures."""
    main: bool
    """Whether it is its benchmark's main table."""

    @property
    def measured(self) -> list[Block]:
        return [block for block in self.sheet.blocks if block.origin == "measured"]

    @property
    def illustrated(self) -> bool:
        """Other tables repeat rows of their benchmark's main one, which has the cards and the pictures."""
        return self.first and self.main and not (self.table.ablations or self.table.sweep)


class Contents:
    def __init__(self, registry: Registry, results: Path) -> None:
        self.registry, self.store = registry, Snapshot(results)
        self.stages: dict[str, StageFolder] = {folder.id: folder for folder in self.store.stages() if folder.done}
        self.absent: dict[str, str] = {}
        """Why a score has no pictures, by its id."""
        self.chapters = []
        for name, cap, _ in tables.views(registry, None, None):
            sheet = tables.build(registry, self.store, name, cap, repeats=False)
            # The store's own order follows the time of the last command, and a page should hold still.
            sheet.blocks.sort(key=lambda block: (block.origin != "measured", block.ranked_by is None, block.heading))
            table = registry.tables[name]
            main = table.benchmark is not None and tables.showing(registry, table.benchmark) == name
            chapter = Chapter(table, sheet, cap, cap == tables.standard_caps(registry, name)[0], main)
            if any(studies(chapter.table, registry, row) for block in chapter.measured for row in block.rows):
                self.chapters.append(chapter)

    def illustrated(self) -> Iterator[tuple[Table, Entry, Score]]:
        """The runs whose pictures are shown: each row's first scored seed."""
        for chapter in self.chapters:
            for block in chapter.measured if chapter.illustrated else []:
                for row in (row for row in block.rows if not row.saved):
                    yield from ((chapter.table, *run) for run in row.scored[:1])

    def galleries(self, block: Block) -> list[tuple[Row, pictures.Gallery]]:
        found = []
        for row in block.rows:
            for _, score in row.scored[:1]:
                if (path := pictures.location(self.store, score)).exists():
                    try:
                        found.append((row, pictures.read(path)))
                    except BenchError as error:
                        self.absent[score.id] = str(error)
        return found

    def without_pictures(self, block: Block) -> dict[str, list[str]]:
        """The rows' names, by the reason."""
        names: dict[str, list[str]] = {}
        for row in block.rows:
            for _, score in row.scored[:1]:
                if reason := "The store keeps only the scores." if row.saved else self.absent.get(score.id):
                    names.setdefault(reason, []).append(name_of(row))
        return names

    def fingerprint(self) -> str:
        """Changes with anything that is shown, and not with the times at which records were last written."""

        def timeless(value: object) -> object:
            if isinstance(value, Record):
                return repr(value.model_dump(exclude={"created"}))
            if isinstance(value, list | tuple):
                return [timeless(item) for item in value]
            if isinstance(value, Sheet | Block | Row | Sample):
                return {key: timeless(item) for key, item in vars(value).items() if key != "commands"}
            return repr(value)

        files = [pictures.location(self.store, score) for _, _, score in self.illustrated()]
        files += [path for folder in self.stages.values() for path in (folder.path / "run.json", folder.weights)]
        files += sorted(self.store.root.glob("stress/*/summary.json"))
        files += sorted(Path(__file__).parent.glob("**/*.*"))
        stamps = [path.exists() and path.stat().st_mtime_ns for path in files if path.suffix != ".pyc"]
        return digest([[timeless(chapter.sheet) for chapter in self.chapters], stamps])


def studies(table: Table, registry: Registry, row: Row) -> bool:
    """Whether the row is a reason to show the table. An ablation or a sweep needs one of its variants."""
    if table.sweep:
        return any(key in registry.sweeps[table.sweep].vary for key in row.samples[0].entry.settings)
    return bool(row.ablation) or not table.ablations


def stem(chapter: Chapter, block: Block) -> str:
    """A file name for the block's setting, such as `kitti-depth-80m-vkitti-to-kitti-paper`."""
    row = block.rows[0]
    setting = f"{row.data.replace(' -> ', '-to-')}-{block.preset}"
    plain = re.sub("[^a-z0-9_]+", "-", setting.lower()).strip("-")[:80]
    namesakes = [one for one in chapter.measured if (one.rows[0].data, one.preset) == (row.data, block.preset)]
    distinct = plain == setting and len(namesakes) == 1
    return f"{chapter.sheet.name}-{plain}" + ("" if distinct else f"-{digest(block.heading)[:6]}")
