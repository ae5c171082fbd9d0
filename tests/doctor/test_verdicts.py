"""The verdict "no fault" must be earned. Each wrong model here has a healthy twin."""

import onnx_verify
from course_utils.exercises.checks._models import noise
from onnx_verify.common.child import Reply
from onnx_verify.common.runtimes import OV
from onnx_verify.doctor.running.runner import Runner
from onnx_verify.doctor.tolerance import NEAR, agree, tolerances_apart

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from patients import faults, notes, save, why_incomplete

MISTAKES = {"halved": lambda scores: scores / 2, "1 - score": lambda scores: 1 - scores}
LAYOUTS = {
    "rows": lambda boxes: boxes,
    "columns": lambda boxes: boxes.T,
    "in the middle": lambda boxes: boxes.reshape(2, -1, 5).transpose(0, 2, 1),
    "padded": lambda boxes: np.pad(boxes, ((0, 200), (0, 0))),
}
WITHOUT_FIELDS = {"flat": np.ravel, "one box": lambda boxes: boxes[:1]}


def detections(seed=0):
    random = np.random.default_rng(seed)
    return np.float32(np.c_[random.uniform(0, 640, (40, 4)), random.uniform(0.7, 1, 40)])


def with_scores(boxes, mistake):
    return np.c_[boxes[:, :4], mistake(boxes[:, 4])]


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("layout", LAYOUTS | WITHOUT_FIELDS)
def test_coordinates_do_not_hide_wrong_scores(precision, mistake, layout):
    arrange, right = (LAYOUTS | WITHOUT_FIELDS)[layout], detections()
    wrong = with_scores(right, MISTAKES[mistake])
    assert agree(arrange(right).astype(precision), arrange(right), precision)
    assert tolerances_apart(arrange(wrong).astype(precision), arrange(right), precision) > NEAR


@pytest.mark.parametrize("layout", LAYOUTS)
def test_coordinates_that_are_a_pixel_off_do_not_hide_one_wrong_score(layout):
    arrange, right = LAYOUTS[layout], detections()
    rounded = right + noise(40, 5) * np.float32([0.5, 0.5, 0.5, 0.5, 0.001])
    assert agree(arrange(rounded), arrange(right), "float16")
    rounded[7, 4] /= 2
    assert not agree(arrange(rounded), arrange(right), "float16")


@given(
    seed=st.integers(0, 999),
    rows=st.sampled_from([1, 2, 8, 64]),
    columns=st.sampled_from([10, 100, 1000]),
    scale=st.sampled_from([1e-3, 1, 100]),
    precision=st.sampled_from(["float32", "float16"]),
)
def test_rounding_in_a_layer_is_no_difference(seed, rows, columns, scale, precision):
    """Among the results are sums that cancel to almost zero, and channels that a ReLU cuts off."""
    random = np.random.default_rng(seed)
    x, weights = random.normal(0, scale, (rows, 64)), random.normal(0, 0.2, (64, columns))
    rounded = (x.astype(precision) @ weights.astype(precision)).astype(np.float32)
    exact = np.float32(x @ weights)
    assert agree(rounded, exact, precision)
    assert agree(np.maximum(rounded, 0), np.maximum(exact, 0), precision)


@pytest.mark.parametrize(("kind", "dtype"), [("float", np.float32), ("float16", np.float16)])
def test_names_the_wrong_score(tmp_path, kind, dtype):
    graph = f"({kind}[N,5] x) => ({kind}[N,5] y) {{ y = Mul(x, w) }}"
    boxes = detections()
    feed = {"x": boxes.astype(dtype)}
    said = faults(save(tmp_path, graph, w=dtype([1, 1, 1, 1, 0.5])), feed, [boxes])
    assert "differs from the expected output (at [" in said and ", 4], 0.4" in said
    assert onnx_verify.examine(save(tmp_path, graph, w=dtype([1, 1, 1, 1, 1])), feed, [boxes])


def test_finds_the_node_that_spoils_a_small_channel(tmp_path):
    graph = """(float[1,2,16,16] x) => (float[1,2,4,4] y) <float[4] s = {1, 1, 0.25, 0.25}>
        { [shrink] y = Resize<mode="linear", antialias=1>(x, "", s) }"""
    x = noise(1, 2, 16, 16)
    x[:, 0] = 50_000
    assert faults(save(tmp_path, graph), {"x": x}).startswith("node 'shrink'")


def test_what_float16_can_do_is_neither_a_fault_nor_in_order(tmp_path):
    graph = """(float[N,8] x) => (float[N,8] y)
        { half = Cast<to=10>(x)  wide = Cast<to=1>(half)  fast = Mul(wide, w)  y = Sin(fast) }"""
    path, x = save(tmp_path, graph, w=np.float32([200])), noise(8, 8)
    rounded_elsewhere = np.sin(200 * x * np.float32(1.0005))
    assert "has float16 numbers" in why_incomplete(path, {"x": x}, [rounded_elsewhere])


def quantized(folder, weights):
    graph = """(float[N,K] x) => (float[N,M] y) <float s = {0.01}>
        { w = DequantizeLinear(q, s)  y = MatMul(x, w) }"""
    rows, columns = np.shape(weights)
    graph = graph.replace("K", str(rows)).replace("M]", f"{columns}]")
    return save(folder, graph, q=np.int8(np.round(np.multiply(weights, 100))))


def test_counts_the_labels_that_a_quantized_model_changes(tmp_path):
    path, x = quantized(tmp_path, np.eye(2)), np.tile(np.float32([20, 2]), (30, 1))
    x[:3] = [11, 10.9]
    expected = x + np.float32([0, 0.2])
    said = why_incomplete(path, {"x": x}, [expected])
    assert "3 of 30 labels changed" in said and "Measure the task" in said
    assert notes(path, {"x": x[3:]}, [expected[3:]]) == []
    assert "too far even for a quantized model" in faults(path, {"x": x}, [-x])


def test_counts_the_ranks_that_a_quantized_model_changes(tmp_path):
    path, scores = quantized(tmp_path, [[1]]), np.float32(np.linspace(8, 9, 10)[:, None])
    newer = scores[[0, 1, 2, 3, 4, 5, 6, 7, 9, 8]]
    said = why_incomplete(path, {"x": scores}, [newer])
    assert "2 of 10 ranks changed, and the highest value is another one" in said
    assert onnx_verify.examine(path, {"x": scores}, [scores + 0.01])


@pytest.mark.parametrize("rows", [1, 40])
def test_a_quantized_model_cannot_hide_its_scores_either(tmp_path, rows):
    path, boxes = quantized(tmp_path, np.diag([1, 1, 1, 1, 0.5])), detections()[:rows]
    assert "small values at position 4 of axis 1" in why_incomplete(path, {"x": boxes}, [boxes])


def test_a_note_does_not_end_the_examination_of_other_sizes(tmp_path):
    graph = """(float[1,1,L] x) => (float[1,1,M] y)
        { y = MaxPool<kernel_shape=[3], strides=[3], pads=[1,1], ceil_mode=1>(x) }"""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 22]> g {graph}')
    x = np.arange(1, 8, dtype=np.float32)[None, None]
    report = onnx_verify.examine(
        save(tmp_path, model), {"x": x}, [np.float32([[[2, 5, 7]]]) * 1.002]
    )
    fault, note = report.findings
    assert fault.severity == "fault" and fault.message.startswith("At a second size")
    assert "more than float32 rounding" in note.message


def test_notes_do_not_end_the_examination_of_other_outputs(tmp_path):
    names = "abcde"
    outputs = ", ".join(f"float16[9] {name}" for name in names)
    nodes = " ".join(f"{name} = Neg(x)" for name in names)
    x = noise(9).astype(np.float16)
    path = save(tmp_path, f"(float16[9] x) => ({outputs}) {{ {nodes} }}")
    near = [np.float32(-x) * 1.005] * 4
    assert len(notes(path, {"x": x}, [*near, near[0]])) == 3
    assert "output 'e'" in faults(path, {"x": x}, [*near, np.float32(-x) * 1.05])


def test_a_time_out_at_the_second_size_is_incomplete(tmp_path, monkeypatch):
    path, run = save(tmp_path, "(float[N] x) => (float[N] y) { y = Neg(x) }"), Runner.run

    def slow(self, runtime, path, feed):
        if runtime == OV and feed and len(feed["x"]) != 4:
            return Reply(error="It reached the time limit.", stopped_by="time")
        return run(self, runtime, path, feed)

    monkeypatch.setattr(Runner, "run", slow)
    report = onnx_verify.examine(path, {"x": noise(4)})
    assert report.verdict == "incomplete" and "at a second size" in report.not_examined[0]


def test_a_result_that_is_all_nan_shows_nothing_even_if_it_was_expected(tmp_path):
    path = save(tmp_path, "(float[3] x) => (float[3] y) { y = Sqrt(x) }")
    feed = {"x": np.float32([-1, -2, -3])}
    assert "same NaN" in why_incomplete(path, feed, [np.full(3, np.nan, np.float32)])
