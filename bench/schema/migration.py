"""Records of format 1, read as today's. Nothing is written, so a store that is read-only opens too."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bench.schema.methods import Settings
from bench.schema.records import Entry, Score, StageConfig


def has_first_format(results: Path) -> bool:
    """Whether the store has a stage of format 1, whose `config.json` names no format."""
    for path in results.glob("stages/*/config.json"):
        with suppress(OSError, ValueError, TypeError):  # whoever needs a damaged one names it
            if "format" not in json.loads(path.read_bytes()):
                return True
    return False


def score_ids(entry: Entry, siblings: Sequence[Entry], scores: Sequence[Score]) -> tuple[str, ...]:
    """Which of its last stage's scores belong to an entry of format 1, which named none.

    A command wrote the entry and then its scores. So where `siblings`, the entries of the same stage, include others
    on the same test photos, the entry's own scores are those written before the next of them. Else the newest counts.
    """
    test = entry.benchmark, entry.test and entry.test.id
    later = [
        other.created
        for other in siblings
        if (other.benchmark, other.test and other.test.id) == test and other.created > entry.created
    ]

    def preference(score: Score) -> tuple[object, ...]:
        own = entry.created <= score.created and all(score.created < moment for moment in later)
        return own, score.created

    candidates = sorted((score for score in scores if (score.benchmark, score.test.id) == test), key=preference)
    return tuple({score.slot: score.id for score in candidates}.values())


def gives_a_rate(entry: Entry) -> bool:
    return any(re.search(r"(^|[._])lr$", key) for key in entry.settings)


def true_settings(entry: Entry, stages: Sequence[StageConfig]) -> Settings:
    """The settings of an entry of format 1, with the preset's `lr_scale` wherever it multiplied a given rate."""
    scales: Settings = {}
    for stage in stages:
        given = {key.removeprefix(f"{stage.name}.") for key in entry.settings}
        rates = [key for key in stage.params if key in given and (key == "lr" or key.endswith("_lr"))]
        if rates and "lr_scale" not in given and stage.recipe.lr_scale != 1:
            scales["lr_scale" if len(stages) == 1 else f"{stage.name}.lr_scale"] = stage.recipe.lr_scale
    return dict(sorted((entry.settings | scales).items()))
