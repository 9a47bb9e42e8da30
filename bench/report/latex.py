"""A table as LaTeX floats, one for each block. They need booktabs, and wide ones look better with graphicx."""

import math
from collections.abc import Iterator
from itertools import count

from bench.report.latex_tabular import COLUMN_WIDTH, tabulars
from bench.report.latex_text import comments, escape, prose, raised
from bench.report.layout import Footnotes, Piece, legend, lines
from bench.report.sheet import Block, Sheet

PAGE_LINES = 52
"""Of footnote size in one float, which cannot break across pages."""
NOTE_LINES = 24
"""More notes than this follow the float as text."""
TURNED_HEADING = r"\def\benchheading#1#2{\ifdefined\rotatebox\rotatebox{90}{#2}\else(#1)\fi}"
FITTING = r"""}
\sbox0{\footnotesize\tabcolsep=.5em\benchtable}
\ifdim\wd0>\linewidth\sbox0{\footnotesize\tabcolsep=.25em\benchtable}\fi
\ifdefined\resizebox
  \ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi
\else
  \ifdim\wd0>\linewidth\sbox0{\scriptsize\tabcolsep=.2em\benchtable}\fi
  \ifdim\wd0>\linewidth\sbox0{\tiny\tabcolsep=.15em\benchtable}\fi
\fi
\makebox[\linewidth]{\usebox0}\par
"""
"""Sets the tabular in the largest type that fits the document's own line."""


def render(sheet: Sheet) -> str:
    return "".join(piece.text for piece in pieces(sheet))


def pieces(sheet: Sheet) -> Iterator[Piece]:
    yield Piece("% Needs \\usepackage{booktabs}. Wide tables also use graphicx, if it is loaded.\n")
    yield Piece(comments("Nothing is measured yet. To fill the table:", sheet.commands))
    labels = (f"tab:{sheet.name}-{number}" for number in count(1))
    for block in sheet.blocks:
        yield from floats(block, f"{sheet.title}. {block.heading}", labels)
        yield Piece(comments("To fill the missing rows:", block.commands))


def floats(block: Block, caption: str, labels: Iterator[str]) -> Iterator[Piece]:
    """One float, or several if the rows need several pages. The notes follow the last."""
    footnotes = Footnotes()
    printed = lines(block, block.rows, footnotes)
    notes = [escape(legend([block], "Bold")), *map(prose, block.notes)]
    notes += [raised(mark) + prose(note) for note, mark in footnotes.marks.items()]
    unbounded = tabulars(block, printed, PAGE_LINES)
    notes = [note for note in (*unbounded.notes, *notes) if note]
    narrow = unbounded.width <= COLUMN_WIDTH
    environment, letters = ("table", 55) if narrow else ("table*", 85)
    note_lines = sum(math.ceil(len(note) / letters) for note in notes)
    inside = note_lines <= NOTE_LINES
    caption_lines = 2 + math.ceil(1.6 * len(caption) / letters)
    pages = tabulars(block, printed, PAGE_LINES - caption_lines - (note_lines if inside else 0)).pages
    below = "\\smallskip\\footnotesize\\raggedright\n" + "".join(f"{note}\\par\n" for note in notes)
    for page in pages:
        title = prose(f"{caption}." if page is pages[0] else f"{caption} (continued).")
        head = ["", rf"\begin{{{environment}}}[htbp]", r"\centering", rf"\caption{{{title}}}"]
        head += [rf"\label{{{next(labels)}}}", r"\smallskip", *([TURNED_HEADING] if unbounded.turned else [])]
        yield Piece("\n".join([*head, "\\def\\benchtable{%\n"]))
        yield from page
        yield Piece(FITTING + (below if inside and page is pages[-1] else "") + f"\\end{{{environment}}}\n")
    if not inside:
        yield Piece(f"{{{below}}}\n")
