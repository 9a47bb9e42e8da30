"""`bench run`: each experiment of a file, as the comparison that it describes."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from bench import registry
from bench.commands.compare import compare
from bench.pipeline import experiments
from bench.pipeline.experiments import beside
from bench.pipeline.session import Session
from bench.planning.selection import Selection
from bench.report.differences import Comparison
from bench.schema.experiment import CompareOptions, Experiment

DEVICES = ("device", "devices")


def run(
    results: Path, file: str | Path, overrides: Mapping[str, Any], dry_run: bool, slurm: Mapping[str, Any] | None
) -> list[Comparison]:
    """`overrides` are keys of an experiment that win over the file's. Settings join the file's own."""
    path, found = experiments.find(file), []
    given = {name: value for name, value in overrides.items() if value is not None}
    if slurm is not None or given.keys() & DEVICES:
        given = dict.fromkeys(DEVICES) | given
    for written in experiments.read(path):
        experiment = written.model_copy(update=given | {"settings": written.settings | given.get("settings", {})})
        with registry.using(path.parent / Path(name).expanduser() for name in experiment.registry):
            session = Session(results, **_machine(experiment))
            experiment = _located(session, experiment, path.parent)
            selection = Selection(**experiment.part(*(field.name for field in fields(Selection))))
            options = CompareOptions(**experiment.part(*CompareOptions.model_fields))
            found += compare(session, selection, options, dry_run, experiment.devices, slurm)
    return found


def _machine(experiment: Experiment) -> dict[str, Any]:
    return {"device_name": experiment.device, **experiment.part("precision", "estimator")}


def _located(session: Session, experiment: Experiment, folder: Path) -> Experiment:
    """The experiment with its paths as seen from its file's folder."""
    datasets = session.catalog.paths()
    paths = experiment.part("source", "target", "test", "list")
    changes: dict[str, Any] = {name: beside(folder, text, datasets) for name, text in paths.items() if text}
    changes["methods"] = tuple(beside(folder, name, session.registry.methods) for name in experiment.methods)
    changes["settings"] = {
        key: beside(folder, value) if isinstance(value, str) and value.startswith(("./", "../")) else value
        for key, value in experiment.settings.items()
    }
    return experiment.model_copy(update=changes)
