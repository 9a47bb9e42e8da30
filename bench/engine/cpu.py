"""Faster CPU kernels for standard layers. They compute the same functions within rounding, from the same weights.

| Layer                         | Kernel                                           | Why it wins                      |
| wide 3x3 and 4x4, stride 1    | Winograd's 6x6 tiles (Lavin and Gray, CVPR 2016) | a quarter of the multiplications |
| convolution to a few channels | the kernel's rows as extra channels              | the vector units are filled      |
| weight gradient on large maps | matrix products over bands of rows               | it stays in the cache            |
| instance norm                 | batch norm, image by image                       | it is fast in channels-last      |
| PReLU with one slope          | leaky ReLU's backward pass                       | PReLU's is not vectorised        |
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.grad import conv2d_input

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TILE = 6
POINTS = (0, 1, -1, 2, -2)  # and infinity
WIDE, MIN_TILES = 64, 32  # with fewer channels or tiles, Winograd's transforms cost more than they save
THIN = 4  # channels
LARGE = 2**20  # values in one image's input and output, from which the standard weight gradient misses the cache
BAND_VALUES = 2**18
AMD = torch.backends.mkldnn.is_available() and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")
ONEDNN_FROM = 2**14  # values in a matrix
CHUNK_TILES = 512  # images are taken together until they have about this many tiles, which still fit the cache


def powers(count: int) -> np.ndarray:
    """Evaluates a polynomial with `count` coefficients at each point."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


@cache
def kernel_transform(kernel: int) -> Tensor:
    return torch.from_numpy(np.kron(powers(kernel), powers(kernel))).float()


class RowMixer:
    """A sparse matrix, as the arguments of `embedding_bag`, which gathers, weighs and adds rows in one pass."""

    def __init__(self, matrix: "csr_array") -> None:
        self.matrix = matrix.tocsr().astype(np.float32)
        self.indices, self.offsets = (
            torch.from_numpy(a.astype(np.int32)) for a in (self.matrix.indices, self.matrix.indptr[:-1])
        )
        self.weights = torch.from_numpy(self.matrix.data)

    @cached_property
    def transposed(self) -> "RowMixer":
        return RowMixer(self.matrix.T)

    def __matmul__(self, rows: Tensor) -> Tensor:
        return _Mix.apply(rows, self)


class _Mix(torch.autograd.Function):
    """A RowMixer's product, differentiable so that a gradient penalty can pass through a convolution's backward."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, mixer: RowMixer) -> Tensor:
        ctx.mixer = mixer
        return F.embedding_bag(
            mixer.indices, rows.detach(), mixer.offsets, mode="sum", per_sample_weights=mixer.weights
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.mixer.transposed @ gradient.contiguous(), None


@dataclass(frozen=True)
class Axis:
    """How one axis of a map is cut into tiles. A dilated convolution tiles each of its interleaved grids."""

    length: int
    kernel: int
    padding: int
    dilation: int

    @property
    def outputs(self) -> int:
        return self.length + 2 * self.padding - self.dilation * (self.kernel - 1)

    @property
    def starts(self) -> list[int]:
        stride = self.dilation * (TILE - self.kernel + 1)
        return [start for start in range(self.outputs) if start % stride < self.dilation]

    def transforms(self) -> tuple[np.ndarray, np.ndarray]:
        """From the input's pixels to the tiles' points, and the transpose of that from the points to the output."""

        def spread(matrix: np.ndarray, offset: int, length: int) -> np.ndarray:
            places = np.add.outer(self.starts, self.dilation * np.arange(matrix.shape[1])) - offset
            return (matrix @ (places[:, :, None] == np.arange(length))).reshape(-1, length)

        to_points = np.linalg.inv(powers(TILE)).T.round(12)
        return spread(to_points, self.padding, self.length), spread(powers(TILE - self.kernel + 1), 0, self.outputs)


@lru_cache(maxsize=64)
def mixers(images: int, rows: Axis, columns: Axis) -> list[tuple[RowMixer, RowMixer]]:
    """For the input, then the output: pixels to points and back. Points are ordered by their place in a tile."""
    from scipy import sparse

    order = np.arange(images * len(rows.starts) * len(columns.starts) * TILE**2)
    by_place = order.reshape(-1, TILE, len(columns.starts), TILE).transpose(1, 3, 0, 2).ravel()
    pairs = []
    for down, across in zip(rows.transforms(), columns.transforms(), strict=True):
        one = sparse.kron(sparse.csr_array(down), sparse.csr_array(across), format="csr")
        matrix = sparse.block_diag([one] * images, format="csr")[by_place]
        pairs.append((RowMixer(matrix), RowMixer(matrix.T)))
    return pairs


def to_points(mixer: RowMixer, x: Tensor) -> Tensor:
    """B x C x H x W to 36 x tiles x C."""
    return (mixer @ x.permute(0, 2, 3, 1).flatten(0, 2).contiguous()).unflatten(0, (TILE**2, -1))


def to_pixels(mixer: RowMixer, points: Tensor, height: int, width: int) -> Tensor:
    return (mixer @ points.flatten(0, 1)).unflatten(0, (-1, height, width)).permute(0, 3, 1, 2)


def products(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`, by a private oneDNN operator without a derivative. On Zen 5 it is twice as fast as MKL."""
    if not AMD or torch.is_grad_enabled() or right[0].numel() < ONEDNN_FROM:
        return left @ right
    linear = torch.ops.mkldnn._linear_pointwise  # very slow unless both matrices are dense
    return torch.stack([linear(a, b.T, None, "none", [], "") for a, b in zip(left, right, strict=True)])


def kernel_points(weight: Tensor) -> Tensor:
    """K x C x k x k to 36 x K x C."""
    taps = weight.permute(2, 3, 0, 1).reshape(weight.shape[2] ** 2, -1)
    return (kernel_transform(weight.shape[2]) @ taps).unflatten(1, weight.shape[:2])


def chunks(x: Tensor, rows: Axis, columns: Axis) -> tuple[Tensor, ...]:
    return x.split(max(CHUNK_TILES // (len(rows.starts) * len(columns.starts)), 1))


def joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


class _Winograd(torch.autograd.Function):
    """Winograd's convolution. The transformed input and weights are large, so the backward pass makes them again."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, rows: Axis, columns: Axis) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.axes = rows, columns
        kernels, parts = kernel_points(weight), []
        for part in chunks(x, rows, columns):
            (tile_input, _), (_, untile_output) = mixers(len(part), rows, columns)
            parts.append(
                to_pixels(
                    untile_output, products(to_points(tile_input, part), kernels.mT), rows.outputs, columns.outputs
                )
            )
        output = joined(parts).detach()  # not a view, so that an in-place activation may follow
        return output if bias is None else output.add_(bias[:, None, None])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (rows, columns) = ctx.saved_tensors, ctx.axes
        wants_input, wants_weight, wants_bias = ctx.needs_input_grad[:3]
        kernels = kernel_points(weight) if wants_input else weight
        for_input, for_kernels = [], None
        for part, part_gradient in zip(chunks(x, rows, columns), chunks(gradient, rows, columns), strict=True):
            (tile_input, untile_input), (tile_output, _) = mixers(len(part), rows, columns)
            points = to_points(tile_output, part_gradient)
            if wants_input:
                for_input.append(to_pixels(untile_input, products(points, kernels), rows.length, columns.length))
            if wants_weight:
                share = products(points.mT, to_points(tile_input, part))
                for_kernels = share if for_kernels is None else for_kernels.add_(share)
        for_weight = None
        if for_kernels is not None:
            taps = kernel_transform(rows.kernel).T @ for_kernels.flatten(1)
            for_weight = taps.view(*weight.shape[2:], *weight.shape[:2]).permute(2, 3, 0, 1)
        for_bias = gradient.sum((0, 2, 3)) if wants_bias else None
        return joined(for_input) if wants_input else None, for_weight, for_bias, None, None


def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int) -> Tensor:
    outputs, inputs, kernel, _ = weight.shape
    if stride > 1 or outputs > THIN or inputs <= THIN:
        return F.conv2d(x, weight, bias, stride, padding)
    by_row = F.conv2d(x, weight.permute(2, 0, 1, 3).flatten(0, 1)[:, :, None], padding=padding)
    height = by_row.shape[2] - kernel + 1
    output = by_row[:, :outputs, :height].clone(memory_format=torch.channels_last)
    for row in range(1, kernel):
        output += by_row[:, row * outputs : (row + 1) * outputs, row : row + height]
    return output if bias is None else output.add_(bias[:, None, None])


def mirrored(weight: Tensor) -> Tensor:
    """The kernel that carries a stride-1 convolution's gradient back."""
    return weight.transpose(0, 1).flip(2, 3)


def weight_gradient(x: Tensor, gradient: Tensor, kernel: int, stride: int, padding: int) -> Tensor:
    """A product of the gradient and the input's patches, in bands of rows that fit the cache."""
    if stride == 1 and gradient.shape[1] < x.shape[1]:  # cut the narrower of the two into patches
        return mirrored(weight_gradient(gradient, x, kernel, 1, kernel - 1 - padding))
    padded = F.pad(x, [padding] * 4) if padding else x
    patches = padded.unfold(2, kernel, stride).unfold(3, kernel, stride).permute(0, 2, 3, 4, 5, 1)
    total = x.new_zeros(gradient.shape[1], kernel**2 * x.shape[1])
    band = max(BAND_VALUES // patches[0, 0].numel(), 1)
    for image, image_gradient in zip(patches, gradient.permute(0, 2, 3, 1), strict=True):
        for rows, row_gradient in zip(image.split(band), image_gradient.split(band), strict=True):
            total.addmm_(row_gradient.flatten(0, 1).T, rows.reshape(-1, total.shape[1]))
    return total.unflatten(1, (kernel, kernel, -1)).permute(0, 3, 1, 2)


class _Direct(torch.autograd.Function):
    """A convolution with the banded weight gradient. `extra` is a transposed one's output padding, or else None."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int, extra: Any
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.geometry = stride, padding, extra is not None
        if extra is None:
            return convolve(x, weight, bias, stride, padding)
        return F.conv_transpose2d(x, weight, bias, stride, padding, extra)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (stride, padding, transposed) = ctx.saved_tensors, ctx.geometry
        wants_input, wants_weight, wants_bias = ctx.needs_input_grad[:3]
        gradient, kernel = gradient.contiguous(memory_format=torch.channels_last), weight.shape[2]
        for_input = for_weight = None
        if wants_input and transposed:
            for_input = convolve(gradient, weight, None, stride, padding)
        elif wants_input and stride == 1 and x.shape[1] <= THIN:
            for_input = convolve(gradient, mirrored(weight), None, 1, kernel - 1 - padding)
        elif wants_input:
            for_input = conv2d_input(x.shape, weight, gradient, stride, padding)
        if wants_weight:
            large, small = (gradient, x) if transposed else (x, gradient)
            for_weight = weight_gradient(large, small, kernel, stride, padding)
        return for_input, for_weight, gradient.sum((0, 2, 3)) if wants_bias else None, None, None, None


class _OneSlope(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, slope: Tensor) -> Tensor:
        ctx.save_for_backward(x, slope)
        return F.leaky_relu(x, slope.item())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, slope = ctx.saved_tensors
        for_slope = x.clamp(max=0).mul_(gradient).sum().view_as(slope)
        if torch.is_grad_enabled():  # a gradient penalty depends on the slope through this gradient too
            return torch.where(x > 0, gradient, slope * gradient), for_slope
        return torch.ops.aten.leaky_relu_backward(gradient, x, slope.item(), False), for_slope


def applies(x: Tensor) -> bool:
    """Whether these kernels may take the input. Traced, exported and mixed-precision code gets the standard ones."""
    if torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"):
        return False
    return type(x) is Tensor and x.is_cpu and x.dtype == torch.float32 and x.ndim == 4 and x.numel() > 0


class Conv2d(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if not applies(x):
            return super().forward(x)
        kernel, stride, padding, dilation = self.kernel_size[0], self.stride[0], int(self.padding[0]), self.dilation[0]
        if stride == 1 and kernel in (3, 4) and min(self.in_channels, self.out_channels) >= WIDE:
            rows, columns = (Axis(length, kernel, padding, dilation) for length in x.shape[2:])
            tiles = len(rows.starts) * len(columns.starts)
            if len(x) * tiles >= MIN_TILES and rows.outputs * columns.outputs * kernel**2 >= 2 * tiles * TILE**2:
                return _Winograd.apply(x, self.weight, self.bias, rows, columns)
        if dilation == 1 and x[0].numel() + x[0, 0].numel() * self.out_channels // stride**2 >= LARGE:
            return _Direct.apply(x, self.weight, self.bias, stride, padding, None)
        return super().forward(x)


class ConvTranspose2d(nn.ConvTranspose2d):
    def forward(self, x: Tensor, output_size: list[int] | None = None) -> Tensor:
        if output_size is None and applies(x) and self.dilation == (1, 1) and 3 * x[0].numel() >= LARGE:
            return _Direct.apply(x, self.weight, self.bias, self.stride[0], self.padding[0], self.output_padding)
        return super().forward(x, output_size)


class InstanceNorm(nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        if not applies(x) or x[0, 0].numel() == 1:
            return super().forward(x)
        images = x.split(1) if len(x) > 1 else [x]
        return joined([F.batch_norm(image, None, None, self.weight, self.bias, True, 0, self.eps) for image in images])


class PReLU(nn.PReLU):
    def forward(self, x: Tensor) -> Tensor:
        return _OneSlope.apply(x, self.weight) if applies(x) else super().forward(x)


def is_accelerated(network: nn.Module) -> bool:
    """Whether `accelerate` has replaced the class of any of its layers."""
    return any(isinstance(layer, Conv2d | ConvTranspose2d | InstanceNorm | PReLU) for layer in network.modules())


def accelerate(network: nn.Module) -> None:
    """Give the plain, square layers these kernels. Each call then picks the one that wins at its input's size."""
    for layer in network.modules():
        if type(layer) is nn.GroupNorm and layer.num_groups == layer.num_channels:
            layer.__class__ = InstanceNorm
        elif type(layer) is nn.PReLU and layer.num_parameters == 1:
            layer.__class__ = PReLU
        elif type(layer) is nn.Conv2d or type(layer) is nn.ConvTranspose2d:
            pairs = layer.kernel_size, layer.stride, layer.padding, layer.dilation
            plain = all(len(set(pair)) == 1 for pair in pairs) and layer.groups == 1 and layer.padding_mode == "zeros"
            if plain and int(layer.padding[0]) < layer.kernel_size[0] > 1:
                layer.__class__ = ConvTranspose2d if layer.transposed else Conv2d
