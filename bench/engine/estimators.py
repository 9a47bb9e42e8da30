"""Depth estimators: a transformers model such as Depth Anything, or a depth method trained here."""

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np
import torch
import torch.nn.functional as F

from bench.data.dataset import Field, Frame
from bench.data.guide import estimated_fields
from bench.data.resize import resize_photo
from bench.engine.device import Device
from bench.engine.feed import to_view, with_camera
from bench.engine.inference import evaluating, finite
from bench.engine.predictor import Predictor
from bench.engine.pretrained import pretrained
from bench.errors import BenchError
from bench.metrics.precision import true_float32
from bench.planning import depth_maps, depth_sources
from bench.schema.data import typical_camera
from bench.schema.records import DepthSource
from bench.store import Store
from bench.support.console import track
from bench.support.files import atomic
from bench.support.locks import locked

Estimate = Callable[[np.ndarray], np.ndarray]
"""From a uint8 photo to float32 inverse depth of the same size."""

KEPT_SIDE = 512  # estimates are stored with their shorter side at most this long, about the models' own resolution


def estimator(source: DepthSource, store: Store, device: Device) -> Estimate:
    stored = _of_plugin if source.kind == "plugin" else _trained
    inverse = pretrained(source, device) if source.kind == "model" else stored(source, store, device)

    @true_float32()
    def estimate(photo: np.ndarray) -> np.ndarray:
        return F.interpolate(inverse(photo).float(), photo.shape[:2], mode="bilinear")[0, 0].cpu().numpy()

    return estimate


def _trained(source: DepthSource, store: Store, device: Device) -> Callable[[np.ndarray], torch.Tensor]:
    if (folder := store.find(source.spec)) is None:
        raise BenchError(f"The depth run {source.label} is no longer in {store.root}.")
    config = folder.config().model_copy(update={"kind": "depth"})  # which format 1 does not record
    predictor = device.place(Predictor.load(config, store))
    guide = estimator(config.depth, store, device) if config.depth else None

    def inverse(photo: np.ndarray) -> torch.Tensor:
        image = resize_photo(photo, predictor.size)
        arrays = {"image": image[None].copy()}
        if guide and config.depth:
            maps = estimated_fields(predictor.depth_fields, guide(image), image, config.depth)
            arrays |= {name: values[None, ..., None] for name, values in maps.items()}
        view = with_camera(to_view(arrays, device), typical_camera(*photo.shape[:2]), device)
        with evaluating(predictor):
            return 1 / finite(predictor.network(view)).clamp(min=1)

    return inverse


def _of_plugin(source: DepthSource, store: Store, device: Device) -> Callable[[np.ndarray], torch.Tensor]:
    estimate = depth_sources.plugin_estimator(source, store, device.where)
    return lambda photo: torch.from_numpy(estimate(photo))[None, None]


def fill(source: DepthSource, frames: Sequence[Frame], store: Store, device: Device) -> None:
    """Estimate the depth of each picture that the frames' guides need and the cache lacks, or holds damaged."""
    if not source.estimated:
        return
    # In the frames' order, so that a video is decoded once.
    pictures = dict.fromkeys(
        frame.fields[picture] for frame in frames for name, picture in depth_maps.FIELDS.items() if name in frame.fields
    )
    files = dict(zip(pictures, depth_maps.estimate_files(source, list(pictures)), strict=True))
    if not (missing := {file: picture for picture, file in files.items() if not _intact(file)}):
        return
    with locked(depth_maps.estimate_folder(source) / "lock"):
        if missing := {file: picture for file, picture in missing.items() if not _intact(file)}:
            _estimate(source, missing, estimator(source, store, device))


def _estimate(source: DepthSource, missing: dict[Path, Field], estimate: Estimate) -> None:
    for file, picture in track(missing.items(), f"Depth from {source.label}", len(missing)):
        inverse = torch.from_numpy(estimate(picture.read()))[None, None]
        shrunk = F.interpolate(inverse, scale_factor=min(KEPT_SIDE / min(inverse.shape[2:]), 1), mode="area")
        values = shrunk[0, 0].numpy().astype(np.float16)
        with atomic(file) as partial, partial.open("wb") as stream:
            np.save(stream, values)
            stream.write(_checksum(values))


def _checksum(values: np.ndarray) -> bytes:
    """A checksum of the array. It follows the array in its file, where NumPy does not look."""
    return zlib.crc32(values.tobytes(), zlib.crc32(f"{values.dtype.str}{values.shape}".encode())).to_bytes(4)


def _intact(file: Path) -> bool:
    """Whether the file holds its whole array, as one that has lost only its checksum does."""
    try:
        with file.open("rb") as stream:
            return _checksum(np.lib.format.read_array(stream)).startswith(stream.read())
    except (FileNotFoundError, ValueError, TypeError, SyntaxError, TokenError):
        return False
