"""A table as GitHub-flavoured Markdown."""

import re

from bench.report.layout import Footnotes, PrintedCell, directions, legend, lines
from bench.report.sheet import Block, Sheet
from bench.support.console import legible


def render(sheet: Sheet) -> str:
    footnotes = Footnotes()
    parts = [f"## {escape(sheet.title)}", *commands("Nothing is measured yet. To fill the table:", sheet.commands)]
    for block in sheet.blocks:
        parts += [f"### {escape(block.heading)}", grid(block, footnotes), *map(escape, block.notes)]
        parts += commands("To fill the missing rows:", block.commands)
    parts.append(escape(f"{directions(sheet.blocks)} {legend(sheet.blocks, 'Bold')}"))
    parts += [f"{raised(mark)} {escape(note)}" for note, mark in footnotes.marks.items()]
    return legible("\n\n".join(filter(None, parts))) + "\n"


def grid(block: Block, footnotes: Footnotes) -> str:
    seeds = ["n"] if block.origin == "measured" else []
    rows = [
        ["Method", "Supervision", *seeds, *(escape(column.label) for column in block.columns.values())],
        ["---", "---", *["---:"] * (len(seeds) + len(block.columns))],
    ]
    for line in lines(block, block.rows, footnotes):
        about = [escape(line.name) + raised(line.mark), escape(line.row.supervision)]
        about += [str(line.row.seeds)] if seeds else []
        rows.append(about + [cell(figure) for figure in line.figures.values()])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def cell(figure: PrintedCell) -> str:
    value = f"**{figure.value}**" if figure.best else figure.value
    return value + (f" ± {figure.deviation}" if figure.deviation else "") + raised(figure.mark)


def raised(mark: str) -> str:
    return f"<sup>{mark}</sup>" if mark else ""


def commands(introduction: str, texts: list[str]) -> list[str]:
    """An indented code block, which no text inside it can close."""
    return [introduction, "\n".join(f"    {line}" for text in texts for line in text.splitlines())] if texts else []


def escape(text: str) -> str:
    plain = " ".join(legible(text).split())
    return re.sub(r"[\\`*_\[\]|#~$]", r"\\\g<0>", plain).replace("&", "&amp;").replace("<", "&lt;")
