"""The report: one HTML file that holds its styles, script and pictures, and may load nothing else."""

import hashlib
from base64 import b64encode
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.colors import to_hex

from bench.data import colours
from bench.data.catalog import is_demo
from bench.report import latex, layout, pictures, spreadsheet, statistics, stress
from bench.report.contents import Chapter, Contents
from bench.report.page import charts
from bench.report.sheet import Block, Row
from bench.schema.stress import Stress
from bench.store import StageFolder, read_record
from bench.support.console import duration

HERE = Path(__file__).parent


class Album(dict[bytes, str]):
    """Each distinct picture is embedded once, as a CSS class, however many methods share it."""

    def __missing__(self, content: bytes) -> str:
        self[content] = f"p{len(self)}"
        return self[content]


@dataclass(frozen=True)
class Lead:
    """A block's first row by its main metric."""

    row: Row
    second: Row
    caveat: str


def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": layout.number, "name": layout.name_of, "duration": duration, "base64": encoded}
    environment.filters["short"] = lambda value: f"{value:z,.5g}"
    environment.globals["stress_text"] = stress
    environment.tests["demo"] = on_demo_data
    return environment


def render_stress(test: Stress, folder: Path) -> str:
    """One stress test as a page of its own, since it can be made in a store that has no runs."""
    return templates().get_template("stress_alone.html").render(test=test, folder=folder)


def render(contents: Contents) -> str:
    environment = templates()
    tests = {path.parent: read_record(Stress, path) for path in contents.store.root.glob("stress/*/summary.json")}
    script = (HERE / "report.js").read_text(encoding="utf-8")
    environment.globals |= {
        "contents": contents,
        "album": Album(),
        "charts": charts,
        "layout": layout,
        "pictures": pictures,
        "colours": colours,
        "classes": lambda names: dict(zip(names, map(to_hex, colours.palette(names) / 255), strict=False)),
        "gradient": gradient,
        "sources": sources,
        "lead": lead,
    }
    return environment.get_template("report.html").render(
        stages=stages(contents),
        stress_tests=sorted(tests.items(), key=lambda item: item[1].created),
        script=script,
        script_hash=encoded(hashlib.sha256(script.encode()).digest()),
        version=version("drivebench"),
    )


def encoded(content: bytes) -> str:
    return b64encode(content).decode()


def gradient(name: str) -> str:
    return ",".join(to_hex(colormaps[name](step / 8)) for step in range(9))


def on_demo_data(block: Block) -> bool:
    entries = [sample.entry for row in block.rows for sample in row.samples]
    return any(is_demo(data.spec) for entry in entries for data in (*entry.data.values(), entry.test) if data)


def sources(chapter: Chapter, block: Block, number: int) -> dict[str, str]:
    """The block by itself, in the formats that can be copied. Commands would show the reader local paths."""
    alone = replace(chapter.sheet, name=f"{chapter.sheet.name}-{number}", blocks=[replace(block, commands=[])])
    alone.commands = []
    return {"CSV": spreadsheet.render(alone), "LaTeX": latex.render(alone)}


def lead(contents: Contents, block: Block) -> Lead | None:
    ranked = sorted((row for row in block.rows if row.rank), key=lambda row: row.rank or 0)
    if len(ranked) < 2 or block.ranked_by is None:
        return None
    first, second = (statistics.measurements(contents.store, row.samples) for row in ranked[:2])
    gap = statistics.interval(first, block.ranked_by, second)
    caveat = "has no interval" if gap is None else "is within noise" if gap.low <= 0 <= gap.high else ""
    return Lead(ranked[0], ranked[1], caveat)


def stages(contents: Contents) -> list[tuple[StageFolder, list[str]]]:
    """The stages behind the rows, in the order of first use, each with the rows that use it."""
    users: dict[str, dict[str, None]] = {}
    for chapter in contents.chapters:
        for row in (row for block in chapter.measured for row in block.rows):
            for stage in (stage for sample in row.samples for stage in sample.entry.stages):
                users.setdefault(stage, {})[layout.name_of(replace(row, flags=()))] = None
    return [(contents.stages[stage], list(names)) for stage, names in users.items() if stage in contents.stages]
