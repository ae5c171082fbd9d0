"""Axes that belong together, and the rules behind the sizes that work."""

import onnx_verify
from course_utils.exercises.checks._models import noise
from onnx_verify.doctor.probes.size_rules import find_rule

import numpy as np
import onnx
import openvino as ov
import pytest
from hypothesis import given
from hypothesis import strategies as st
from patients import faults, notes, save

# The mask must be as long as the cache and the new tokens together.
DECODER = """(float[batch,new,2] x, float[batch,past,2] cache, float[batch,total,1] seen)
    => (float[batch,total,2] y) { all = Concat<axis=1>(cache, x)  y = Mul(all, seen) }"""
POSITIONS = """(float[batch,length] x) => (float[batch,length] y) <int64[1] zero = {0}>
    { n = Shape<start=1>(x)  p = Slice(table, zero, n)  y = Add(x, p) }"""


def rule_of(works, good, bad):
    assert works(good) and not works(bad)
    return find_rule(works, good, bad).text


@given(step=st.integers(2, 64), count=st.integers(1, 9), data=st.data())
def test_finds_any_multiple(step, count, data):
    bad = data.draw(st.integers(2, 700).filter(lambda size: size % step))
    assert rule_of(lambda size: size % step == 0, step * count, bad) == f"a multiple of {step}"


@given(limit=st.integers(20, 5000), beyond=st.integers(1, 3000))
def test_finds_any_limit(limit, beyond):
    assert rule_of(lambda size: size <= limit, 16, limit + beyond) == f"at most {limit}"
    assert rule_of(lambda size: size >= limit, limit + beyond, 16) == f"at least {limit}"


def test_finds_other_rules_and_invents_none():
    assert rule_of(lambda size: size % 32 == 1, 33, 50) == "a multiple of 32, plus 1"
    assert rule_of(lambda size: -size % 32 < 2, 63, 62) == "a multiple of 32"
    assert rule_of(lambda size: 224 <= size < 240, 224, 300) == "at least 224 and at most 239"
    assert rule_of(lambda size: size == 7, 7, 3) == "exactly 7"
    assert "such as [16, 19]" in rule_of(lambda size: size in (16, 19), 16, 17)


@pytest.mark.parametrize("total", ["total", '"past + new"', "?"])
def test_makes_up_inputs_that_fit_together(tmp_path, total):
    assert notes(save(tmp_path, DECODER.replace("total", total))) == []


def test_makes_up_inputs_for_an_ir_whose_axes_have_no_names(tmp_path):
    ov.save_model(ov.convert_model(save(tmp_path, DECODER)), tmp_path / "m.xml")
    report = onnx_verify.examine(tmp_path / "m.xml")
    assert not report.faults and "each dynamic axis takes a second size" in report.passed


def test_makes_up_a_size_that_only_the_weights_know(tmp_path):
    graph = "(float[1,mels,time] x) => (float[1,2,T] y) { y = Conv(x, w) }"
    (note,) = notes(save(tmp_path, graph, w=noise(2, 80, 3)))
    assert "counts channels" in note


def test_an_empty_cache_is_healthy(tmp_path):
    feed = {"x": noise(1, 3, 2), "cache": noise(1, 0, 2), "seen": noise(1, 3, 1)}
    assert notes(save(tmp_path, DECODER), feed) == []


def test_states_the_link_that_the_given_inputs_break(tmp_path):
    feed = {"x": noise(1, 3, 2), "cache": noise(1, 5, 2), "seen": noise(1, 5, 1)}
    said = faults(save(tmp_path, DECODER), feed)
    assert "'seen' has the size 5, and it must be equal to 'new' + 'past', which is 8" in said


def test_names_inputs_that_disagree_on_a_shared_axis(tmp_path):
    path = save(tmp_path, "(float[L] ids, float[L] mask) => (float[L] y) { y = Mul(ids, mask) }")
    assert "5 in 'ids' and 4 in 'mask'" in faults(path, {"ids": noise(5), "mask": noise(4)})
    assert "5 in 'ids' and 1 in 'mask'" in notes(path, {"ids": noise(5), "mask": noise(1)})[0]


def test_states_the_longest_input(tmp_path):
    path = save(tmp_path, POSITIONS, table=noise(77))
    assert "size 200, and it must be at most 77" in faults(path, {"x": noise(2, 200)})
    assert "at most 77" in notes(path, {"x": noise(2, 77)})[0]


def test_states_the_shortest_input(tmp_path):
    graph = """(float[1,1,n] x) => (float[1,1,m] y)
        { a = Conv<strides=[20]>(x, w)  y = Conv(a, w) }"""
    path = save(tmp_path, graph, w=noise(1, 1, 30))
    assert "must be at least 610" in faults(path, {"x": noise(1, 1, 100)})


@pytest.mark.parametrize("step", [5, 16])
def test_states_the_multiple_for_both_sides(tmp_path, step):
    graph = f"""(float[1,1,h,w] x) => (float[1,1,h,w] y) <float[4] s = {{1,1,{step},{step}}}> {{
        small = MaxPool<kernel_shape=[{step},{step}], strides=[{step},{step}]>(x)
        large = Resize(small, "", s)  y = Add(x, large) }}"""
    said = faults(save(tmp_path, graph), {"x": noise(1, 1, 37, 59)})
    assert said.count(f"must be a multiple of {step}.") == 2


def test_a_baked_batch_beside_an_integer_input(tmp_path):
    graph = """(float[batch,2,2] x, int64[batch] kind) => (float[batch,3] y)
        <int64[2] s = {1,-1}>
        { [flat] f = Reshape(x, s)  [head] d = MatMul(f, w)  e = Gather(t, kind)  y = Add(d, e) }"""
    said = faults(save(tmp_path, graph, w=noise(4, 3), t=noise(5, 3)))
    assert "'flat' (Reshape) with the fixed target [1, -1]" in said and "baked" in said


def test_an_input_that_holds_a_size_is_not_a_baked_size(tmp_path):
    graph = """(float[L] x, int64 n) => (float y) <int64 zero = {0}, int64 one = {1}>
        { r = Range(zero, n, one)  f = Cast<to=1>(r)  y = MatMul(f, x) }"""
    report = onnx_verify.examine(save(tmp_path, graph), {"x": noise(6), "n": np.array(6)})
    assert report.verdict == "no fault"
    assert "other sizes of the axis 'L' of input 'x'" in report.not_examined


def test_wrong_values_are_not_blamed_on_the_sizes(tmp_path):
    graph = "(float[N] x, int64[K] i) => (float[K] y) { y = Gather(x, i) }"
    said = faults(save(tmp_path, graph), {"x": noise(4), "i": np.array([0, 9])})
    assert "the values of the input 'i'" in said


def test_an_output_that_keeps_the_examples_length_gets_one_note_whose_fix_works(tmp_path):
    graph = "(float[batch,time] x) => (float[batch,7] y) { y = Neg(x) }"
    path, feed = save(tmp_path, graph), {"x": noise(2, 5)}
    (note,) = notes(path, feed)
    assert "axis 1 follows the axis 'time'" in note and "dim[1].dim_param = 'time'" in note
    model = onnx.load(path)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "time"
    assert notes(save(tmp_path, model), feed) == []


@pytest.mark.parametrize(
    "step",
    ["Softmax<axis=0>(a)", "CumSum(a, zero)", "CumSum<reverse=1>(a, zero)"],
)
def test_finds_the_node_that_mixes_samples(tmp_path, step):
    graph = f"""(float[batch,3] x) => (float[batch,3] y) <int64 zero = {{0}}>
        {{ a = Softmax<axis=1>(x)  [mix] b = {step}  y = Neg(b) }}"""
    (note,) = notes(save(tmp_path, graph))
    assert note.startswith("node 'mix'") and "other samples" in note
    assert notes(save(tmp_path, graph.replace(step, "Neg(a)"))) == []


def test_a_baked_batch_that_no_shape_gives_away(tmp_path):
    graph = """(float[batch,6] x) => (float[2] y) <int64[2] s = {2,-1}, int64[1] last = {1}>
        { [rows] r = Reshape(x, s)  y = ReduceSum<keepdims=0>(r, last) }"""
    (note,) = notes(save(tmp_path, graph))
    assert note.startswith("node 'rows'") and "baked" in note
