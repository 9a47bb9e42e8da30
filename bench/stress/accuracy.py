"""Accuracy against labels: depth and segmentation by the benchmarks' own scorers, and boxes by COCO's rules."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from pkgutil import resolve_name
from typing import Protocol

import torch
from pydantic import BaseModel, ValidationError

from bench import scoring
from bench.apply.footage import Footage
from bench.data.dataset import Frame
from bench.data.layouts import LAYOUTS
from bench.data.text import read_json
from bench.errors import BenchError, some
from bench.registry import Registry, explain
from bench.schema import scoring as schema
from bench.schema.stress import Kind
from bench.stress.perception import Detections, Seen
from bench.support.console import notice

METRICS: dict[Kind, tuple[str, ...]] = {
    "depth": ("d1", "abs_rel"),
    "segmentation": ("miou",),
    "detection": ("map", "map_50"),
}
"""The first is the main one, and is better when higher."""


class Tally(Protocol):
    def add(self, frame: Frame, seen: Seen) -> None: ...

    def metrics(self) -> dict[str, float | None]: ...


@dataclass
class Labels:
    protocol: str
    tally: Callable[[], Tally]


def dataset_labels(registry: Registry, footage: Footage, kind: Kind) -> Labels | None:
    """The dataset's own, under the default protocol of the benchmark that it was made for."""
    benchmarks = {name: one for name, one in registry.benchmarks.items() if one.task == kind}
    if footage.dataset is None or not benchmarks:
        return None
    roles = [role for layout in LAYOUTS if layout.recognise(footage.dataset.root) for role in layout.names]
    name = next((name for name, one in benchmarks.items() if one.data in roles), next(iter(benchmarks)))
    protocol_name, protocol = scoring.protocols(benchmarks[name])[0]
    frames = footage.stills.frames
    if unlabelled := [frame.name for frame in frames if not scoring.has(frame, protocol.reads)]:
        if len(unlabelled) < len(frames):
            notice(f"No accuracy is given, since some frames lack '{protocol.reads[0]}': {some(unlabelled, 3)}.")
        return None
    cap = f", up to {protocol.options['cap']:g} m" if "cap" in protocol.options else ""
    return Labels(f"the {protocol_name} protocol of {name}{cap}", lambda: Scored(protocol, frames, METRICS[kind]))


class Scored:
    def __init__(self, protocol: schema.Protocol, frames: Sequence[Frame], names: Sequence[str]) -> None:
        self.scorer, self.names = resolve_name(protocol.scorer)([protocol], scoring.Truth(frames)), names

    def add(self, frame: Frame, seen: Seen) -> None:
        self.scorer.add(frame, seen)

    def metrics(self) -> dict[str, float | None]:
        (result,) = self.scorer.results()
        return {name: result.metrics[name] for name in self.names}


class CocoImage(BaseModel):
    id: int | str
    file_name: str


class CocoBox(BaseModel):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: bool = False


class CocoCategory(BaseModel):
    id: int
    name: str


class Coco(BaseModel):
    images: list[CocoImage]
    annotations: list[CocoBox]
    categories: list[CocoCategory]


def coco_labels(path: Path, names: Sequence[str]) -> Labels:
    """Each frame is listed under its path below the input, or under an ending of that path which is its alone."""
    if find_spec("pycocotools") is None:
        raise BenchError("COCO mAP needs one more package: pip install pycocotools.")
    try:
        coco = Coco.model_validate(read_json(path))
    except ValidationError as error:
        raise BenchError(f"{path} is not a COCO annotation file: {explain(error)[:300]}") from error
    listed = {PurePosixPath(image.file_name.replace("\\", "/")).parts: image.id for image in coco.images}
    endings = {name: [tuple(name.split("/")[i:]) for i in range(name.count("/") + 1)] for name in names}
    ids = {name: next((listed[end] for end in ends if end in listed), None) for name, ends in endings.items()}
    uses = Counter(ids.values())
    if missing := [name for name, image in ids.items() if image is None or uses[image] > 1]:
        raise BenchError(
            f"{path} has no entry of its own for {some(missing, 3)}. List each under `images`, by its path."
        )
    boxes: dict[int | str | None, list[CocoBox]] = {image: [] for image in ids.values()}
    for box in coco.annotations:
        boxes.get(box.image_id, []).append(box)
    truth = {name: boxes[image] for name, image in ids.items()}
    categories = {key: one.id for one in coco.categories for key in (str(one.id), one.name.casefold())}
    return Labels("COCO's rules", lambda: Boxes(truth, categories))


class Boxes:
    def __init__(self, truth: dict[str, list[CocoBox]], categories: dict[str, int]) -> None:
        from torchmetrics.detection import MeanAveragePrecision

        self.truth, self.categories = truth, categories
        self.metric = MeanAveragePrecision(box_format="xywh")
        self.metric.warn_on_many_detections = False

    def add(self, frame: Frame, seen: Seen) -> None:
        if not isinstance(seen, Detections):
            raise BenchError("--labels holds boxes, and this model is no detector. Leave it out.")
        labels = torch.tensor([self.categories.get(label.casefold(), -1) for label in seen.labels], dtype=torch.long)
        corners = torch.from_numpy(seen.boxes)
        found = {
            "boxes": torch.cat([corners[:, :2], corners[:, 2:] - corners[:, :2]], 1),
            "scores": torch.from_numpy(seen.scores),
            "labels": labels,
        }
        boxes = self.truth[frame.name]
        true = {
            "boxes": torch.tensor([box.bbox for box in boxes]).reshape(-1, 4),
            "labels": torch.tensor([box.category_id for box in boxes], dtype=torch.long),
            "iscrowd": torch.tensor([box.iscrowd for box in boxes], dtype=torch.long),
        }
        self.metric.update([{key: value[labels >= 0] for key, value in found.items()}], [true])

    def metrics(self) -> dict[str, float | None]:
        computed = self.metric.compute()
        return {name: value if (value := computed[name].item()) >= 0 else None for name in METRICS["detection"]}
