"""A dataset's `classes.txt`: one name a line, in the order of the labels' values or numbered with them."""

import re
from pathlib import Path

from bench.data.dataset import IGNORE
from bench.data.text import read_text
from bench.errors import BenchError, some
from bench.schema.data import Classes, class_key

PADDING = " \t\xa0,;\"'"  # what spreadsheets leave around a cell
SEPARATOR = r"[\s,;:=\"']+"
HEADER_WORD = "(?:class(?:es)?|labels?|names?|categor(?:y|ies)|id|index|value)"
HEADER = re.compile(rf"(?:{HEADER_WORD}(?:_|{SEPARATOR}|$))+(?:r\W+g\W+b)?", re.I)
COLOUR = re.compile(rf"(?:{SEPARATOR}\d{{1,3}}){{3}}$")  # red, green and blue after a name
NUMBER_FIRST = re.compile(rf"(?P<value>\d+)[.)]?{SEPARATOR}(?:- )?(?P<name>.+)")
NUMBER_LAST = re.compile(rf"(?P<name>.+?){SEPARATOR}(?P<value>\d+)")
UNLABELLED = "__ignore__"  # labelme's first line, which stands for no value
REMEDY = "Give each value of the labels, from 0, a line with a name of its own."


def read_class_names(path: Path) -> Classes:
    """The names by value. Empty lines, comments, colours and a header do not count."""
    lines = _lines(path)
    if len(lines) == 1:  # a list on one line
        names = [cell.strip(PADDING) for cell in re.split("[,;\t]", lines[0])]
    else:
        names = _by_number(path, lines) or lines
    keys = [class_key(name) for name in names]
    for value, name in enumerate(names):
        if not name or re.search("[,;\t]", name):
            raise BenchError(f"{path}: '{name}' is not one name. {REMEDY}")
        if (first := keys.index(keys[value])) < value:
            raise BenchError(f"{path}: '{name}' repeats '{names[first]}'. {REMEDY}")
    if not 0 < len(names) <= IGNORE:
        raise BenchError(f"{path} names {len(names)} classes. Give 1 to {IGNORE}, one a line.")
    return tuple(names)


def _lines(path: Path) -> list[str]:
    lines = [re.sub(r"(^|\s)#.*", "", line).strip(PADDING) for line in read_text(path).splitlines()]
    lines = [COLOUR.sub("", line) for line in lines if line and line != UNLABELLED]
    return lines[1:] if lines and HEADER.fullmatch(lines[0]) else lines


def _by_number(path: Path, lines: list[str]) -> list[str] | None:
    """The names in the order of the numbers that all lines have, or None if they are not numbered."""
    for pattern in (NUMBER_FIRST, NUMBER_LAST):
        rows = [row for line in lines if (row := pattern.fullmatch(line))]
        if 2 * len(rows) <= len(lines) or len({row["name"] for row in rows}) < 2:  # `lane 1` and `lane 2` are names
            continue
        if bare := [line for line in lines if not pattern.fullmatch(line)]:
            if pattern is NUMBER_LAST:
                continue
            raise BenchError(f"{path}: '{bare[0]}' has no number, unlike other lines. Number it, or put # before it.")
        named = sorted((int(row["value"]), row["name"]) for row in rows if int(row["value"]) != IGNORE)
        if (values := [value for value, _ in named]) != list(range(len(named))):
            raise BenchError(f"{path} numbers its classes {some(values)}, not 0 to {len(named) - 1}. {REMEDY}")
        return [name for _, name in named]
    return None
