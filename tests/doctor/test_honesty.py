"""What could not run is never agreement, and an ordinary slip gets its own cause."""

import onnx_verify
from course_utils.exercises.checks._models import noise, parse
from onnx_verify.common.child import Child, Reply
from onnx_verify.doctor import examination
from onnx_verify.doctor.running.runner import Runner

import numpy as np
import onnx
import pytest
from patients import faults, make_openvino_wrong, notes, save, why_incomplete

CHAIN = "(float[N, 4] x) => (float[N, 4] y) { inner = Tanh(x) y = Softmax(inner) }"
QUANTIZED = """(float[N, 4] x) => (float[N, 4] y) <float s = {0.02}, int8 z = {0}> {
    q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = Tanh(d) }"""
X = {"x": noise(6, 4)}


@pytest.mark.parametrize(("graph", "verdict"), [(CHAIN, "fault"), (QUANTIZED, "incomplete")])
def test_a_search_that_cannot_run_explains_nothing(tmp_path, monkeypatch, graph, verdict):
    make_openvino_wrong(monkeypatch, lambda graph: graph.name == "g", lambda output: output + 0.36)
    run = Runner.run

    def refuse_parts(runner, runtime, path, feed):
        is_part = onnx.load(path, load_external_data=False).graph.name == "part"
        is_refused = is_part and runtime == "OpenVINO"
        return Reply(error="No.") if is_refused else run(runner, runtime, path, feed)

    monkeypatch.setattr(Runner, "run", refuse_parts)
    report = onnx_verify.examine(save(tmp_path, graph), X)
    assert report.verdict == verdict and "could not be finished" in report.findings[0].message
    assert "fusion" not in str(report) and "rounding" not in str(report)


def test_a_time_out_at_the_second_size(tmp_path, monkeypatch):
    ask = Child.ask

    def slow_at_other_sizes(child, task, feed=None, **options):
        if feed and len(feed["x"]) != 6:
            return Reply(error="It timed out.", stopped_by="time")
        return ask(child, task, feed, **options)

    monkeypatch.setattr(Child, "ask", slow_at_other_sizes)
    report = onnx_verify.examine(save(tmp_path, CHAIN), X)
    assert report.verdict == "incomplete"
    assert report.not_examined[0] == "other sizes of the axis 'N' of input 'x'"
    assert "each dynamic axis takes a second size" not in report.passed


def test_no_memory_in_the_doctor_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(examination, "compare", lambda *_: bytearray(2**60))
    assert "ran out of memory" in why_incomplete(save(tmp_path, CHAIN), X)


def test_expected_outputs_of_another_kind(tmp_path):
    file, inner = save(tmp_path, CHAIN), np.tanh(X["x"])
    right = np.exp(inner) / np.exp(inner).sum(axis=1, keepdims=True)
    assert "in another order" in faults(file, X, [right[::-1]])
    assert "the result of node 'inner'" in faults(file, X, [inner])
    assert "cannot tell whether the file or the expected" in faults(file, X, [right[:, ::-1]])


def test_a_batch_that_is_fixed_at_one(tmp_path):
    assert "a batch of 2 or more" in faults(save(tmp_path, CHAIN.replace("N", "1")), X)
    assert "a batch of 2 or more" not in faults(save(tmp_path, CHAIN.replace("N", "2")), X)


def test_a_classifier_with_zipmap(tmp_path):
    graph = """g (float[N, 2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1]>(x) }"""
    header = '<ir_version: 10, opset_import: ["": 20, "ai.onnx.ml": 1]>'
    assert "classical" in faults(save(tmp_path, onnx.parser.parse_model(header + graph)))


def test_weights_whose_path_goes_down_and_up_again(tmp_path):
    model = parse("g (float[N, 4] x) => (float[N, 400] y) { y = MatMul(x, w) }", w=noise(4, 400))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w")
    (tmp_path / "sub").mkdir()
    for location, is_inside in ("sub/../w", True), ("sub/../../w", False):
        model.graph.initializer[0].external_data[0].value = location
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        assert bool(onnx_verify.examine(tmp_path / "m.onnx", X)) == is_inside


def test_weights_that_are_quantized_only_for_show(tmp_path):
    graph = """(float[N, 4] x) => (float[N, 4] y) <float s = {0.02}, int8 z = {0}> {
        q = QuantizeLinear(w, s, z) d = DequantizeLinear(q, s, z) y = MatMul(x, d) }"""
    report = onnx_verify.examine(save(tmp_path, graph, w=noise(4, 4)), X)
    assert "stored as float32 (64 bytes)" in report.findings[0].message
    assert report.oldest_runtime.endswith("need ONNX Runtime 1.18 or newer")
    assert notes(save(tmp_path, QUANTIZED), X) == []
