"""What the doctor has done in the child process: all that can crash or hang."""

from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort
import openvino as ov

from ...common.child import Feed
from ...common.runtimes import F32, ORT_LEVELS, OV
from ...common.serving import Outputs, serve
from ...run_model import Run, openvino_call, openvino_core

_loaded: dict[tuple[str, str], Run] = {}  # at most one, by runtime and path


def _load(runtime: str, path: str) -> Run:
    if runtime == OV:
        return openvino_call(openvino_core().read_model(path), F32)
    if runtime in ORT_LEVELS:
        options = ort.SessionOptions()
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, ORT_LEVELS[runtime])
        # These three keep memory in reserve for the next node or the next run.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    else:
        from onnx.reference import ReferenceEvaluator

        session = ReferenceEvaluator(onnx.load(path))
    return lambda feed: session.run(None, feed)


def run(path: str, runtime: str, feed: Feed | None = None) -> Outputs | None:
    if (runtime, path) not in _loaded:
        _loaded.clear()
        _loaded[runtime, path] = _load(runtime, path)
    return None if feed is None else Outputs(_loaded[runtime, path](feed))


def check(path: str) -> None:
    onnx.checker.check_model(path, full_check=True)


def read(path: str) -> None:
    onnx.load(path)


def inline(path: str) -> None:
    model = onnx.load(path, load_external_data=False)
    onnx.save(onnx.inliner.inline_local_functions(model), path)


def infer_types(path: str) -> None:
    onnx.shape_inference.infer_shapes_path(path, data_prop=True)


def ports(path: str) -> list[list[tuple[Any, ...]]]:
    """The name, type and shape of each input of an IR, and of each output."""

    def describe(port: ov.Output) -> tuple[Any, ...]:
        name = port.any_name if port.names else port.node.friendly_name
        dtype = np.dtype(port.element_type.to_dtype()).name
        if port.partial_shape.rank.is_dynamic:
            return name, dtype, None
        return name, dtype, [s.get_length() if s.is_static else None for s in port.partial_shape]

    model = openvino_core().read_model(path)
    return [list(map(describe, side)) for side in (model.inputs, model.outputs)]


def first_not_finite(path: str, feed: Feed) -> str:
    _loaded.clear()
    model = openvino_core().read_model(path)
    ends = ("Constant", "Parameter", "Result")
    nodes = [op for op in model.get_ordered_ops() if op.get_type_name() not in ends]
    watched = ov.Model([op.output(0) for op in nodes], model.get_parameters())
    values = openvino_call(watched, F32)(feed)
    op = next(op for op, value in zip(nodes, values, strict=True) if not np.isfinite(value).all())
    return f"node '{op.friendly_name}' ({op.get_type_name()})"


if __name__ == "__main__":
    serve(run, check, read, inline, infer_types, ports, first_not_finite)
