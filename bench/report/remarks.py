"""Sentences about a score that its numbers do not show."""

from collections.abc import Mapping
from typing import Any

FLAGS = {
    "copies": "Its output is its input, nearly unchanged",
    "inverts": "Its output is a negative of its input",
    "ignores": "Its output does not follow its input",
}
FITTED = "fitted to the test labels, so it compares only with scores fitted in the same way"


def scaling(details: Mapping[str, Any]) -> str | None:
    """What median scaling did, if it was used. The spread is as monodepth2 prints it."""
    if "median_scale" not in details:
        return None
    spread = f", with a spread of {details['scale_spread']:.1%} over the frames" if "scale_spread" in details else ""
    return f"Median scaling multiplied its depths by a median of {details['median_scale']:.4g}{spread}."
