"""Does this CPU compute 8-bit products exactly? Chapter 10 builds this test and explains it."""

from onnx_verify.common.runtimes import F32

import numpy as np

_GRAPH = """<ir_version: 10, opset_import: ["" : 20]>
    g (float[1, 2, 1, 1] x) => (float[1, 1, 1, 1] y)
        <float one = {1}, uint8 zero = {0}, int8[1, 2, 1, 1] stored = {WEIGHT, WEIGHT}> {
        q = QuantizeLinear(x, one, zero)
        pixels = DequantizeLinear(q, one, zero)
        weights = DequantizeLinear(stored, one)
        y = Conv(pixels, weights)
    }"""


def int8_is_exact(weight: int = 127) -> bool:
    """Run the largest pair of 8-bit products in OpenVINO. Without VNNI, their sum overflows.

    This is an experiment and not a look at the CPU's flags, so it follows ONEDNN_MAX_CPU_ISA too.
    """
    import onnx
    import openvino as ov

    core = ov.Core()
    graph = _GRAPH.replace("WEIGHT", str(weight))
    model = core.read_model(onnx.parser.parse_model(graph).SerializeToString())
    compiled = core.compile_model(model, "CPU", F32)
    total = compiled(np.full((1, 2, 1, 1), 255, np.float32))[0].item()
    return bool(total == 2 * 255 * weight)
