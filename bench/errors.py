"""Mistakes that the user can mend."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


class BenchError(Exception):
    """Its message names the bad value and the remedy. The CLI prints it without a traceback."""


def unknown(kind: str, value: str, known: Iterable[str]) -> BenchError:
    """The error for a name that is not among `known`, with a suggestion if it looks like a typo."""
    names = list(dict.fromkeys(known))
    close = get_close_matches(value.lower(), names, n=1)
    suggestion = f" Did you mean '{close[0]}'?" if close else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return BenchError(f"Unknown {kind} '{value}'.{suggestion} {choices}")


def some(items: Sequence[object], limit: int = 5) -> str:
    """The first few items, for a message."""
    rest = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest
