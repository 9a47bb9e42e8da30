"""`bench stress`: from the options to a measured test, and its verdict."""

from pathlib import Path

from bench.pipeline.session import Session
from bench.planning.selection import Selection
from bench.report import stress as rendering
from bench.schema.stress import Stress
from bench.stress.plan import StressOptions, plan_stress
from bench.support.console import notice


def stress(session: Session, selection: Selection, spec: str, options: StressOptions) -> tuple[Stress, Path]:
    """Check all that can be checked without torch, then test. Returns the record and its folder."""
    plan = plan_stress(session, selection, spec, options)

    from bench.stress.run import run

    return run(session, plan)


def conclude(record: Stress, folder: Path, fail_under: float | None) -> bool:
    """Say what the figures mean and which conditions retain too little. Returns whether the test is passed."""
    notice("\n".join([*rendering.notes(record), f"Plots and worst frames: {folder / 'index.html'}"]))
    if fail_under is None:
        return True
    failed = [one for one in record.conditions if one.retained is None or one.retained < fail_under]
    for one in failed:
        outcome = "has nothing to compare" if one.retained is None else f"retains {one.retained:.3f}"
        notice(f"Below --fail-under {fail_under:g}: {one.translator} at {rendering.fog(one)} {outcome}.")
    return not failed
