"""What a file that runs here may still lack: a runtime new enough, speed, or a small size."""

import math

from onnx import ModelProto, TensorProto

from ...common.findings import Finding
from ...common.lessons import FAKE_QUANTIZATION, SLOW_INT8
from ..naming import label
from ..queries import constants, input_at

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


def check_signed_activations(model: ModelProto) -> list[Finding]:
    stored = constants(model)
    for node in model.graph.node:
        zero_point = stored.get(input_at(node, 2)) if node.op_type == "QLinearConv" else None
        if zero_point and zero_point.data_type == TensorProto.INT8:
            message = (
                "The file is in the format QOperator, with signed activations (int8). For that, "
                "ONNX Runtime has no fast code on x86, where it can be slower than the float file."
            )
            fix = "Quantize again with activation_type=QuantType.QUInt8, and time both files."
            return [Finding("note", label(node), message, fix, SLOW_INT8)]
    return []
