"""Carrying out a stress test, and writing its record, table, plot, worst frames and page."""

import csv
from pathlib import Path

from bench.apply.footage import Footage
from bench.apply.runner import Runner
from bench.data.video import frame_name
from bench.engine.model import Model
from bench.pipeline.session import Session
from bench.report import page
from bench.schema.stress import Stress, WorstFrame
from bench.store import as_cell, write_record
from bench.stress import perception, pictures
from bench.stress.accuracy import METRICS, coco_labels
from bench.stress.setup import CONTROL, Setup, is_function
from bench.stress.trial import Trial
from bench.support.files import atomic, digest, write_text


def run(session: Session, setup: Setup, every: int, boxes: Path | None, full_resolution: bool) -> tuple[Stress, Path]:
    """The same test again takes the place of the earlier one."""
    footage = setup.footage
    labels = coco_labels(boxes, _names(footage, every)) if boxes else None
    if isinstance(setup.model, str):
        name = setup.model
        perceive = perception.function(name) if is_function(name) else perception.detector(name, session.device)
    else:
        name = f"{setup.model.entry.label} ({setup.model.entry.task}, run {setup.model.config.id})"
        perceive = Model.load(setup.model.config, session.store, session.device)
    runners = [(Runner(session, choice, full_resolution), strengths) for choice, strengths in setup.translators]
    trial = Trial(session, footage, perceive, runners, labels)
    trial.run(every)
    assert trial.kind

    arms = [[arm.choice.config.id, arm.choice.depth and arm.choice.depth.id, arm.strength] for arm in trial.arms]
    key = digest([str(footage.path.resolve()), footage.split, name, arms, every, str(boxes), full_resolution])
    folder = session.store.root / "stress" / key
    stress = Stress(
        id=key,
        input=footage.dataset.name if footage.dataset else footage.path.resolve().name,
        model=name,
        kind=trial.kind,
        frames=trial.frames,
        measure="accuracy" if trial.labels else "agreement",
        main=METRICS[trial.kind][0] if trial.labels else None,
        protocol=trial.labels.protocol if trial.labels else None,
        clear=trial.clear.metrics() if trial.clear else {},
        conditions=list(trial.conditions()),
        worst=[
            WorstFrame(
                frame=one.frame,
                translator=one.arm.choice.name,
                strength=one.arm.strength,
                agreement=one.agreement,
                picture=f"worst-{rank}.jpg",
            )
            for rank, one in enumerate(trial.worst, start=1)
        ],
    )
    for old in folder.glob("worst-*.jpg"):
        old.unlink()
    for frame, worst in zip(stress.worst, trial.worst, strict=True):
        with atomic(folder / frame.picture) as partial:
            worst.picture.save(partial, quality=88)
    pictures.plot(stress, CONTROL, folder / stress.plot)
    with atomic(folder / "table.csv") as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(as_cell, row) for row in stress.table())
    write_text(folder / "index.html", page.render_stress(stress, folder))
    write_record(stress, folder / "summary.json")
    return stress, folder


def _names(footage: Footage, every: int) -> list[str]:
    clips = [frame_name(movie.name, index) for movie in footage.movies for index in sorted(movie.tested(every))]
    return [frame.name for frame in footage.stills.frames] + clips
