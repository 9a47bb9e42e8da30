"""What describes an image: statistics of its appearance, or a pretrained network's features."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from bench.data.resize import resize_photo
from bench.metrics import appearance
from bench.metrics.precision import true_float32
from bench.metrics.weights import DINOV2
from bench.scoring import Weights

SMALL_OUTPUT = 128  # up to this many pixels a side, DINOv2 sees half its usual size


class Extractor(ABC):
    size: tuple[int, int]
    """That of the outputs being scored."""

    @property
    @abstractmethod
    def recipe(self) -> dict[str, Any]:
        """How the features are computed. Distances compare only where this is equal."""

    @abstractmethod
    def __call__(self, photos: Sequence[np.ndarray]) -> np.ndarray:
        """uint8 H x W x 3 photos of one size to features, a row for each."""


class Appearance(Extractor):
    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size

    @property
    def recipe(self) -> dict[str, Any]:
        return {"version": appearance.VERSION, "size": "{}x{}".format(*appearance.measured_size(self.size))}

    def __call__(self, photos: Sequence[np.ndarray]) -> np.ndarray:
        return np.array([appearance.describe(resize_photo(photo, self.size)) for photo in photos])


class Network(Extractor):
    name: ClassVar[str]
    resize: str

    def __init__(self, weights: Weights, size: tuple[int, int], device: str) -> None:
        self.weights = weights
        self.size = size
        self.device = device

    @property
    def recipe(self) -> dict[str, Any]:
        return {
            "extractor": self.name,
            "weights_sha256": self.weights.sha256,
            "resize": self.resize,
            "reference_size": list(self.size),
        }

    def __call__(self, photos: Sequence[np.ndarray]) -> np.ndarray:
        with torch.inference_mode(), true_float32():
            return self.features(photos).cpu().numpy().copy()  # a view would keep every token alive

    @abstractmethod
    def features(self, photos: Sequence[np.ndarray]) -> torch.Tensor: ...

    def batch(self, photos: Sequence[np.ndarray]) -> torch.Tensor:
        return torch.from_numpy(np.stack(photos)).to(self.device).permute(0, 3, 1, 2)


class Inception(Network):
    name = "torch-fidelity inception-v3-compat, 2048"
    resize = "299x299, TensorFlow 1 bilinear"

    def features(self, photos: Sequence[np.ndarray]) -> torch.Tensor:
        return _inception(self.weights, self.device)(self.batch(photos))[0]


class Dinov2(Network):
    name = f"timm {DINOV2}, class token"

    def __init__(self, weights: Weights, size: tuple[int, int], device: str) -> None:
        super().__init__(weights, size, device)
        self.side = 112 if max(size) <= SMALL_OUTPUT else 224
        self.resize = f"{self.side}x{self.side}, Pillow bicubic"

    def features(self, photos: Sequence[np.ndarray]) -> torch.Tensor:
        batch = self.batch([resize_photo(photo, (self.side, self.side)) for photo in photos])
        return _dinov2(self.weights, self.side, self.device)(batch / 255)


def unload() -> None:
    """Drop the networks that are kept from one score to the next."""
    _inception.cache_clear()
    _dinov2.cache_clear()


@lru_cache(maxsize=1)
def _inception(weights: Weights, device: str) -> nn.Module:
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    # torch-fidelity unpickles whatever it is given, so it gets a copy that is known to hold only tensors.
    tensors = io.BytesIO()
    torch.save(torch.load(weights.path, map_location="cpu", weights_only=True), tensors)
    tensors.seek(0)
    return FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], tensors).to(device)


@lru_cache(maxsize=1)
def _dinov2(weights: Weights, side: int, device: str) -> nn.Module:
    import timm
    from safetensors.torch import load_file
    from torchvision.transforms import Normalize

    overlay = {"state_dict": load_file(weights.path)}
    network = timm.create_model(DINOV2, pretrained=True, pretrained_cfg_overlay=overlay, img_size=side)
    normalise = Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"])
    return nn.Sequential(normalise, network).eval().to(device)
