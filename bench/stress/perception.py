"""The models under test, as functions of a photo: a run of this store, a detector, or the user's own function."""

import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from runpy import run_path
from typing import Any, NamedTuple

import numpy as np
import torch

from bench.data.resize import resize_map
from bench.engine.device import Device
from bench.errors import BenchError
from bench.metrics.precision import true_float32
from bench.schema.stress import ModelKind
from bench.support.hub import model_folder

RETURNS = (
    "Return float depth in metres (height x width), integer classes from 0 to 255 (height x width), or a dictionary "
    "with boxes (N x 4: left, top, right and bottom in pixels), scores and labels."
)


class Detections(NamedTuple):
    boxes: np.ndarray
    """N x 4: left, top, right and bottom, in pixels."""
    scores: np.ndarray
    labels: np.ndarray
    """Names, or category ids, as text."""

    def above(self, score: float) -> "Detections":
        """The boxes with at least this score, the most confident first."""
        order = np.argsort(-self.scores, kind="stable")[: np.count_nonzero(self.scores >= score)]
        return Detections(self.boxes[order], self.scores[order], self.labels[order])


ModelOutput = np.ndarray | Detections
Perceive = Callable[[np.ndarray], ModelOutput]


def kind_of(output: ModelOutput) -> ModelKind:
    """The kind of model that gives this output. A user's function declares none."""
    return "detection" if isinstance(output, Detections) else "depth" if output.dtype.kind == "f" else "segmentation"


def detector(spec: str, device: Device) -> Perceive:
    """A transformers object detector, by its hub id or folder."""
    from transformers import AutoImageProcessor, AutoModelForObjectDetection
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    folder = model_folder(spec)
    try:
        processor = AutoImageProcessor.from_pretrained(folder)
        model, loading = AutoModelForObjectDetection.from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise BenchError(f"'{spec}' is not an object detector that transformers can load: {reason}") from error
    if loading["missing_keys"]:
        raise BenchError(f"'{spec}' has no weights for {min(loading['missing_keys'])}. Give a trained object detector.")
    model = model.to(device.where, memory_format=torch.channels_last).eval()

    def detect(photo: np.ndarray) -> Detections:
        inputs = processor(photo.copy(), return_tensors="pt", input_data_format="channels_last").to(device.where)
        with torch.no_grad(), true_float32():
            (found,) = processor.post_process_object_detection(model(**inputs), 0.0, [photo.shape[:2]])
        names = [model.config.id2label[label] for label in found["labels"].tolist()]
        return Detections(_array(found["boxes"]), _array(found["scores"]), np.array(names, str))

    return detect


def function(spec: str) -> Perceive:
    """The user's function: `FILE.py:NAME`, or `MODULE:NAME` for a module that is installed or in the working folder."""
    where, _, name = spec.rpartition(":")
    file = Path(where).expanduser()
    sys.path.append(str(file.absolute().parent if file.suffix == ".py" else Path.cwd()))
    try:
        own = run_path(str(file))[name] if file.suffix == ".py" else resolve_name(spec)
    except Exception as error:
        raise BenchError(f"--model {spec} cannot be loaded: {error!r}. Give FILE.py:NAME or MODULE:NAME.") from error

    def perceive(photo: np.ndarray) -> ModelOutput:
        try:
            returned = own(photo.copy())
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise BenchError(f"{spec} raised {error!r} in {place.filename}, line {place.lineno}.") from error
        try:
            return _detections(returned) if isinstance(returned, Mapping) else _map(returned, photo)
        except (KeyError, TypeError, ValueError) as error:
            raise BenchError(f"What {spec} returned cannot be used ({error}). {RETURNS}") from error

    return perceive


def _array(values: Any) -> np.ndarray:
    """An array or tensor as a new array, since a function may fill the same buffer at its next call."""
    return np.array(values.detach().cpu().numpy() if isinstance(values, torch.Tensor) else values)


def _detections(returned: Mapping[str, Any]) -> Detections:
    boxes, scores = (_array(returned[key]).astype(np.float32) for key in ("boxes", "scores"))
    labels = _array(returned["labels"])
    labels = (labels.astype(int) if labels.dtype.kind == "f" else labels).astype(str)
    boxes = boxes.reshape(len(scores), 4)
    if labels.shape != scores.shape or not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any():
        raise ValueError("its boxes are not one pair of corners for each score and label")
    return Detections(boxes, scores, labels)


def _map(returned: Any, photo: np.ndarray) -> np.ndarray:
    values = _array(returned).squeeze()
    if values.ndim != 2 or values.dtype.kind not in "fiub":
        raise ValueError(f"it is {values.dtype} of shape {values.shape}")
    depth = values.dtype.kind == "f"
    if not np.isfinite(values).all() or values.min() < 0 or (not depth and values.max() > 255):
        raise ValueError(f"its values go from {values.min()} to {values.max()}")
    return resize_map(values.astype(np.float32 if depth else np.uint8), (photo.shape[0], photo.shape[1]))
