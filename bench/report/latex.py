"""A table as LaTeX floats, one for each block. They need booktabs and nothing else."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator

from bench.report.layout import Figure, Footnotes, Line, directions, legend, lines, panels
from bench.report.sheet import Block, Row, Sheet
from bench.schema.tables import Column

NAME_WIDTH, SUPERVISION_WIDTH = 20, 14
PAGE_WIDTH = 104
"""Characters of the smallest type across a page of the article class, the narrowest in common use."""
PAGE_LINES = 34
"""Lines of rows in one float, which cannot break across pages."""

ESCAPES = {
    **{character: f"\\{character}" for character in "{}$&#_%"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # after \\ or !, these would not be text
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    " -> ": r" $\to$ ",
}
SPECIAL = re.compile("|".join(map(re.escape, ESCAPES)))
UNPRINTABLE = re.compile("[^ -~±À-ÏÑ-ÖØ-Ýß-ïñ-öø-ýÿ]")
"""A character that pdflatex has no glyph for would stop it, so it is written as its code point."""


def render(sheet: Sheet) -> str:
    output = [
        r"% Needs \usepackage{booktabs}.",
        *comments("Nothing is measured yet. To fill the table:", sheet.commands),
    ]
    number = 0
    for block in sheet.blocks:
        for part, rows in enumerate(pages(block)):
            number += 1
            caption = f"{sheet.title}. {block.heading}{' (continued)' if part else ''}."
            output += ["", *floating(block, rows, caption, f"tab:{sheet.name}-{number}")]
        output += comments("To fill the missing rows:", block.commands)
    return "\n".join(output) + "\n"


def pages(block: Block) -> Iterator[list[Row]]:
    printed = lines(block, block.rows, Footnotes())
    count = len(split(block, printed))
    rows: list[Row] = []
    used = 0
    for line in printed:
        deviations = any(figure.deviation for figure in line.figures.values())
        texts = wrap(line.name, NAME_WIDTH), wrap(line.row.supervision, SUPERVISION_WIDTH)
        height = count * max(1 + deviations, *map(len, texts))
        if rows and used + height > PAGE_LINES:
            yield rows
            rows, used = [], 0
        rows.append(line.row)
        used += height
    yield rows


def split(block: Block, printed: list[Line]) -> list[list[str]]:
    """The metrics of each tabular."""
    widths = {}
    for metric, column in block.columns.items():
        heading = min(len(column.latex or column.label), max(map(len, column.label.split()), default=0))
        figures = [line.figures[metric] for line in printed]
        widths[metric] = 1 + max(heading, *(max(len(one.value + one.mark), len(one.deviation) + 1) for one in figures))
    names = max(len(text) for line in printed for text in wrap(line.name, NAME_WIDTH))
    return panels(widths, PAGE_WIDTH - names - SUPERVISION_WIDTH)


def floating(block: Block, rows: list[Row], caption: str, label: str) -> Iterator[str]:
    footnotes = Footnotes()
    printed = lines(block, rows, footnotes)
    yield from (r"\begin{table}[htbp]", r"\centering", rf"\caption{{{escape(caption)}}}", rf"\label{{{label}}}")
    for metrics in split(block, printed):
        yield from (r"\smallskip", r"\def\benchtable{%", *tabular(block, printed, metrics), "}")
        # Scaling would need graphicx, so TeX takes the largest type that fits the document's own line.
        yield r"\sbox0{\small\tabcolsep=.5em\benchtable}"
        for size, padding in (("footnotesize", ".3em"), ("scriptsize", ".2em"), ("tiny", ".15em")):
            yield rf"\ifdim\wd0>\linewidth\sbox0{{\{size}\tabcolsep={padding}\benchtable}}\fi"
        yield r"\usebox0\par"
    notes = [escape(f"{directions([block])} {legend([block], 'Bold')}"), *map(escape, block.notes)]
    notes += [raised(mark) + escape(note) for note, mark in footnotes.marks.items()]
    yield r"\smallskip\footnotesize\raggedright"
    yield from (rf"{note}\par" for note in notes if note)
    yield r"\end{table}"


def tabular(block: Block, printed: list[Line], metrics: list[str]) -> Iterator[str]:
    seeds = block.origin == "measured"
    yield rf"\begin{{tabular}}{{@{{}}ll{'r' * (seeds + len(metrics))}@{{}}}}"
    yield r"\toprule"
    yield joined(["Method", "Supervision", *["$n$"] * seeds, *(heading(block.columns[metric]) for metric in metrics)])
    yield r"\midrule"
    for line in printed:
        name = [escape(text) for text in wrap(line.name, NAME_WIDTH)]
        name[-1] += raised(line.mark)
        supervision = [escape(text) for text in wrap(line.row.supervision, SUPERVISION_WIDTH)]
        about = [stack(name, "l"), stack(supervision, "l"), *[str(line.row.seeds)] * seeds]
        yield joined(about + [cell(line.figures[metric]) for metric in metrics])
    yield r"\bottomrule"
    yield r"\end{tabular}%"


def heading(column: Column) -> str:
    return column.latex or stack([escape(text) for text in wrap(column.label, 9)], "r", "b")


def cell(figure: Figure) -> str:
    value = r"$\infty$" if figure.value == "inf" else figure.value.replace("-", "$-$")
    value = (rf"\textbf{{{value}}}" if figure.best else value) + raised(figure.mark)
    return stack([value, rf"$\pm${figure.deviation}"], "r") if figure.deviation else value


def wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, break_on_hyphens=False) or [""]


def stack(texts: list[str], alignment: str, anchor: str = "t") -> str:
    if len(texts) == 1:
        return texts[0]
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}" + r"\\".join(texts) + r"\end{tabular}"


def joined(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def raised(mark: str) -> str:
    return rf"\textsuperscript{{{mark}}}" if mark else ""


def comments(introduction: str, commands: list[str]) -> list[str]:
    return [f"% {line}" for text in (introduction, *commands) for line in text.splitlines()] if commands else []


def printable(text: str) -> str:
    composed = unicodedata.normalize("NFC", " ".join(text.split()))
    return UNPRINTABLE.sub(lambda match: f"[U+{ord(match[0]):04X}]", composed)


def escape(text: str) -> str:
    return SPECIAL.sub(lambda match: ESCAPES[match[0]], printable(text)).replace("--", "-{}-")
