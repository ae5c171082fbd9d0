"""An output is not the expected one. A cause is named only if a trial gives that output."""

import onnx_verify

import numpy as np
import pytest
from patients import faults, notes, save, why_incomplete

X = np.random.default_rng(0).random((2, 3, 4, 5), np.float32)
SQUARE = "(float[2,3,4,5] x) => (float[2,3,4,5] y) { y = Mul(x, x) }"
Y = X * X
MEAN, STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
EXPECTED = {
    "an L2 normalisation": Y / np.linalg.norm(Y, axis=-1, keepdims=True),
    "a softmax": np.exp(Y) / np.exp(Y).sum(1, keepdims=True),
    "a sigmoid": 1 / (1 + np.exp(-Y)),
    "multiplied by 255": (255 * X) ** 2,
    "swapped between RGB and BGR": Y[:, ::-1],
    "normalised with ImageNet's": ((X - MEAN) / STD) ** 2,
    "cannot tell whether the file or the expected output": 2 * Y * (X > 0.5),  # as after dropout
}


@pytest.mark.parametrize("words", EXPECTED)
def test_only_the_step_that_gives_the_expected_output_is_named(tmp_path, words):
    said = faults(save(tmp_path, SQUARE), {"x": X}, [EXPECTED[words]])
    assert [one for one in EXPECTED if one in said] == [words], said


def test_an_output_that_keeps_the_examples_batch(tmp_path):
    graph = "(float[batch,3] x) => (float[batch,3] y, float[2,3] z) { y = Neg(x) z = Neg(kept) }"
    kept, two, three = (np.ones((rows, 3), np.float32) for rows in (2, 2, 3))
    file = save(tmp_path, graph, kept=kept)
    assert "a batch of 2 was baked in" in why_incomplete(file)
    assert "another batch size" in why_incomplete(file, {"x": two}, [-two, -two])
    assert "keeps the size 2" in faults(file, {"x": three}, [-three, -three])
    assert notes(file, {"x": three}, [-three, -kept]) == []  # then it is meant


def test_a_dynamic_batch_that_takes_only_one_sample(tmp_path):
    graph = "(float[batch,2,3] x) => (float[batch,6] y) { y = Reshape(x, target) }"
    assert "2 or more" in faults(save(tmp_path, graph, target=np.int64([1, 6])))
    two = {"x": np.ones((2, 2, 3), np.float32)}
    assert "2 or more" not in faults(save(tmp_path, graph, target=np.int64([2, 6])), two)


def test_nan_before_argmin_is_no_tie(tmp_path):
    graph = "(float[3,4] x) => (int64[3,1] y) { [log] l = Log(x) y = ArgMin<axis=1>(l) }"
    x = np.float32([[3, -1, 2, 5], [-2, 4, 1.5, 7], [6, 8, 0.5, -3]])
    said = faults(save(tmp_path, graph), {"x": x})
    assert "reads NaN from node 'log'" in said and "ties" not in said


@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_signed_activations_in_the_operator_format(tmp_path, kind):
    graph = """(float[1,1,4,4] x) => (float[1,1,4,4] y) {
        q = QuantizeLinear(x, scale, zero)
        c = QLinearConv(q, scale, zero, w, scale, w_zero, scale, zero)
        y = DequantizeLinear(c, scale, zero)
    }"""
    weights = {"scale": np.array(0.1, np.float32), "zero": np.array(0, kind)}
    weights |= {"w": np.full((1, 1, 1, 1), 10, np.int8), "w_zero": np.array(0, np.int8)}
    report = onnx_verify.examine(save(tmp_path, graph, **weights))
    assert ("QUInt8" in str(report)) == (kind == "int8"), report
