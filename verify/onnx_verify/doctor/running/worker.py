"""The child process. All that can crash or hang happens here: one JSON request a line, one reply.

Arrays travel in .npz files, by position, because a name may be anything.
"""

import faulthandler
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort
import openvino as ov

from ...measuring.precision import F32
from ...processes import end_with_parent
from ...run_model import openvino_call
from .runtimes import ORT_LEVELS, OV

Feed = dict[str, np.ndarray]
Run = Callable[[Feed], list[Any]]
Tasks = dict[str, Callable[..., Any]]
_loaded: dict[tuple[str, str], Run] = {}  # at most one, by runtime and path


def _load(runtime: str, path: str) -> Run:
    if runtime == OV:
        return openvino_call(ov.Core().read_model(path), F32)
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


def as_numbers(output: Any) -> np.ndarray:
    """np.savez would pickle anything else."""
    array = np.asarray(output)
    if array.dtype.hasobject:
        raise TypeError("An output is not an array of numbers.")
    return array


def run(path: str, runtime: str, feed: Feed | None) -> None:
    if (runtime, path) not in _loaded:
        _loaded.clear()
        _loaded[runtime, path] = _load(runtime, path)
    if feed is not None:
        np.savez("out.npz", *map(as_numbers, _loaded[runtime, path](feed)))


def check(path: str, *_: object) -> None:
    onnx.checker.check_model(path, full_check=True)


def read(path: str, *_: object) -> None:
    onnx.load(path)


def inline(path: str, *_: object) -> None:
    model = onnx.load(path, load_external_data=False)
    onnx.save(onnx.inliner.inline_local_functions(model), path)


def infer_types(path: str, *_: object) -> None:
    onnx.shape_inference.infer_shapes_path(path, data_prop=True)


def ports(path: str, *_: object) -> list[list[tuple[Any, ...]]]:
    """The name, type and shape of each input of an IR, and of each output."""

    def describe(port: ov.Output) -> tuple[Any, ...]:
        name = port.any_name if port.names else port.node.friendly_name
        dtype = np.dtype(port.element_type.to_dtype()).name
        if port.partial_shape.rank.is_dynamic:
            return name, dtype, None
        return name, dtype, [s.get_length() if s.is_static else None for s in port.partial_shape]

    model = ov.Core().read_model(path)
    return [list(map(describe, side)) for side in (model.inputs, model.outputs)]


def first_not_finite(path: str, _runtime: str, feed: Feed) -> str:
    _loaded.clear()
    model = ov.Core().read_model(path)
    ends = ("Constant", "Parameter", "Result")
    nodes = [op for op in model.get_ordered_ops() if op.get_type_name() not in ends]
    watched = ov.Model([op.output(0) for op in nodes], model.get_parameters())
    values = openvino_call(watched, F32)(feed)
    op = next(op for op, value in zip(nodes, values, strict=True) if not np.isfinite(value).all())
    return f"node '{op.friendly_name}' ({op.get_type_name()})"


TASKS: Tasks = {
    "run": run,
    "check": check,
    "read": read,
    "inline": inline,
    "infer types": infer_types,
    "ports": ports,
    "not finite": first_not_finite,
}


def serve(tasks: Tasks, task: str, path: str, runtime: str, names: list[str] | None) -> Any:
    feed = None
    if names is not None:
        with np.load("in.npz") as arrays:
            feed = dict(zip(names, arrays.values(), strict=True))
    return tasks[task](path, runtime, feed)


def main(tasks: Tasks) -> None:
    end_with_parent()
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        # Where the parent is gone and cannot end a hang, this does; it needs no GIL.
        faulthandler.dump_traceback_later(request.pop("timeout") + 5, exit=True)
        try:
            reply = {"value": serve(tasks, **request)}
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(TASKS)
