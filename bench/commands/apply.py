"""`bench translate` and `bench predict`: from a method's name and INPUT to files."""

from pathlib import Path

from bench.apply import predict as predicting
from bench.apply import translate as translating
from bench.apply.choice import Choice, choose
from bench.apply.footage import Footage, as_filmed, open_footage
from bench.apply.outputs import Existing
from bench.pipeline.session import Session
from bench.planning.selection import Selection
from bench.schema.methods import Kind


def translate(
    session: Session,
    selection: Selection,
    method: str,
    spec: str,
    output: Path,
    *,
    run_id: str | None,
    split: str | None,
    strength: float,
    fov: float | None,
    mask: Path | None,
    full_resolution: bool,
    existing: Existing,
) -> None:
    """Translate INPUT, which `spec` names, with a run that predicts images."""
    choice = choose(session, method, selection, run_id, "image")
    footage = as_filmed(_footage(session, spec, choice, split), fov, mask)
    translating.translate(session, choice, footage, output.expanduser(), strength, full_resolution, existing)


def predict(
    session: Session,
    selection: Selection,
    method: str,
    spec: str,
    output: Path,
    *,
    run_id: str | None,
    split: str | None,
    file_format: str | None,
    ids: str | None,
    previews: bool,
    full_resolution: bool,
    existing: Existing,
) -> None:
    """Write depth or labels for INPUT, which `spec` names. Only labels have `ids`, so those pick such a run."""
    kinds: list[Kind] = ["classes"] if ids else ["depth", "classes"]
    choice = choose(session, method, selection, run_id, *kinds)
    label_ids = predicting.label_ids(session.registry, choice.config.classes, ids) if ids else None
    footage = _footage(session, spec, choice, split)
    predicting.predict(
        session, choice, footage, output.expanduser(), file_format, previews, full_resolution, existing, label_ids
    )


def _footage(session: Session, spec: str, choice: Choice, split: str | None) -> Footage:
    """INPUT for a run. Demo scenes have the size of those that it was trained on, if it was."""
    preset = choice.entry.preset if choice.entry.data else None
    return open_footage(session, spec, choice.entry.task, preset, split)
