"""PSNR and SSIM of two uint8 H x W x 3 images."""

import math

import numpy as np
import torch
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from bench.metrics.precision import true_float32

WINDOW = 11


def psnr(first: np.ndarray, second: np.ndarray) -> float | None:
    """In dB, or None for identical images, whose PSNR is infinite."""
    value = peak_signal_noise_ratio(_tensor(first, "cpu"), _tensor(second, "cpu"), data_range=1.0).item()
    return value if math.isfinite(value) else None


def ssim(first: np.ndarray, second: np.ndarray, device: str = "cpu") -> float:
    """Wang et al. (2004): the mean over the colours and over the windows that lie wholly inside the image."""
    with torch.inference_mode(), true_float32():
        _, windows = structural_similarity_index_measure(
            _tensor(first, device), _tensor(second, device), data_range=1.0, return_full_image=True
        )
    margin = WINDOW // 2
    return windows[..., margin:-margin, margin:-margin].mean().item()


def _tensor(photo: np.ndarray, device: str) -> torch.Tensor:
    return torch.tensor(photo, device=device).permute(2, 0, 1)[None] / 255
