"""Causes that few models have."""

import course_utils as cu
from course_utils.exercises.checks._models import noise, parse
from onnx_verify.common.child import Reply
from onnx_verify.common.runtimes import ORT, OV
from onnx_verify.doctor.running.runner import Runner

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from patients import faults, make_openvino_wrong, save, why_incomplete

SINE = "(float[4] x) => (float[4] y) { y = Sin(x) }"


def test_an_ir_version_that_is_too_new(tmp_path, monkeypatch):
    """As when the package onnx is newer than the runtime. The message is the runtime's own."""
    model = parse(f"g {SINE}")
    model.ir_version = 99
    error = cu.attempt(ort.InferenceSession, model.SerializeToString()).error
    monkeypatch.setattr(Runner, "run", lambda *_: Reply(error=str(error)))
    assert "IR version is newer" in faults(save(tmp_path, SINE))


def test_an_opset_that_is_too_new(tmp_path):
    model = parse(f"g {SINE}", opset=onnx.defs.onnx_opset_version())
    assert "opset is newer" in faults(save(tmp_path, model))


def test_a_standard_operator_that_openvino_lacks(tmp_path):
    graph = "(float[2,2] x) => (float y) { y = Det(x) }"
    assert "standard ONNX, but OpenVINO does not" in faults(save(tmp_path, graph))


def test_fixed_shapes_that_never_fit(tmp_path):
    graph = """(float[6] x) => (float[2,N] y) <int64[2] shape = {2, 4}>
        { zero = Sub(x, x)  most = ReduceMax(zero)  none = Cast<to=7>(most)
          late = Add(shape, none)  y = Reshape(x, late) }"""
    assert "the only shapes that it takes" in faults(save(tmp_path, graph))


@pytest.mark.parametrize(
    ("broken", "cause"), [(OV, "ONNX Runtime runs the same inputs"), (ORT, "optimiser")]
)
def test_a_run_that_fails_in_one_runtime(tmp_path, monkeypatch, broken, cause):
    real_run = Runner.run

    def run(runner, runtime, path, feed):
        if runtime == broken and feed is not None:
            return Reply(error="A planted failure.")
        return real_run(runner, runtime, path, feed)

    monkeypatch.setattr(Runner, "run", run)
    assert cause in faults(save(tmp_path, SINE), {"x": noise(4)})


POSITIVES = """(float[4] x) => (float[1] y) <float zero = {0}>
    { keep = Greater(x, zero)  kept = Compress(x, keep)  [n] y = %s(kept) }"""
NEGATIVE = {"x": -np.ones(4, np.float32)}


def test_an_empty_tensor_has_no_maximum(tmp_path):
    assert "empty tensor has no" in faults(save(tmp_path, POSITIVES % "ReduceMax"), NEGATIVE)


def test_runtimes_that_differ_on_an_empty_tensor(tmp_path, monkeypatch):
    def has_the_sum(graph):
        return graph.node[-1].op_type == "ReduceSum"

    make_openvino_wrong(monkeypatch, has_the_sum, lambda y: y + 1 if y.shape == (1,) else y)
    said = faults(save(tmp_path, POSITIVES % "ReduceSum"), NEGATIVE)
    assert "treat an empty tensor differently" in said


def test_a_difference_that_only_the_whole_if_shows(tmp_path, monkeypatch):
    graph = """(float[4] x, bool c) => (float[4] y) {
        y = If(c) <then_branch = t () => (float[4] a) { a = Sin(x) },
                   else_branch = e () => (float[4] b) { b = Cos(x) }> }"""
    make_openvino_wrong(monkeypatch, lambda graph: graph.node[0].op_type == "If", np.negative)
    assert "does not know why" in faults(save(tmp_path, graph))


def test_nan_in_the_weights(tmp_path):
    graph = "(float[2] x) => (float[2] y) { y = Mul(x, w) }"
    assert "weights hold NaN" in faults(save(tmp_path, graph, w=np.float32([1, np.nan])))


def test_runtimes_that_do_not_start_are_named_with_the_cause(tmp_path, monkeypatch):
    (tmp_path / "openvino.py").write_text("raise ImportError('libtbb is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "libtbb is missing" in why_incomplete(save(tmp_path, SINE))
