"""`bench export`: a run as one file that takes pictures of any size and needs nothing of this package."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from io import StringIO
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.export import Dim, ExportedProgram

from bench.data.guide import NEAR_M
from bench.engine.predictor import Predictor
from bench.errors import BenchError
from bench.schema.methods import Kind
from bench.support.files import atomic

TRACED, CHECKED = (2, 150, 214), [(1, 97, 131), (3, 200, 333)]  # batch, height and width
TOLERANCE = 1e-3
OUTPUTS: dict[Kind, str] = {"image": "translated", "depth": "depth", "classes": "logits"}
FREE_AXES = {0: "batch", 2: "height", 3: "width"}

Program = Callable[[Sequence[Tensor]], np.ndarray]


def export(predictor: Predictor, path: Path) -> float:
    """Write the file, once it is seen to match PyTorch at other sizes. Gives the largest difference found."""
    onnx = path.suffix.lower() == ".onnx"
    if onnx and not all(map(find_spec, ["onnx", "onnxscript", "onnxruntime"])):
        raise BenchError("ONNX needs more packages: pip install 'drivebench[onnx]'. A .pt2 file needs none.")
    save = _save_onnx if onnx else _save_program
    with atomic(path) as partial, torch.no_grad(), _quiet():
        try:
            program = save(_traced(predictor.eval()), predictor, partial)
            inputs = [_example(predictor, *shape) for shape in CHECKED]
            difference = float(np.max([_difference(program(one), predictor(*one).numpy()) for one in inputs]))
        except (OSError, BenchError):
            raise
        except Exception as error:  # the exporters' errors share no base class
            reason = str(error.__cause__ or error).strip().partition("\n")[0].partition(". ")[0]
            raise BenchError(
                "This method cannot be exported. Its prediction must be one pass through a network, without a search "
                f"for a latent or a branch on values. Use `bench translate` or `bench predict`. (PyTorch: {reason})"
            ) from error
        if not difference <= TOLERANCE:
            raise BenchError(f"The exported model differs from PyTorch by {difference:.2g}, so it was not kept.")
    return difference


@contextmanager
def _quiet() -> Iterator[None]:
    """A block without warnings or logs. The exporters log their internals, and raise what matters."""
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.ERROR))
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(disabled)


def _input_names(predictor: Predictor) -> list[str]:
    return ["image", "inverse_depth"] if predictor.config.depth else ["image"]


def _metadata(predictor: Predictor) -> dict[str, str]:
    """What the file says about itself: for logits, the channels' class names as a JSON list."""
    return {"classes": json.dumps(predictor.config.classes)} if predictor.kind == "classes" else {}


def _difference(exported: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference, relative above 1, where depths of hundreds of metres have fewer decimals."""
    return float((np.abs(exported - expected) / np.maximum(np.abs(expected), 1)).max())


def _example(predictor: Predictor, batch: int, height: int, width: int) -> tuple[Tensor, ...]:
    """Inputs made of blotches, since noise would shrink to an even grey."""
    coarse = torch.rand(batch, 4, 9, 13, generator=torch.Generator().manual_seed(0))
    values = F.interpolate(coarse, (height, width), mode="bilinear")
    inputs = {"image": values[:, :3].contiguous(), "inverse_depth": values[:, 3:] / NEAR_M}
    return tuple(inputs[name] for name in _input_names(predictor))


def _traced(predictor: Predictor) -> ExportedProgram:
    inputs = _example(predictor, *TRACED)
    return torch.export.export(predictor, inputs, dynamic_shapes=[dict.fromkeys(FREE_AXES, Dim.DYNAMIC)] * len(inputs))


def _save_program(traced: ExportedProgram, predictor: Predictor, path: Path) -> Program:
    torch.export.save(traced, path, extra_files=_metadata(predictor))
    loaded = torch.export.load(path).module()
    return lambda inputs: loaded(*inputs).numpy()


def _save_onnx(traced: ExportedProgram, predictor: Predictor, path: Path) -> Program:
    import onnx
    import onnxruntime  # type: ignore[import-untyped]

    names = _input_names(predictor)
    program = torch.onnx.export(traced, input_names=names, output_names=[OUTPUTS[predictor.kind]], verbose=False)
    assert program is not None
    model = program.model_proto
    for value in (*model.graph.input, *model.graph.output):
        for axis, name in FREE_AXES.items():
            value.type.tensor_type.shape.dim[axis].dim_param = name
    onnx.helper.set_model_props(model, _metadata(predictor))
    onnx.save(model, path, format="protobuf")
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda inputs: session.run(None, {name: one.numpy() for name, one in zip(names, inputs, strict=True)})[0]
