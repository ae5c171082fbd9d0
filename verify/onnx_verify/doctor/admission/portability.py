"""What a file that runs here may still lack elsewhere: a runtime new enough, or a small size."""

import math

from onnx import ModelProto, TensorProto

from ...common.findings import Finding
from ...common.lessons import FAKE_QUANTIZATION
from ..naming import label
from ..queries import constants

# A release of ONNX Runtime, with the newest IR version and opset that it loads.
_RELEASES = [("1.17", 9, 20), ("1.18", 10, 21), ("1.21", 10, 22), ("1.23", 11, 23)]


def oldest_runtime(model: ModelProto) -> str:
    """By the file's two version numbers. A single operator can need a newer release."""
    opset = max(
        (one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), default=0
    )
    able = [name for name, ir, newest in _RELEASES if model.ir_version <= ir and opset <= newest]
    numbers = f"IR version {model.ir_version} and opset {opset}"
    if not able:
        return f"{numbers} need an ONNX Runtime newer than {_RELEASES[-1][0]}"
    if len(able) == len(_RELEASES):
        return f"{numbers} load even in ONNX Runtime {able[0]}"
    return f"{numbers} need ONNX Runtime {able[0]} or newer"


def check_float_weights(model: ModelProto) -> list[Finding]:
    stored = constants(model)
    weights = {
        node.input[0]: node
        for node in model.graph.node
        if node.op_type == "QuantizeLinear" and node.input[0] in stored
        if stored[node.input[0]].data_type == TensorProto.FLOAT
        if len(stored[node.input[0]].dims) > 1
    }
    if not weights:
        return []
    size = sum(4 * math.prod(stored[name].dims) for name in weights)
    message = (
        f"{len(weights)} weights are stored as float32 ({size:,} bytes), and quantized only by a "
        "QuantizeLinear node. With such fake quantization, the file is no smaller than in float."
    )
    fix = (
        "For a small file, export the float model and quantize that, with NNCF or quantize_static."
    )
    return [Finding("note", label(next(iter(weights.values()))), message, fix, FAKE_QUANTIZATION)]
