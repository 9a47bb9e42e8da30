"""The transformers depth models that can be used, and what each one's output means.

A model's configuration does not say whether a large value is near or far, so only the types listed here are accepted.
"""

import json
from collections.abc import Callable, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Any

from bench.errors import BenchError
from bench.schema.data import KITTI_CAMERA
from bench.schema.records import DepthSource

Config = Mapping[str, Any]
MODEL_VERSION = "v2"  # raise it when `engine.pretrained` gives other estimates from the same weights


class Output(Enum):
    """What a model gives, after its image processor's post-processing."""

    INVERSE = auto()
    """Inverse depth, of unknown scale and shift."""
    UNSCALED = auto()
    """Depth, of unknown scale."""
    METRES = auto()


def _depth_anything(config: Config) -> Output:
    return Output.METRES if config.get("depth_estimation_type") == "metric" else Output.INVERSE


def _dpt(config: Config) -> Output | None:
    """The MiDaS models give inverse depth. Heads on other backbones, such as DINOv2's, may give depth."""
    backbone = (config.get("backbone_config") or {}).get("model_type") or config.get("backbone")
    return Output.INVERSE if backbone in (None, "bit", "beit", "swinv2") else None


def _glpn(config: Config) -> Output:
    """It gives a share of `max_depth`, which transformers left at NYU's 10 m when it converted the KITTI weights."""
    return Output.UNSCALED if config.get("max_depth", 10) == 10 else Output.METRES


def _depth_pro(config: Config) -> Output:
    """Its scale comes from the field of view, which only a model with that head estimates."""
    return Output.METRES if config.get("use_fov_model") else Output.UNSCALED


OUTPUTS: dict[str, Callable[[Config], Output | None]] = {
    "depth_anything": _depth_anything,
    "depth_pro": _depth_pro,
    "dpt": _dpt,
    "glpn": _glpn,
    "zoedepth": lambda _: Output.METRES,
}
ACCEPTED = "Depth Anything, Depth Pro, DPT (the MiDaS models), GLPN or ZoeDepth"


def _config(folder: Path, spec: str) -> Config:
    try:
        return dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise BenchError(f"The config.json of '{spec}' is damaged ({error}). Fetch the model again.") from error


def calibration_of(folder: Path, spec: str) -> dict[str, float | None]:
    """A metric model's `range_m` and `focal_y`, where its configuration tells them.

    Models that end at 80 m have learnt their metres from KITTI or Virtual KITTI. Depth Pro estimates the lens itself.
    """
    config = _config(folder, spec)
    heads = config.get("bin_configurations") or [config]
    range_m = max(head.get("max_depth") or 0 for head in heads) or None
    return {"range_m": range_m, "focal_y": KITTI_CAMERA.focal_y if range_m == 80 and len(heads) == 1 else None}


def output_of(folder: Path, spec: str) -> Output:
    """What the model in this folder gives. `spec` is the user's name for it."""
    config = _config(folder, spec)
    model_type, classes = config.get("model_type"), config.get("architectures")
    if classes and not classes[0].endswith("ForDepthEstimation"):
        raise BenchError(f"'{spec}' is a {classes[0]}, which estimates no depth. Give a model of {ACCEPTED}.")
    output = OUTPUTS[model_type](config) if model_type in OUTPUTS else None
    if output is None:
        raise BenchError(
            f"It is not known whether '{spec}', of type {model_type}, gives depth or inverse depth. Give a model of "
            f"{ACCEPTED}, or declare this one as a plugin's depth source."
        )
    return output


def outdated(source: DepthSource) -> bool:
    """Whether this is a stored run's model, whose id stands for estimates that are no longer made."""
    return source.kind == "model" and not source.id.endswith(f"-{MODEL_VERSION}")
