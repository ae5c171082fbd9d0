"""Each kind of fault, and the healthy model that looks like it."""

import onnx_verify
from course_utils.exercises.checks._models import noise, parse

import numpy as np
import onnx
import openvino as ov
import pytest
from patients import faults, save

SHRINK = '[shrink] {1} = Resize<mode="linear", antialias=1>({0}, "", scales)'
SCALES = np.float32([1, 1, 0.25, 0.25])
SICK = {
    "topologically": "(float[2] x) => (float[2] y) { y = Neg(a)  a = Abs(x) }",
    "'det' (Det): OpenVINO cannot load": "(float[2,2] x) => (float y) { [det] y = Det(x) }",
    "ONNX Runtime cannot load": "(double[1,1,2,2] x) => (double[1,1,1,1] y) { y = Conv(x, x) }",
    "training mode": """(float[9] x) => (float[9] y) <float p = {0.5}, bool on = {1}>
        { y = Dropout(x, p, on) }""",
    "'flat' (Reshape): The axis 'N'": """(float[N,2,2] x) => (float[7,4] y) <int64[2] s = {7,4}>
        { [flat] y = Reshape(x, s) }""",
    "'glue' (Reshape) with the fixed target": """(float[N,2,2] x) => (float[N,M] y)
        <int64[2] s = {2,-1}> { [glue] y = Reshape(x, s) }""",
    "samples are merged": """(float[batch,3,4] x) => (float[2,M] y)
        <int64[2] s = {2,-1}> { y = Reshape(x, s) }""",
    "weights hold NaN": "(float[1] x) => (float[1] y) <float[1] w = {nan}> { y = Mul(x, w) }",
}
HEALTHY = {
    "dropout that is off": """(float[9] x) => (float[9] y) <float p = {0.5}, bool on = {0}>
        { y = Dropout(x, p, on) }""",
    "a table of one row": "(int64[N] i) => (float[N] y) <float[1] t = {5}> { y = Gather(t, i) }",
    "axes that move together": "(float[A] x, float[B] z) => (float y) { y = MatMul(x, z) }",
    "only even sizes": """(float[N,L] x) => (float[N,H,2] y) <int64[3] s = {0,-1,2}>
        { y = Reshape(x, s) }""",
    "a batch that moves": """(float[batch,4] x) => (float[2,batch,2] y) <int64[3] s = {2,-1,2}>
        { t = Transpose(x)  y = Reshape(t, s) }""",
    "a mask in which True hides": """(float[N,3] x, bool[N,3] padding) => (float[N,3] y)
        <float low = {-inf}> { m = Where(padding, low, x)  y = Softmax(m) }""",
    "an unused input": "(float[2] z, float[3] x) => (float[3] y) { y = Neg(x) }",
    "an output without a shape": "(float[2] x) => (float[] y) { y = Neg(x) }",
}
CANNOT_BE_COMPARED = {
    "a log of a made-up value": "(float[9] x) => (float[9] y) { n = Neg(x)  y = Log(n) }",
    "a division by zero": "(float[9] x) => (float[9] y) { z = Sub(x, x)  y = Div(x, z) }",
    "a made-up shape": "(float[6] x, int64[2] s) => (float[A,B] y) { y = Reshape(x, s) }",
    "random numbers": "(float[9] x) => (float[9] y) { y = RandomNormalLike(x) }",
    "text": "(string[1] x) => (string[1] y) { y = Identity(x) }",
    "nothing found": """(float[9] x) => (int64[1,N] y) <float limit = {5}>
        { high = Greater(x, limit)  y = NonZero(high) }""",
}


@pytest.mark.parametrize("phrase", SICK)
def test_finds_the_fault_without_inputs(tmp_path, phrase):
    assert phrase in faults(save(tmp_path, SICK[phrase]))


@pytest.mark.parametrize("name", HEALTHY)
def test_raises_no_false_alarm(tmp_path, name):
    report = onnx_verify.examine(save(tmp_path, HEALTHY[name]))
    assert report.verdict == "no fault", report
    assert "ONNX Runtime and OpenVINO agree, on made-up inputs" in report.passed


@pytest.mark.parametrize("name", CANNOT_BE_COMPARED)
def test_does_not_say_no_fault_without_having_looked(tmp_path, name):
    report = onnx_verify.examine(save(tmp_path, CANNOT_BE_COMPARED[name]))
    assert report.verdict == "incomplete" and not report, report
    assert str(report).startswith("model.onnx: incomplete. Not examined: its results, because")


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"x": noise(1, 4, 4, 3)}, "channels last"),
        ({"x": noise(3, 4, 4)}, "batch axis"),
        ({"x": noise(1, 3, 4, 4).astype(float)}, "was given float64"),
        ({"i": np.array([2])}, "a table of 2"),
        ({"mask": noise(1)}, "no such input"),
    ],
)
def test_says_how_an_input_does_not_fit(tmp_path, change, phrase):
    graph = (
        "(float[1,3,4,4] x, int64[1] i) => (float[1,3,4,4] y) { g = Gather(t, i) y = Mul(x, g) }"
    )
    feed = {"x": noise(1, 3, 4, 4), "i": np.array([-2])}
    assert phrase in faults(save(tmp_path, graph, t=noise(2)), feed | change)


def test_finds_the_wrong_node_beyond_the_first_window(tmp_path):
    steps = [f"t{i + 1} = Neg(t{i})" for i in range(250)]
    steps[170] = SHRINK.format("t170", "t171")
    graph = f"(float[1,1,8,8] t0) => (float[1,1,2,2] t250) {{ {' '.join(steps)} }}"
    said = faults(save(tmp_path, graph, scales=SCALES))
    assert said.startswith("node 'shrink' (Resize)")
    assert "the rest of the graph agrees" in said


def test_says_when_one_node_is_not_the_whole_story(tmp_path):
    steps = SHRINK.format("x", "a") + SHRINK.format("a", "y").replace("shrink", "again")
    path = save(
        tmp_path, f"(float[1,1,32,32] x) => (float[1,1,2,2] y) {{ {steps} }}", scales=SCALES
    )
    assert "another cause" in faults(path, {"x": noise(1, 1, 32, 32)})


def test_follows_nan_to_its_origin_and_not_to_a_mask(tmp_path):
    graph = """(float[2] x) => (float[2] y) <float[2] mask = {0, -inf}> {
        [masked] m = Add(x, mask)  p = Softmax(m)  [root] r = Sqrt(x)  y = Add(p, r) }"""
    path, feed = save(tmp_path, graph), {"x": np.float32([-1, 1])}
    assert faults(path, feed).startswith("node 'root' (Sqrt)")
    ov.save_model(ov.convert_model(path), tmp_path / "m.xml", compress_to_fp16=False)
    assert "NaN or infinity" in faults(tmp_path / "m.xml", feed)


def test_an_infinity_that_is_expected_is_no_fault(tmp_path):
    path = save(tmp_path, "(float[N] x) => (float[N] y) { y = Log(x) }")
    assert onnx_verify.examine(path, {"x": np.float32([0, 1])}, [[-np.inf, 0]]).findings == []


def test_quantization_is_a_fault_only_when_it_wipes_values_out(tmp_path):
    graph = """(float[4] x) => (float[4] y) <float s = {2.5}, uint8 z = {0}>
        { q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z) }"""
    path, boxes, mixed = save(tmp_path, graph), [31, 99, 402, 601], [31, 601, 0.9, 0.4]
    assert onnx_verify.examine(path, {"x": np.float32(boxes)}, [np.float32(boxes)])
    assert "rounded to zero" in faults(path, {"x": np.float32(mixed)}, [np.float32(mixed)])


def test_local_functions_are_examined_inlined(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = f.Flip(x) }")
    model.opset_import.add(domain="f", version=1)
    function = '<domain: "f", opset_import: ["" : 20]> Flip (x) => (y) { y = Neg(x) }'
    model.functions.append(onnx.parser.parse_function(function))
    report = onnx_verify.examine(save(tmp_path, model), {"x": noise(2)}, [-noise(2)])
    assert report and "inline" in report.findings[0].fix
