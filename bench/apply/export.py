"""`bench export`: a run as one file that takes pictures of any size and needs nothing of this package."""

import logging
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from bench.api import Objective
from bench.data.guide import FAR_M, NEAR_M
from bench.engine import enlarge
from bench.engine.inference import test_size
from bench.engine.model import learns
from bench.errors import BenchError
from bench.schema.records import StageConfig
from bench.support.files import atomic

TRACED, CHECKED = (2, 150, 214), [(1, 97, 131), (3, 200, 333)]  # batch, height and width
TOLERANCE = 1e-3
OUTPUTS = {"translation": "translated", "depth": "depth", "segmentation": "logits"}

Program = Callable[[Sequence[Tensor]], np.ndarray]


class Portable(nn.Module):
    """What `Model` does, on tensors: B x 3 x H x W in [0, 1] to the same, to metres or to logits, all H x W."""

    def __init__(self, config: StageConfig, objective: Objective) -> None:
        super().__init__()
        self.objective, self.guided, self.size = objective, config.depth is not None, test_size(config)
        self.full_resolution = not learns(config)

    def forward(self, image: Tensor, inverse_depth: Tensor | None = None) -> Tensor:
        view = {"image": 2 * image - 1}
        if inverse_depth is not None:
            far, near = inverse_depth.amin((2, 3), keepdim=True), inverse_depth.amax((2, 3), keepdim=True)
            view["guide"] = 2 * (inverse_depth - far) / (near - far).clamp(min=1e-12) - 1
            view["distance"] = 1 / inverse_depth.clamp(min=1 / FAR_M)
        if self.full_resolution:
            output = self.objective.predict(view)
        else:
            small = {name: self._shrunk(name, value) for name, value in view.items()}
            output = self.objective.predict(small)
            if output.shape[1] != 3:
                return enlarge.resized(output, image)
            pixels = torch.scalar_tensor(image.shape[2] * image.shape[3])
            output = enlarge.carried(enlarge.change(small["image"], output, pixels), view["image"])
        return ((output + 1) / 2).clamp(0, 1) if output.shape[1] == 3 else output

    def _shrunk(self, name: str, value: Tensor) -> Tensor:
        if name == "image":
            return F.interpolate(value, self.size, mode="bicubic", antialias=True).clamp(-1, 1)
        for axis, side in enumerate(self.size, start=2):  # the nearest pixel, in whole numbers so that all agree
            value = value.index_select(axis, (2 * torch.arange(side) + 1) * value.shape[axis] // (2 * side))
        return value


def export(module: Portable, task: str, path: Path) -> float:
    """Write the file, once it is seen to match PyTorch at other sizes. Gives the largest difference found."""
    onnx = path.suffix.lower() == ".onnx"
    if onnx and not all(map(find_spec, ["onnx", "onnxscript", "onnxruntime"])):
        raise BenchError("ONNX needs more packages: pip install 'drivebench[onnx]'. A .pt2 file needs none.")
    with atomic(path) as partial, torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logging.disable(logging.ERROR)  # the exporters log their internals, and raise what matters
        try:
            with redirect_stderr(StringIO()):
                traced = _traced(module.eval())
                program = _save_onnx(traced, module, task, partial) if onnx else _save_program(traced, partial)
                inputs = [_example(module, *shape) for shape in CHECKED]
                difference = float(np.max([_difference(program(one), module(*one).numpy()) for one in inputs]))
        except OSError:
            raise
        except Exception as error:  # the exporters' errors share no base class
            reason = str(error.__cause__ or error).strip().partition("\n")[0].partition(". ")[0]
            raise BenchError(
                "This method cannot be exported. Its prediction must be one pass through a network, without a search "
                f"for a latent or a branch on values. Use `bench translate` or `bench predict`. (PyTorch: {reason})"
            ) from error
        finally:
            logging.disable(logging.NOTSET)
        if not difference <= TOLERANCE:
            raise BenchError(f"The exported model differs from PyTorch by {difference:.2g}, so it was not kept.")
    return difference


def _difference(exported: np.ndarray, expected: np.ndarray) -> float:
    """Relative above 1, where depths of hundreds of metres have fewer decimals."""
    return float((np.abs(exported - expected) / np.maximum(np.abs(expected), 1)).max())


def _example(module: Portable, batch: int, height: int, width: int) -> tuple[Tensor, ...]:
    """Blotches, since noise would shrink to an even grey."""
    coarse = torch.rand(batch, 4, 9, 13, generator=torch.Generator().manual_seed(0))
    values = F.interpolate(coarse, (height, width), mode="bilinear")
    return (values[:, :3].contiguous(), values[:, 3:] / NEAR_M)[: 1 + module.guided]


def _traced(module: Portable) -> ExportedProgram:
    inputs = _example(module, *TRACED)
    free = dict.fromkeys((0, 2, 3), Dim.DYNAMIC)
    return torch.export.export(module, inputs, dynamic_shapes=[free] * len(inputs))


def _save_program(traced: ExportedProgram, path: Path) -> Program:
    torch.export.save(traced, path)
    loaded = torch.export.load(path).module()
    return lambda inputs: loaded(*inputs).numpy()


def _save_onnx(traced: ExportedProgram, module: Portable, task: str, path: Path) -> Program:
    import onnxruntime  # type: ignore[import-untyped]
    from onnx_ir import Shape

    names = ["image", "inverse_depth"][: 1 + module.guided]
    program = torch.onnx.export(traced, input_names=names, output_names=[OUTPUTS.get(task, task)], verbose=False)
    assert program is not None
    for value in (*program.model.graph.inputs, *program.model.graph.outputs):
        assert value.shape is not None
        value.shape = Shape(["batch", value.shape[1], "height", "width"])
    program.save(path, external_data=False)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, {name: one.numpy() for name, one in zip(names, inputs, strict=True)})[0]
