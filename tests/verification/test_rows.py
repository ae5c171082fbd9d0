"""INT8 with a scale for each row."""

import onnx_verify

import numpy as np
import onnx
import onnxruntime as ort
import openvino as ov
import pytest

RANDOM = np.random.default_rng(0)
SPREAD = np.where(np.arange(64) < 2, 40, 1).astype(np.float32)  # two channels with outliers


def random(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def saved(folder, body, opset=20):
    header = f'<ir_version: 10, opset_import: ["": {opset}]> g (float[N, 64] x) => (float[N, M] y)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    arrays = {"w": random(64, 64), "v": random(64, 64), "b": random(64), "gain": SPREAD}
    used = {name for node in model.graph.node for name in node.input}
    for name in used & {*arrays}:
        model.graph.initializer.append(onnx.numpy_helper.from_array(arrays[name], name))
    onnx.save(model, folder / "float.onnx")
    return folder / "float.onnx"


def answer(file, x):
    return ort.InferenceSession(file).run(None, {"x": x})[0]


def error(got, wanted):
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)


NORM = "n = LayerNormalization(x, gain, b)"
GRAPHS = {
    "y = MatMul(x, w)": 1,
    "y = Gemm<transB = 1>(x, w, b)": 1,
    "t = Transpose(w) h = MatMul(x, t) y = MatMul(h, v)": 2,
    f"{NORM} p = MatMul(n, w) q = MatMul(n, v) y = Add(p, q)": 2,
    f"{NORM} p = MatMul(n, w) y = Add(p, n)": 1,  # here the factors must not go into `gain`
    "p = Gemm<alpha = 2.0>(x, w) y = MatMul(p, v)": 1,
}


@pytest.mark.parametrize("is_calibrated", [False, True])
@pytest.mark.parametrize("body", GRAPHS)
def test_it_is_close_in_both_runtimes_and_independent_of_its_batch(tmp_path, body, is_calibrated):
    source, target = saved(tmp_path, body), tmp_path / "int8.onnx"
    calibration = [{"x": random(50, 64) * SPREAD}] * is_calibrated
    assert onnx_verify.quantize_rows(source, target, calibration) == GRAPHS[body]
    x = np.vstack([random(20, 64) * SPREAD, np.zeros((1, 64), np.float32)])
    in_openvino = ov.compile_model(target, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(x)[0]
    for got in (answer(target, x), in_openvino):
        assert 0 < error(got, answer(source, x)) < 0.04
    beside_large_rows = answer(target, np.vstack([x, 1000 * x]))[: len(x)]
    assert error(beside_large_rows, answer(target, x)) < 1e-3


def test_smoothing_lowers_the_error_and_bears_a_channel_that_was_silent(tmp_path):
    source, x = saved(tmp_path, "y = MatMul(x, w)"), random(200, 64) * SPREAD
    silent = x * (np.arange(64) != 9).astype(np.float32)
    errors = {}
    for name, samples in {"plain": [], "smoothed": [x], "silent": [silent]}.items():
        onnx_verify.quantize_rows(source, tmp_path / name, [{"x": one} for one in samples])
        errors[name] = error(answer(tmp_path / name, x), answer(source, x))
    assert errors["smoothed"] < 0.5 * errors["plain"]
    assert errors["silent"] < 2 * errors["plain"]


@pytest.mark.parametrize(
    ("body", "opset", "phrase"),
    [("y = Relu(x)", 20, "no MatMul"), ("y = MatMul(x, w)", 17, "opset 17")],
)
def test_a_model_that_does_not_suit_it_is_refused(tmp_path, body, opset, phrase):
    with pytest.raises(ValueError, match=phrase):
        onnx_verify.quantize_rows(saved(tmp_path, body, opset), tmp_path / "int8.onnx")
