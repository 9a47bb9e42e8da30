"""The small text files that come with datasets."""

import json
import math
from pathlib import Path

from bench.errors import BenchError


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError as error:
        raise BenchError(f"{path} does not exist.") from error
    except UnicodeDecodeError as error:
        raise BenchError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_json(path: Path) -> object:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise BenchError(f"{path} is not valid JSON ({error}). Mend that line.") from error


def read_positive(path: Path, *keys: str) -> float:
    """The positive number that a JSON file holds under these nested keys."""
    value = read_json(path)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise BenchError(f'{path} must give "{".".join(keys)}" as a positive number; found {json.dumps(value)}.')
    return value
