"""Inverse depth from a transformers model."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bench.data.resize import resize_photo
from bench.engine.device import Device
from bench.errors import BenchError
from bench.planning import depth_sources
from bench.planning.depth_models import Output, output_of
from bench.schema.records import DepthSource
from bench.support.hub import model_folder

NEAREST = {Output.METRES: 1.0, Output.UNSCALED: 0.01}  # nearer values would swamp the range of inverse depth
SMALLEST_SIDE = 32  # GLPN rounds each side down to a multiple of this
FEWEST_PATCHES = 8


def pretrained(source: DepthSource, device: Device) -> Callable[[np.ndarray], Tensor]:
    """From a uint8 photo to 1 x 1 x h x w inverse depth, which covers the photo and nothing else."""
    from transformers import AutoImageProcessor, AutoModelForDepthEstimation
    from transformers.utils import logging

    logging.disable_progress_bar()
    folder = model_folder(source.spec)
    depth_sources.refuse_misread(source)
    output = output_of(folder, source.spec)
    try:
        processor = AutoImageProcessor.from_pretrained(folder)
        model = AutoModelForDepthEstimation.from_pretrained(folder, use_safetensors=True, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise BenchError(f"'{source.spec}' is not a depth model that transformers can load: {error}") from error
    model = model.to(device.where).eval()

    @torch.no_grad()
    def inverse(photo: np.ndarray) -> Tensor:
        photo = _large_enough(photo)
        size = photo.shape[0], photo.shape[1]
        options = _processor_options(model.config, processor, size)
        pixels = processor(photo.copy(), return_tensors="pt", input_data_format="channels_last", **options).pixel_values
        predicted = _post_processed(model.config, processor, model(pixels.to(device.where)), size)[None, None]
        return predicted if output is Output.INVERSE else 1 / predicted.clamp(min=NEAREST[output])

    return inverse


def _large_enough(photo: np.ndarray) -> np.ndarray:
    height, width = photo.shape[:2]
    factor = math.ceil(SMALLEST_SIDE / min(height, width))
    return resize_photo(photo, (factor * height, factor * width)) if factor > 1 else photo


def _processor_options(config: Any, processor: Any, size: tuple[int, int]) -> dict[str, Any]:
    """Bring the shorter side to Depth Anything's size, as its authors do. Its processor would shrink a wide photo."""
    if config.model_type == "dpt":
        return {"do_pad": False}  # its post-processing would leave the padding in
    if config.model_type != "depth_anything":
        return {}
    patch = config.patch_size
    # A thumbnail enlarged to the model's usual 518 pixels would cost as much as a photo, and show no more.
    doubled = max(math.ceil(2 * min(size) / patch), FEWEST_PATCHES)
    patches = min(doubled, round(processor.size["height"] / patch))
    height, width = (patch * round(patches * side / min(size)) for side in size)
    return {"size": {"height": height, "width": width}, "keep_aspect_ratio": False, "do_pad": False}


def _post_processed(config: Any, processor: Any, outputs: Any, size: tuple[int, int]) -> Tensor:
    """The model's map without padding and in its final unit.

    Post-processors enlarge bicubically, which overshoots at the skyline to depths below zero. So they are told the
    photo's size only where they need it.
    """
    if config.model_type == "zoedepth":
        (result,) = processor.post_process_depth_estimation(outputs, source_sizes=[size])
        return result["predicted_depth"].clamp(min=outputs.predicted_depth.min())
    sizes = [size] if config.model_type == "depth_pro" else None  # it scales by the width, and enlarges bilinearly
    (result,) = processor.post_process_depth_estimation(outputs, target_sizes=sizes)
    return result["predicted_depth"]
