"""The report: one HTML file that holds its styles, script and pictures, and may load nothing else."""

import hashlib
from base64 import b64encode
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib import colormaps
from matplotlib.colors import to_hex

from bench.data import colours
from bench.data.catalog import is_demo
from bench.errors import some
from bench.report import latex, layout, pictures, ranking, spreadsheet, stress
from bench.report.applied import applied_settings
from bench.report.contents import Chapter, Contents
from bench.report.grouping import grouped
from bench.report.page import cards, charts
from bench.report.sheet import Block, assignments
from bench.schema.stress import Stress
from bench.store import StageFolder, read_record
from bench.support.console import duration

HERE = Path(__file__).parent


class Album(dict[bytes, str]):
    """Each distinct picture is embedded once, as a CSS class, however many methods share it."""

    def __missing__(self, content: bytes) -> str:
        self[content] = f"p{len(self)}"
        return self[content]


def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(HERE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": layout.number, "name": layout.name_of, "duration": duration, "base64": encoded}
    environment.filters["short"] = lambda value: f"{value:z,.5g}"
    environment.globals["stress_text"] = stress
    environment.filters["assignments"] = assignments
    environment.tests["demo"] = lambda data: is_demo(data.spec)
    return environment


def render_stress(test: Stress, folder: Path) -> str:
    """One stress test as a page of its own, since it can be made in a store that has no runs."""
    return layout.legible(templates().get_template("stress_alone.html").render(test=test, folder=folder))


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
        "cards": cards,
        "ranking": ranking,
        "main_first": main_first,
        "descriptions": descriptions,
        "applied_settings": applied_settings,
    }
    page = environment.get_template("report.html").render(
        stages=stages(contents),
        stress_tests=sorted(tests.items(), key=lambda item: item[1].created),
        script=script,
        script_hash=encoded(hashlib.sha256(script.encode()).digest()),
        version=version("drivebench"),
    )
    return layout.legible(page)


def encoded(content: bytes) -> str:
    return b64encode(content).decode()


def gradient(name: str) -> str:
    return ",".join(to_hex(colormaps[name](step / 8)) for step in range(9))


def sources(chapter: Chapter, block: Block, number: int) -> dict[str, list[layout.Piece]]:
    """The block by itself, in the formats that can be copied. Commands would show the reader local paths."""
    alone = replace(chapter.sheet, name=f"{chapter.sheet.name}-{number}", blocks=[replace(block, commands=[])])
    alone.commands = []
    return {"CSV": list(spreadsheet.pieces(alone)), "LaTeX": list(latex.pieces(alone))}


def main_first(block: Block) -> list[str]:
    """The block's metrics, led by the main one, which even a phone then has in view."""
    return sorted(block.columns, key=lambda metric: metric != block.main_metric)


def descriptions(chapter: Chapter) -> dict[str, str]:
    """What the chapter's columns measure, each with the labels that it explains."""
    columns = [column for block in chapter.sheet.blocks for column in block.columns.values() if column.description]
    alike = grouped(columns, lambda column: column.description)
    return {same[0].description: some(list(dict.fromkeys(column.label for column in same)), 2) for same in alike}


def stages(contents: Contents) -> list[tuple[StageFolder, list[str]]]:
    """The stages behind the rows, in the order of first use, each with the rows that use it."""
    users: dict[str, dict[str, None]] = {}
    for chapter in contents.chapters:
        for row in (row for block in chapter.measured for row in block.rows):
            for stage in (stage for sample in row.samples for stage in sample.entry.stages):
                users.setdefault(stage, {})[layout.name_of(replace(row, flags=()))] = None
    return [(contents.stages[stage], list(names)) for stage, names in users.items() if stage in contents.stages]
