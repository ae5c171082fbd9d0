"""The child process. All that can crash or hang happens here: one JSON request a line, one reply.

Arrays travel in .npz files, by position, because a name may be anything.
"""

import ctypes
import faulthandler
import json
import os
import signal
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnxruntime as ort
import openvino as ov

Run = Callable[[dict[str, np.ndarray]], list[Any]]


def _openvino(model: ov.Model) -> Run:
    compiled = ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})

    def run(feed: dict[str, np.ndarray]) -> list[Any]:
        # OpenVINO may rename an input, or drop one that is not used.
        by_place = len(compiled.inputs) == len(feed)
        names = list(feed) if by_place else [min(p.names & feed.keys()) for p in compiled.inputs]
        return list(compiled([feed[name] for name in names]).to_tuple())

    return run


@lru_cache(maxsize=2)
def load(runtime: str, path: str) -> Run:
    if runtime == "OpenVINO":
        return _openvino(ov.Core().read_model(path))
    if runtime == "ONNX Runtime":
        options = ort.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    else:
        from onnx.reference import ReferenceEvaluator

        session = ReferenceEvaluator(onnx.load(path))
    return lambda feed: session.run(None, feed)


def _ports(ports: list[ov.Output]) -> list[tuple[str, str, list[int | None] | None]]:
    return [
        (
            port.any_name if port.names else port.node.friendly_name,
            np.dtype(port.element_type.to_dtype()).name,
            [size.get_length() if size.is_static else None for size in port.partial_shape]
            if port.partial_shape.rank.is_static
            else None,
        )
        for port in ports
    ]


def _first_not_finite(path: str, feed: dict[str, np.ndarray]) -> str:
    model = ov.Core().read_model(path)
    ends = ("Constant", "Parameter", "Result")
    nodes = [op for op in model.get_ordered_ops() if op.get_type_name() not in ends]
    values = _openvino(ov.Model([op.output(0) for op in nodes], model.get_parameters()))(feed)
    op = next(op for op, value in zip(nodes, values, strict=True) if not np.isfinite(value).all())
    return f"node '{op.friendly_name}' ({op.get_type_name()})"


def serve(task: str, path: str, runtime: str, names: list[str] | None) -> Any:
    if task == "check":
        return onnx.checker.check_model(path, full_check=True)
    if task == "inline":
        model = onnx.load(path, load_external_data=False)
        return onnx.save(onnx.inliner.inline_local_functions(model), path)
    if task == "ports":
        read = ov.Core().read_model(path)
        return _ports(read.inputs), _ports(read.outputs)
    if names is None:
        return bool(load(runtime, path))
    with np.load("in.npz") as arrays:
        feed = dict(zip(names, arrays.values(), strict=True))
    if task == "not finite":
        return _first_not_finite(path, feed)
    return np.savez("out.npz", *map(np.asarray, load(runtime, path)(feed)), allow_pickle=False)


def main() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # end with the parent, even if that is killed
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    print("{}", file=replies, flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        # Where the parent is gone and cannot end a hang, this does; it needs no GIL.
        faulthandler.dump_traceback_later(request.pop("timeout") + 5, exit=True)
        try:
            reply = {"value": serve(**request)}
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
