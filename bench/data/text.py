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


def read_number(path: Path, *keys: str, default: float | None = None) -> float:
    """The number that a JSON file holds under these nested keys, or the default if it has none."""
    value = read_json(path)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if value is None and default is not None:
        return default
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise BenchError(f'{path} must give "{".".join(keys)}" as a number; found {json.dumps(value)}.')
    return value


def read_positive(path: Path, *keys: str) -> float:
    if (value := read_number(path, *keys)) <= 0:
        raise BenchError(f'{path} must give "{".".join(keys)}" as a positive number; found {value}.')
    return value
