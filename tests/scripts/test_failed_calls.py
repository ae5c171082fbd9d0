"""OpenVINO has two faults around a call that fails. Nothing that runs a user's model may show them.

With one thread, `infer` hides the error and returns the result of the call before (chapter 16).
With any number of threads, the shapes of the failed call can stay, and make the next one fail.
The scripts stand alone, so each has its own call. These tests hold all of them.
"""

import sys

import course_utils as cu
from course_utils import server

import numpy as np
import onnx
import openvino as ov
import pytest
from cores import run_on_one_core

START = '<ir_version: 10, opset_import: ["": 20]>'
MODELS = {
    "model": """g (int64[A, B] input_ids, int64[C, D] attention_mask) => (int64[E, F] y)
        { y = Add(input_ids, attention_mask) }""",
    # These two fail on a value: it is an index, and the table has three entries.
    "chat": """g (int64[1, A] input_ids, int64[1, B] attention_mask, int64[1, C] position_ids,
                  int32[D] beam_idx) => (int64[1, E] y) <int64[1, 3] table = {0, 11, 33}>
        { y = GatherElements<axis = 1>(table, input_ids) }""",
    "classify": """g (uint8[1, 1, 1, 3] pixels) => (float[1, 1, 1, 3] y)
        <float[1, 1, 1, 3] table = {0, 11, 33}>
        { places = Cast<to = 7>(pixels)
          y = GatherElements<axis = 3>(table, places) }""",
}
GOOD = {"input_ids": np.array([[1, 2]]), "attention_mask": np.array([[10, 20]])}
BAD = GOOD | {"attention_mask": np.array([[1, 2, 3]])}

# Each defines run(n), which gives 11 for 1, gives 33 for 2, and fails in the model for 3.
ADDING = """
feed = lambda n: {"input_ids": np.array([[0, 0]]), "attention_mask": np.array([MASKS[n]])}
MASKS = {1: [11, 0], 2: [33, 0], 3: [1, 2, 3]}
"""
CALLERS = {
    "server.py": """
from course_utils import server
server.LENGTHS = (2,)  # no padding
(worker,) = server.load_workers(Path())
run = lambda n: worker(*feed(n).values())
""",
    "run_model.py": """
from onnx_verify.run_model import openvino_call
model = openvino_call(ov.Core().read_model("model.xml"), {})
run = lambda n: model(feed(n))[0]
""",
    "the doctor": """
from onnx_verify.doctor.running.runner import Runner
doctor = Runner(Path.cwd(), timeout=60, progress=False)
def run(n):
    if not (reply := doctor.run("OpenVINO", Path("model.xml").absolute(), feed(n))):
        raise RuntimeError(reply.error)
    return reply.value[0]
""",
    "chat.py": """
from course_utils.chat import InOpenVino
decoder = InOpenVino(Path("chat.xml"))
run = lambda n: decoder.read([n])
""",
    "classify.py": """
from course_utils import classify
compiled = ov.compile_model("classify.xml", "CPU", classify.SETTINGS)
classify.decode = lambda n, side: np.full((1, 1, 1, 3), n)
run = lambda n: classify.classify(compiled, [1, n])[1]
""",
}
CALLS = """
for n in (1, 3, 2):
    try:
        print(int(run(n).flat[0]), end=" ")
    except RuntimeError:
        print("error", end=" ")
"""


@pytest.fixture
def folder(tmp_path):
    for name, text in MODELS.items():
        model = ov.Core().read_model(onnx.parser.parse_model(START + text).SerializeToString())
        ov.save_model(model, tmp_path / f"{name}.xml")
    return tmp_path


@pytest.mark.parametrize("caller", CALLERS)
def test_a_call_that_fails_gets_no_answer_and_spoils_no_other(folder, caller):
    imports = "from pathlib import Path\nimport course_utils, numpy as np, openvino as ov"
    code = imports + ADDING + CALLERS[caller] + CALLS
    assert run_on_one_core(sys.executable, "-c", code, cwd=folder) == (0, "11 error 33 ")


def test_the_doctor_reports_the_error(folder):
    np.savez(folder / "in.npz", **BAD)
    doctor = [sys.executable, "-m", "course_utils", "doctor", "model.xml", "--inputs", "in.npz"]
    status, printed = run_on_one_core(*doctor, cwd=folder)
    assert (status, "mismatch" in printed) == (1, True), printed


def test_openvino_itself_still_keeps_the_shapes_of_a_failed_call(folder):
    """When this fails, OpenVINO is repaired, and nothing needs to be compiled again."""
    bare = ov.compile_model(folder / "model.xml", "CPU", {"NUM_STREAMS": 0})
    assert [bool(cu.attempt(bare, feed)) for feed in (GOOD, BAD, GOOD)] == [True, False, False]


def test_one_workers_failure_costs_another_no_answer(folder):
    model = server.SharedModel(lambda: ov.compile_model(folder / "model.xml", "CPU"))
    first, second = (server.ModelWorker(model, list(GOOD)) for _ in range(2))
    assert second(*GOOD.values()).tolist() == [[11, 22]]
    assert not cu.attempt(first, *BAD.values())
    assert second(*GOOD.values()).tolist() == [[11, 22]]
