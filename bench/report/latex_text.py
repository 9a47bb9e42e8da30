"""Anyone's text as LaTeX source that prints it, and how much room that takes."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable

from bench.support.console import legible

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


def printable(text: str) -> str:
    composed = unicodedata.normalize("NFC", " ".join(legible(text).split()))
    return UNPRINTABLE.sub(lambda match: f"[U+{ord(match[0]):04X}]", composed)


def escape(text: str) -> str:
    escaped = SPECIAL.sub(lambda match: ESCAPES[match[0]], printable(text))
    return re.sub(r"([-'])(?=\1)", r"\1{}", escaped)  # two of these would join into a dash or a quotation mark


def prose(text: str) -> str:
    """Escaped for a caption or a note, where a word that is longer than a line may break as a last resort."""
    return r"\penalty9000{}".join(map(escape, re.split(r"(?<=\S{30})(?=\S{5})", printable(text))))


def wrap(text: str, width: int) -> list[str]:
    """Lines that break only between words, and are not yet escaped."""
    return textwrap.wrap(printable(text), width, break_long_words=False, break_on_hyphens=False) or [""]


def extent(texts: Iterable[str]) -> float:
    """Roughly how many digits wide a column of these is, with its padding."""

    def width(character: str) -> float:
        if character.isupper() or character in "mw+=±%&<>":
            return 1.5
        return 0.65 if character in " .,()[]fijlrt" else 1.05

    return 1 + max(sum(map(width, text)) for text in texts)


def stack(texts: list[str], alignment: str, anchor: str = "t") -> str:
    """Lines of source as one cell."""
    if len(texts) == 1:
        return texts[0]
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{alignment}@{{}}}}" + r"\\".join(texts) + r"\end{tabular}"


def raised(mark: str) -> str:
    return rf"\textsuperscript{{{mark}}}" if mark else ""


def comments(introduction: str, commands: list[str]) -> str:
    lines = [line for text in (introduction, *commands) for line in legible(text).splitlines()] if commands else []
    return "".join(f"% {line}\n" for line in lines).replace("\x7f", " ")  # TeX stops at that character anywhere
