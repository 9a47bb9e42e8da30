"""Progress and notices. They go to standard error, so that standard output holds only data."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def notice(text: str) -> None:
    console.print(text)


@cache
def notice_once(text: str) -> None:
    notice(text)


def legible(text: str) -> str:
    r"""The text with `\xff` for each byte of a file's name that is not UTF-8, so that it can be written."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def progress_bar() -> Progress:
    """A bar whose tasks carry a `detail` field. It shows only on a terminal, and vanishes when done."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


def track(items: Iterable[T], description: str, total: int) -> Iterator[T]:
    with progress_bar() as bar:
        task = bar.add_task(description, total=total, detail="")
        for item in items:
            yield item
            bar.advance(task)


def duration(seconds: float) -> str:
    for unit, length in ("days", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.{int(seconds < 10 * length)}f} {unit}"
    return f"{seconds:.0f} s"
