"""The names that people give to the folders and lists of a split."""

import re
from collections.abc import Collection
from typing import Literal

SplitName = Literal["train", "test", "val"]

WORDS: dict[SplitName, str] = {"train": "train(ing)?", "test": "test(ing)?", "val": "val(id(ation)?)?|eval(uation)?"}
ENDING = r"([-_ ]?(set|data|split|list|images|imgs?|\d{4}))?"
PATTERNS = {split: re.compile(f"({word}){ENDING}", re.IGNORECASE) for split, word in WORDS.items()}


def split_named(name: str) -> SplitName | None:
    """The split that a name such as `Training`, `test_set` or `val2017` stands for."""
    return next((split for split, pattern in PATTERNS.items() if pattern.fullmatch(name)), None)


def tested_on(found: Collection[SplitName | None]) -> SplitName | None:
    """Which of the found splits is the test split: `val` only for want of `test`."""
    if "test" in found:
        return "test"
    return "val" if "val" in found else None
