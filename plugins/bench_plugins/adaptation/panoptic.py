"""The classes and instances in a photo, from a DETR that was trained on COCO: an annotator for DESC."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench.errors import BenchError

SCORE = 0.8
SHORTER_SIDE = 368  # as in DESC's code. Small photos are enlarged: at half this size, DETR's boxes sit too low
LAST_THING = 90  # COCO's categories above this are stuff, such as road and sky

Maps = dict[str, np.ndarray]


def load(folder: Path, device: torch.device) -> Callable[[np.ndarray], Maps]:
    """A panoptic model, or in its place a detector.

    `class_ids` holds COCO's categories. `instance_ids` numbers the things from 1, the most confident first.
    """
    from transformers import AutoImageProcessor, DetrForObjectDetection, DetrForSegmentation
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    kinds = {"DetrForSegmentation": DetrForSegmentation, "DetrForObjectDetection": DetrForObjectDetection}
    try:
        name = next(iter(json.loads((folder / "config.json").read_bytes()).get("architectures") or ()), None)
        if name not in kinds:
            raise BenchError(f"Its architecture is {name}. Give a {' or a '.join(kinds)} that was trained on COCO.")
        processor = AutoImageProcessor.from_pretrained(folder)
        model, loading = kinds[name].from_pretrained(
            folder, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        raise BenchError(f"transformers cannot load it: {error}") from error
    if loading["missing_keys"]:
        raise BenchError(f"It has no weights for {min(loading['missing_keys'])}. Give a trained model.")
    model = model.to(device).eval()

    @torch.no_grad()
    def annotate(photo: np.ndarray) -> Maps:
        scale = SHORTER_SIDE / min(photo.shape[:2])
        height, width = (round(scale * side) for side in photo.shape[:2])
        options = {"size": {"height": height, "width": width}, "input_data_format": "channels_last"}
        outputs = model(**processor(photo, return_tensors="pt", **options).to(device))
        if name == "DetrForObjectDetection":
            (found,) = processor.post_process_object_detection(outputs, SCORE, [(height, width)])
            boxes, labels, scores = (found[key].cpu().numpy() for key in ("boxes", "labels", "scores"))
            return of_boxes(boxes, labels, scores, (height, width))
        (found,) = processor.post_process_panoptic_segmentation(
            outputs, SCORE, label_ids_to_fuse=set(), target_sizes=[(height, width)]
        )
        return of_segments(found["segmentation"].cpu().numpy(), found["segments_info"])

    return annotate


def of_segments(segmentation: np.ndarray, segments: Sequence[dict[str, Any]]) -> Maps:
    classes, instances = np.zeros((2, *segmentation.shape), int)
    for segment in segments:
        classes[segmentation == segment["id"]] = segment["label_id"]
    things = (segment for segment in segments if segment["label_id"] <= LAST_THING)
    for number, thing in enumerate(sorted(things, key=lambda thing: -thing["score"]), 1):
        instances[segmentation == thing["id"]] = number
    return {"class_ids": classes, "instance_ids": instances}


def of_boxes(boxes: np.ndarray, labels: np.ndarray, scores: np.ndarray, size: tuple[int, int]) -> Maps:
    """A class fills its box. An instance is the middle half of the box's width, which shows little background.

    A box that ends lower in the picture is taken to be nearer, and hides the others.
    """
    classes, instances = np.zeros((2, *size), int)
    numbers = 1 + np.argsort(np.argsort(-scores))
    for index in np.argsort(boxes[:, 3]):
        left, top, right, bottom = boxes[index].round().clip(min=0).astype(int)
        margin = (right - left) // 4
        classes[top:bottom, left:right], instances[top:bottom, left:right] = labels[index], 0
        instances[top:bottom, left + margin : right - margin] = numbers[index]
    return {"class_ids": classes, "instance_ids": instances}
