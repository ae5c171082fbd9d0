"""Each cause is named when it is the cause, and at the node where it lies."""

import course_utils as cu
import onnx_verify
from course_utils.exercises.checks._models import noise, parse

import numpy as np
import onnxruntime as ort
import pytest
from patients import faults, make_openvino_wrong, notes, save

SHRINK = '[shrink] {1} = Resize<mode="linear", antialias=1>({0}, "", half)'
HALF = np.float32([1, 1, 0.5, 0.5])


def with_domain(graph, domain, version=1):
    model = parse(f"g {graph}")
    model.opset_import.add(domain=domain, version=version)
    return model


REFUSED = {
    "'n' (TRT::Plugin): TensorRT": with_domain(
        "(float[2] x) => (float[2] y) { [n] y = TRT.Plugin(x) }", "TRT"
    ),
    "'n' (BatchedNMS_TRT): TensorRT": "(float[2] x) => (float[2] y) { [n] y = BatchedNMS_TRT(x) }",
    "'n' (mine::Pool): custom operator": with_domain(
        "(float[2] x) => (float[2] y) { [n] y = mine.Pool(x) }", "mine"
    ),
    "'n' (ai.onnx.ml::Binarizer): classical": with_domain(
        "(float[1,2] x) => (float[1,2] y) { [n] y = ai.onnx.ml.Binarizer(x) }", "ai.onnx.ml", 3
    ),
    "'n' (com.microsoft::Inverse2): belongs to ONNX Runtime": with_domain(
        "(float[2] x) => (float[2] y) { [n] y = com.microsoft.Inverse2(x) }", "com.microsoft"
    ),
    "'n' (Mul): bfloat16": """(float[2] x) => (float[2] y)
        { h = Cast<to=16>(x)  [n] m = Mul(h, h)  y = Cast<to=1>(m) }""",
    "'n' (Conv): not for double": """(double[1,1,2,2] x) => (double[1,1,1,1] y)
        { [n] y = Conv(x, x) }""",
    "'n' (Squeeze): has no axes": """(float[N,3,1] x) => (float[N,3] y)
        { [n] s = Squeeze(x)  a = Abs(s)  b = Sin(a)  y = Softmax(b) }""",
    "'n' (Squeeze): OpenVINO needs it": """(float[N,3,1] x) => (float[N,N] y)
        { [n] s = Squeeze(x)  g = Gemm<transB=1>(s, s)  y = Softmax(g) }""",
    "'n' (If): different ranks": """(float[N,1] x, bool c) => (float[] y) <int64[1] one = {1}> {
        [n] s = If(c) <then_branch = t () => (float[N] a) { a = Squeeze(x, one) },
                       else_branch = e () => (float[N,1] b) { b = Identity(x) }>
        y = Softmax(s) }""",
    "'n' (Squeeze): unknown from here on": """(float[N,3,1] x, bool c) => (float[N,3] y) {
        y = If(c) <then_branch = t () => (float[N,3] a) { [n] s = Squeeze(x)  a = Softmax(s) },
                   else_branch = e () => (float[N,3] b) { b = Flatten(x) }> }""",
}


@pytest.mark.parametrize("case", REFUSED)
def test_names_why_a_runtime_does_not_load_it(tmp_path, case):
    where, cause = case.split(": ")
    (fault,) = onnx_verify.examine(save(tmp_path, REFUSED[case])).faults
    assert fault.where == f"node {where}" and cause in fault.message


def session_with(fix, path):
    """Do as the doctor's advice says."""
    options, level = ort.SessionOptions(), fix.split("GraphOptimizationLevel.")[1].split(",")[0]
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    return ort.InferenceSession(path, options)


def test_the_optimiser_breaks_loading(tmp_path):
    graph = """(int32[2] x) => (int32[2] y) <int32 low = {0}, int32 high = {3}>
        { r = Relu(x)  y = Clip(r, low, high) }"""
    report = onnx_verify.examine(path := save(tmp_path, graph))
    (fault,) = report.faults
    assert "optimiser" in fault.message and report.compared
    assert session_with(fault.fix, path).run(None, {"x": np.int32([-1, 9])})[0].tolist() == [0, 3]


@pytest.mark.parametrize("with_expected", [False, True])
def test_the_optimiser_changes_the_result(tmp_path, with_expected):
    graph = """(float[5,3] m, float[5] v) => (float[3] y)
        { t = Transpose<perm=[1,0]>(m)  [product] p = MatMul(t, v)  y = Neg(p) }"""
    path, feed = save(tmp_path, graph), {"m": noise(5, 3), "v": noise(5)}
    right = -feed["m"].T @ feed["v"]
    (fault,) = onnx_verify.examine(path, feed, [right] if with_expected else None).faults
    assert "optimiser" in fault.message and "'product'" in fault.where
    assert cu.compare(session_with(fault.fix, path).run(None, feed)[0], right, atol=1e-5)


BODIES = {
    "the else_branch of node 'outer' (If)": f"""(float[1,1,8,8] x, bool c) => (float[1,1,4,4] y) {{
        [outer] y = If(c) <
            then_branch = t () => (float[1,1,4,4] a) {{ a = Resize(x, "", half) }},
            else_branch = e () => (float[1,1,4,4] b)
                {{ n = Neg(x)  {SHRINK.format("n", "s")}  b = Sin(s) }}> }}""",
    "iteration 0 of node 'outer' (Loop)": f"""(float[1,1,8,8] x) => (float[1,1,8,8] y)
        <int64 count = {{3}}, bool yes = {{1}}, float[4] twice = {{1,1,2,2}}> {{
        [outer] y = Loop(count, yes, x) <body = b (int64 i, bool c, float[1,1,8,8] a)
            => (bool d, float[1,1,8,8] e)
            {{ d = Identity(c)  {SHRINK.format("a", "s")}  e = Resize(s, "", twice) }}> }}""",
    "iteration 0 of node 'outer' (Scan)": f"""(float[2,1,1,8,8] x) => (float[2,1,1,4,4] y) {{
        [outer] y = Scan(x) <num_scan_inputs = 1, body = b (float[1,1,8,8] a) => (float[1,1,4,4] e)
            {{ {SHRINK.format("a", "s")}  e = Neg(s) }}> }}""",
    "the then_branch of node 'inner' (If), in iteration 2 of node 'outer' (Loop)": f"""
        (float[1,1,8,8] x) => (float[3,1,1,4,4] y)
        <int64 count = {{3}}, int64 two = {{2}}, bool yes = {{1}}> {{
        [outer] y = Loop(count, yes) <body = b (int64 i, bool c) => (bool d, float[1,1,4,4] r) {{
            d = Identity(c)  last = Equal(i, two)
            [inner] r = If(last) <
                then_branch = t () => (float[1,1,4,4] s) {{ {SHRINK.format("x", "s")} }},
                else_branch = e () => (float[1,1,4,4] p) {{ p = Resize(x, "", half) }}> }}> }}""",
}


@pytest.mark.parametrize("place", BODIES)
def test_finds_the_wrong_node_inside_a_body(tmp_path, place):
    (fault,) = onnx_verify.examine(save(tmp_path, BODIES[place], half=HALF)).faults
    assert fault.where == f"node 'shrink' (Resize), in {place}"
    assert "ignores the attribute antialias" in fault.message
    assert notes(save(tmp_path, BODIES[place].replace(", antialias=1", ""), half=HALF)) == []


DIFFERENT = {
    "ties": (
        """(float[40] x) => (int64[40] y) <int64[1] k = {40}> { [n] v, y = TopK(x, k) }""",
        {"x": noise(40).round()},
    ),
    "int64 as int32": (
        "(int64[1] x) => (int64[1] y) { [n] y = Add(x, x) }",
        {"x": np.array([2**40])},
    ),
    "float64 as float32": (
        "(double[1] x) => (double[1] y) <double[1] c = {1e9}> { [n] y = Sub(x, c) }",
        {"x": np.array([1e9 + 1])},
    ),
    "does not fit into uint8": (
        "(uint8[1] x) => (uint8[1] y) { [n] y = Add(x, x) }",
        {"x": np.uint8([200])},
    ),
    "ignores the sequence lengths": (
        """(float[T,B,2] x, int32[B] lengths) => (float[1,B,3] y)
        { [n] all, y = GRU<hidden_size=3>(x, w, r, "", lengths) }""",
        {"x": noise(6, 2, 2), "lengths": np.int32([6, 2])},
    ),
}


@pytest.mark.parametrize("cause", DIFFERENT)
def test_names_why_a_node_differs(tmp_path, cause):
    graph, feed = DIFFERENT[cause]
    weights = {"w": noise(1, 9, 2), "r": noise(1, 9, 3)} if "GRU" in graph else {}
    (fault,) = onnx_verify.examine(save(tmp_path, graph, **weights), feed).faults
    assert fault.where.startswith("node 'n'")
    assert [other for other in DIFFERENT if other in fault.message] == [cause]


NOT_FINITE = {
    "'n' (Softmax): whole row": "m = Where(real, x, hidden)  [n] y = Softmax(m)",
    "'n' (Div): divides by zero": """f = Cast<to=1>(real)  count = ReduceSum(f, last)
        [n] y = Div(x, count)""",
    "'n' (Exp): overflows": "big = Mul(x, thousand)  [n] e = Exp(big)  y = Div(e, e)",
    "'n' (Sqrt): leaves the range": "[n] r = Sqrt(x)  y = Neg(r)",
    "'n' (Log), in the then_branch of node 'y' (If): leaves the range": """y = If(yes) <
        then_branch = t () => (float[2,2] a) { [n] l = Log(x)  a = Neg(l) },
        else_branch = e () => (float[2,2] b) { b = Neg(x) }>""",
}


@pytest.mark.parametrize("case", NOT_FINITE)
def test_names_why_numbers_stop_being_finite(tmp_path, case):
    graph = f"""(float[2,2] x, bool[2,2] real) => (float[2,2] y)
        <float hidden = {{-inf}}, float thousand = {{1000}}, int64[1] last = {{1}},
         bool yes = {{1}}>
        {{ {NOT_FINITE[case]} }}"""
    feed = {"x": np.float32([[1, -2], [3, 4]]), "real": np.array([[True, False], [False, False]])}
    where, cause = case.split(": ")
    (fault,) = onnx_verify.examine(save(tmp_path, graph), feed).faults
    assert fault.where == f"node {where}" and cause in fault.message


def test_nan_in_an_input_is_a_fault_only_if_it_reaches_an_output(tmp_path):
    graph = """(float[2] x) => (float[2] y) <float mean = {5}>
        { gap = IsNaN(x)  full = Where(gap, mean, x)  y = Neg(full) }"""
    feed = {"x": np.float32([np.nan, 1])}
    assert notes(save(tmp_path, graph), feed) == []
    said = faults(save(tmp_path, graph.replace("Neg(full)", "Add(full, x)")), feed)
    assert said.startswith("input 'x'") and "already hold NaN" in said


def fuses(first, second):
    """Like a real fusion, it needs both nodes, and the tensor between them unwatched."""

    def is_affected(graph):
        made = {name for node in graph.node for name in node.output}
        return {first, second} <= made and first not in [value.name for value in graph.output]

    return is_affected


CHAIN = """(float[64] x) => (float[64] y)
    { a = Abs(x)  b = Sin(a)  [end] c = Neg(b)  d = Cos(c)  y = Neg(d) }"""


def test_finds_the_end_of_a_wrong_fusion(tmp_path, monkeypatch):
    make_openvino_wrong(monkeypatch, fuses("b", "c"), lambda output: output + 1)
    (fault,) = onnx_verify.examine(save(tmp_path, CHAIN)).faults
    assert fault.where == "node 'end' (Neg)" and "fusion" in fault.message


def test_a_small_difference_that_no_node_makes_is_rounding(tmp_path, monkeypatch):
    make_openvino_wrong(monkeypatch, fuses("a", "y"), lambda output: output * 1.003)
    (note,) = notes(save(tmp_path, CHAIN), {"x": noise(64)})
    assert "rounding adds up" in note
    assert onnx_verify.examine(save(tmp_path, CHAIN)).verdict == "incomplete"  # on made-up inputs


def test_a_step_that_magnifies_rounding_is_nobodys_fault(tmp_path, monkeypatch):
    graph = """(float[8] x) => (float[8] y) <float huge = {6.8e9}>
        { logits = Add(x, huge)  [last] y = Softmax(logits) }"""
    # This is Softmax's true result when the first logit is larger in its last bit.
    one_hot = np.eye(8, dtype=np.float32)[0]
    make_openvino_wrong(monkeypatch, fuses("logits", "y"), lambda _: one_hot)
    (note,) = notes(save(tmp_path, graph), {"x": noise(8)})
    assert note.startswith("node 'last'") and "magnifies" in note and "fusion" not in note
    assert "fusion" in faults(save(tmp_path, graph.replace("6.8e9", "1")))


def test_a_fusion_that_survives_being_watched_is_not_called_rounding(tmp_path, monkeypatch):
    def is_affected(graph):
        return len(graph.node) > 1 and "y" in [value.name for value in graph.output]

    def only_y(output):
        return output + (output < 0).all()

    make_openvino_wrong(monkeypatch, is_affected, only_y)
    graph = "(float[64] x) => (float[64] y) { a = Exp(x)  [end] y = Neg(a) }"
    assert faults(save(tmp_path, graph)).startswith("node 'end'")


def test_admits_an_unknown_cause_and_gives_the_next_experiment(tmp_path, monkeypatch):
    graph = "(float[4] x) => (float[4] y) { y = Sin(x) }"
    make_openvino_wrong(monkeypatch, lambda _: True, np.negative)
    said = faults(save(tmp_path, graph))
    assert "does not know why" in said and "Next experiment" in said
    assert "agrees with ONNX Runtime" in said


def test_a_fault_in_a_late_output_is_not_hidden_by_notes_on_earlier_ones(tmp_path):
    outputs = ", ".join(f"float[4] y{i}" for i in range(6))
    graph = f"(float[4] x) => ({outputs}) {{ {' '.join(f'y{i} = Abs(x)' for i in range(6))} }}"
    x = np.float32([1, 2, 3, 4])
    assert faults(save(tmp_path, graph), {"x": x}, [x * 1.003] * 5 + [-x]).startswith("output 'y5'")
