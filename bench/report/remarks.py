"""Sentences about a score that its numbers do not show."""

from collections.abc import Mapping
from typing import Any

FLAGS = {
    "copies": "Its output is its input, nearly unchanged",
    "inverts": "Its output is a negative of its input",
    "ignores": "Its output does not follow its input",
    "tints": "Its output has a colour cast that neither its input nor the target images have",
}
FITTED = "fitted to the test labels, so it compares only with scores fitted in the same way"
MADE_ELSEWHERE = (
    "Predicted elsewhere and scored here. Its training data, which may include the test frames' drives, and its "
    "budget are unknown, so it is not ranked."
)
NOT_MEASURED = "Not measured."
IDENTICAL = "identical"
ABOUT_THE_DATA = {
    "absent from the ground truth": "The class is absent from the ground truth.",
    "No test image has an aligned twin": "Not measured, since no test image has an aligned twin.",
}
"""Footnotes, by how a scorer's note starts. Other notes may hold errors and paths, which are not for readers."""


def footnote(note: str) -> str:
    """What a table says where a scorer gave this note in place of a value."""
    if note.startswith(IDENTICAL):
        return f"The images are {note}, so the PSNR is infinite."
    return next((text for start, text in ABOUT_THE_DATA.items() if note.startswith(start)), NOT_MEASURED)


def scaling(details: Mapping[str, Any]) -> str | None:
    """What median scaling did, if it was used. The spread is as monodepth2 prints it."""
    if "median_scale" not in details:
        return None
    spread = f", with a spread of {details['scale_spread']:.1%} over the frames" if "scale_spread" in details else ""
    return f"Median scaling multiplied its depths by a median of {details['median_scale']:.4g}{spread}."
