"""An MLflow run for each stage. The client's own variables, such as MLFLOW_TRACKING_URI, say where it goes."""

import math
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")  # read on import

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from bench_plugins.loggers import series


def record(event: str, folder: Path, values: Mapping[str, float], settings: Mapping[str, Any]) -> None:
    client = MlflowClient()
    run, now = _run_id(client, folder), int(time.time() * 1000)
    figures = {name: value for name, value in series(event, values).items() if math.isfinite(value)}
    metrics = [Metric(_key(name), value, now, int(values["step"])) for name, value in figures.items()]
    params = []
    if event in ("start", "score"):
        stored = client.get_run(run).data.params  # these never change, and two rows may share a stage
        params = [Param(_key(name), str(value)) for name, value in settings.items() if _key(name) not in stored]
    client.log_batch(run, metrics, params)
    if event == "preview":
        client.log_artifact(run, str(folder / "preview.png"))
    if event in ("finish", "score"):
        client.set_terminated(run)


def _run_id(client: MlflowClient, folder: Path) -> str:
    """The stage's run, which a resumed stage and its scores continue."""
    known = folder / "mlflow_id.txt"
    if not known.exists():
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "bench")
        found = client.get_experiment_by_name(name)
        run = client.create_run(found.experiment_id if found else client.create_experiment(name), run_name=folder.name)
        known.write_text(run.info.run_id, encoding="utf-8")
    return known.read_text(encoding="utf-8")


def _key(name: str) -> str:
    """The name in the characters that MLflow takes."""
    return re.sub(r"[^\w ./-]", "_", name)
