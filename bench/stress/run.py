"""Carrying out a stress test, and writing its record, tables, plots, worst frames and page."""

import csv
from collections.abc import Sequence
from pathlib import Path

from bench.apply.choice import Choice
from bench.apply.runner import Runner
from bench.engine.model import Model
from bench.pipeline.session import Session
from bench.report import page
from bench.report.stress import halving_rows, loss_rows, table
from bench.schema.data import Optics
from bench.schema.stress import Stress, WorstFrame
from bench.store import as_cell, write_record
from bench.stress import perception, plots
from bench.stress.accuracy import METRICS
from bench.stress.detection import TrueBoxes
from bench.stress.losses import halvings
from bench.stress.measure import StressTest
from bench.stress.plan import StressPlan, is_function
from bench.support.console import legible
from bench.support.files import atomic, digest, write_text


def run(session: Session, plan: StressPlan) -> tuple[Stress, Path]:
    """Measure and write a test. Returns its record and its folder, which the same test again replaces."""
    footage, options = plan.footage, plan.options
    truth = TrueBoxes(plan.boxes) if plan.boxes else None
    name, perceive = _model(session, plan.model, footage.optics)
    runners = [
        (Runner(session, choice, footage, options.full_resolution), strengths) for choice, strengths in plan.translators
    ]
    model_run = plan.model if isinstance(plan.model, Choice) else None
    test = StressTest(session, footage, perceive, model_run, runners, truth)
    test.measure(options.every)
    assert test.kind
    classes = truth.matches() if truth else {}
    results = list(test.conditions())
    clear_losses = test.clear_losses.losses() if test.kind == "detection" else []
    series = [[one for one in results if one.translator == choice.name] for choice, _ in plan.translators[1:]]
    halved = [halving for own in series for halving in halvings(clear_losses, own)]
    depth = test.ranging.choice.depth if test.ranging and clear_losses else None

    conditions = [[one.choice.config.id, one.choice.depth and one.choice.depth.id, one.strength] for one in test.totals]
    frames = [str(footage.path.resolve()), footage.split, footage.dataset and footage.dataset.name, options.every]
    frames += [f"{name} {value}" for name, value in (("fov", options.fov), ("mask", options.mask)) if value]
    key = digest([frames, name, conditions, str(options.labels), options.full_resolution, *options.rename.items()])
    folder = session.store.root / "stress" / key
    stress = Stress(
        id=key,
        input=legible(footage.dataset.name if footage.dataset else footage.path.resolve().name),
        model=name,
        kind=test.kind,
        frames=test.frames,
        measure="accuracy" if test.labels else "agreement",
        main=METRICS[test.kind][0] if test.labels else None,
        protocol=test.labels.protocol if test.labels else None,
        clear=test.clear.metrics() if test.clear else {},
        conditions=results,
        worst=[
            WorstFrame(
                frame=one.frame,
                translator=one.totals.choice.name,
                strength=one.totals.strength,
                visibility_m=one.totals.visibility_m,
                agreement=one.agreement,
                picture=f"worst-{rank}.jpg",
            )
            for rank, one in enumerate(test.worst, start=1)
        ],
        classes=classes,
        clear_losses=clear_losses,
        halvings=halved,
        distances=depth.label if depth else None,
        recall_plot="recall.png" if halved else None,
    )
    for old in [*folder.glob("worst-*.jpg"), *folder.glob("recall.png"), *folder.glob("*.csv")]:
        old.unlink()
    for frame, worst in zip(stress.worst, test.worst, strict=True):
        with atomic(folder / frame.picture) as partial:
            worst.picture.save(partial, quality=88)
    plots.overall(stress, folder / stress.plot)
    if stress.recall_plot:
        plots.recall(stress, folder / stress.recall_plot)
    _write_csv(folder / "table.csv", table(stress))
    if clear_losses:
        _write_csv(folder / "losses.csv", loss_rows(stress))
        _write_csv(folder / "halvings.csv", halving_rows(stress))
    write_text(folder / "index.html", page.render_stress(stress, folder))
    write_record(stress, folder / "summary.json")
    return stress, folder


def _write_csv(path: Path, rows: Sequence[Sequence[object]]) -> None:
    with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(as_cell, row) for row in rows)


def _model(session: Session, model: Choice | str, optics: Optics) -> tuple[str, perception.Perceive]:
    """The model's name, and the model as a function of a photo."""
    if isinstance(model, Choice):
        name = f"{model.entry.label} ({model.entry.task}, run {model.config.id})"
        return name, Model.load(model.config, session.store, session.device, optics=optics)
    return model, perception.function(model) if is_function(model) else perception.detector(model, session.device)
