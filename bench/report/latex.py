"""A table as LaTeX floats, one for each block. They need booktabs and nothing else."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator

from bench.report.layout import Footnotes, Line, PrintedCell, legend, lines, panels
from bench.report.sheet import Block, Row, Sheet
from bench.schema.tables import Column

NAME_WIDTH, SUPERVISION_WIDTH = 18, 14
PAGE_WIDTH = 86
"""Digits of script size across a page of the article class, the narrowest in common use."""
PAGE_LINES = 30
"""Lines of rows in one float, which cannot break across pages."""

ARROWS = {"lower": r"$\downarrow$", "higher": r"$\uparrow$"}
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
        figures = [line.figures[metric] for line in printed]
        texts = [text for one in figures for text in (one.value + one.mark, one.deviation and f"±{one.deviation}")]
        widths[metric] = extent(texts + re.sub(r"\\[a-z]+|\W", " ", column.latex or column.label).split())
    names = extent(text for line in printed for text in wrap(line.name, NAME_WIDTH))
    supervision = extent(text for line in printed for text in wrap(line.row.supervision, SUPERVISION_WIDTH))
    return panels(widths, PAGE_WIDTH - names - max(supervision, extent(["Supervision"])))


def extent(texts: Iterable[str]) -> float:
    """Roughly how many digits wide a column of these is, with its padding."""

    def width(character: str) -> float:
        return (
            1.5 if character.isupper() or character in "mw+=±%&<>" else 0.65 if character in " .,()[]fijlrt" else 1.05
        )

    return 1 + max(sum(map(width, text)) for text in texts)


def floating(block: Block, rows: list[Row], caption: str, label: str) -> Iterator[str]:
    footnotes = Footnotes()
    printed = lines(block, rows, footnotes)
    yield from (r"\begin{table}[htbp]", r"\centering", rf"\caption{{{escape(caption)}}}", rf"\label{{{label}}}")
    for metrics in split(block, printed):
        yield from (r"\smallskip", r"\def\benchtable{%", *tabular(block, printed, metrics), "}")
        # Scaling would need graphicx, so TeX takes the largest type that fits the document's own line.
        yield r"\sbox0{\footnotesize\tabcolsep=.5em\benchtable}"
        for size, padding in (("footnotesize", ".3em"), ("scriptsize", ".25em"), ("tiny", ".2em")):
            yield rf"\ifdim\wd0>\linewidth\sbox0{{\{size}\tabcolsep={padding}\benchtable}}\fi"
        yield r"\usebox0\par"
    notes = [escape(legend([block], "Bold")), *map(escape, block.notes)]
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
        name[1:] = [rf"\enspace {text}" for text in name[1:]]
        name[-1] += raised(line.mark)
        supervision = [escape(text) for text in wrap(line.row.supervision, SUPERVISION_WIDTH)]
        about = [stack(name, "l"), stack(supervision, "l"), *[str(line.row.seeds)] * seeds]
        yield joined(about + [cell(line.figures[metric]) for metric in metrics])
    yield r"\bottomrule"
    yield r"\end{tabular}%"


def heading(column: Column) -> str:
    words = column.latex.split() if column.latex else list(map(escape, column.label.split()))
    return stack(words + ([ARROWS[column.better]] if column.better else []), "r", "b")


def cell(figure: PrintedCell) -> str:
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
