"""The setting under which OpenVINO's results can be compared with another runtime's."""

# Without it, OpenVINO computes in bfloat16 or float16 on the processors that have them.
F32 = {"INFERENCE_PRECISION_HINT": "f32"}
