"""Scores for predictions made elsewhere, which are checked before they are believed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from bench.data.checks import SOURCES, missing_files
from bench.data.dataset import Frame
from bench.errors import BenchError, some
from bench.metrics.saved import Form, open_saved
from bench.metrics.units import check_metres
from bench.schema.methods import Kind
from bench.schema.scoring import Protocol
from bench.scoring import Result, Truth, has, score
from bench.support.console import notice, track


def score_saved(
    path: Path, kind: Kind, protocols: dict[str, Protocol], truth: Truth, form: Form, left_out: Collection[str] = ()
) -> list[tuple[str, Protocol, Result]]:
    """The first protocol must find its ground truth. Any other that does not is left out, with a notice.

    The frames in `left_out` have a prediction, and are not scored.
    """
    if not truth.frames:
        raise BenchError("The test set has no frames. `bench data check` shows what was found.")
    usable: dict[str, Protocol] = {}
    for name, protocol in protocols.items():
        if not (lack := _lack(protocol, truth.frames)):
            usable[name] = protocol
        elif usable:
            notice(f"Leaving out the protocol '{name}': it needs {lack}")
        else:
            raise BenchError(f"The protocol '{name}' needs {lack}")
    chosen = list(usable.values())
    needed = [frame for frame in truth.frames if any(not one.partial or has(frame, one.reads) for one in chosen)]
    read = open_saved(path, kind, truth.frames, needed, len(truth.predicted_classes or truth.classes), form)
    needed = [frame for frame in needed if frame.name not in left_out]
    truth = replace(truth, frames=needed)
    if kind == "depth":
        check_metres(chosen, truth, read)
    results = score(chosen, truth, map(read, track(needed, "Scoring", len(needed))))
    return list(zip(usable, chosen, results, strict=True))


def _lack(protocol: Protocol, frames: Sequence[Frame]) -> str | None:
    if protocol.partial and any(has(frame, protocol.reads) for frame in frames):
        return None
    for field in protocol.reads:
        if any(field not in frame.fields for frame in frames):
            return f"'{field}', which this test set does not have. {SOURCES.get(field, 'Choose another with --test.')}"
        if missing := missing_files(frames, field):
            return f"files for '{field}', and {len(missing):,} are missing: {some(missing, 1)}. Add them."
    return None
