"""The runtimes, by the names that settings and reports use."""

ORT = "ONNX Runtime"
ORT_BASIC = "ONNX Runtime at ORT_ENABLE_BASIC"
ORT_UNOPTIMIZED = "ONNX Runtime at ORT_DISABLE_ALL"
OV = "OpenVINO"
REFERENCE = "ONNX's reference implementation"

# Each one's graph_optimization_level, from the most optimised to the least.
ORT_LEVELS = {
    ORT: "ORT_ENABLE_ALL",
    ORT_BASIC: "ORT_ENABLE_BASIC",
    ORT_UNOPTIMIZED: "ORT_DISABLE_ALL",
}

# Without it, OpenVINO computes in bfloat16 or float16 on the processors that have them.
F32 = {"INFERENCE_PRECISION_HINT": "f32"}
