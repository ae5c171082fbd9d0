"""Small models and folders for the checks to try answers on."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from onnx_verify.common.runtimes import F32

import numpy as np
import onnx
from onnx import ModelProto

from ...paths import scratch
from ..mistakes import Mistake, trying

if TYPE_CHECKING:
    import torch


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with TemporaryDirectory(dir=scratch("checks"), ignore_cleanup_errors=True) as name:
        yield Path(name)


def noise(*shape: int) -> np.ndarray:
    """Random float32 numbers, the same for the same shape."""
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def parse(graph: str, *, opset: int = 20, **weights: np.ndarray) -> ModelProto:
    """A model from a graph in ONNX's text syntax, with the given arrays as its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {graph}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def require_valid(case: str, model: Any, hint: str) -> None:
    if not isinstance(model, onnx.ModelProto):
        raise Mistake(case, type(model).__name__, "ModelProto", "Return the model.")
    with trying(f"{case}: the full check", otherwise=hint):
        onnx.checker.check_model(model, full_check=True)


def as_module(function: Callable[..., Any]) -> torch.nn.Module:
    import torch

    class Function(torch.nn.Module):
        def forward(self, x: torch.Tensor) -> Any:
            return function(x)

    return Function().eval()


def run_ort(model: ModelProto | Path, *inputs: np.ndarray) -> list[np.ndarray]:
    import onnxruntime as ort

    source = model if isinstance(model, Path) else model.SerializeToString()
    session = ort.InferenceSession(source, providers=["CPUExecutionProvider"])
    names = [entry.name for entry in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def run_openvino(model: ModelProto | Path, *inputs: np.ndarray) -> list[np.ndarray]:
    import openvino as ov

    core = ov.Core()
    read = core.read_model(model if isinstance(model, Path) else model.SerializeToString())
    compiled = core.compile_model(read, "CPU", F32)
    return list(compiled(list(inputs)).to_tuple())
