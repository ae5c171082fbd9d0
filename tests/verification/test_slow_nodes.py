"""A node that is far too slow in one runtime is named. The test sets the seconds itself."""

from dataclasses import replace

from onnx_verify.verification.agreement import slow_nodes
from onnx_verify.verification.job import Job

import pytest
from modules import verify

FORWARD = "def forward(self, x):\n    y = x.cumsum(1)  # here\n    return self.layer(y)"


def slow_down(monkeypatch, runtime, seconds_of_node, new_name=""):
    real_ask = Job.ask

    def ask(job, task, *arguments, **options):
        reply = real_ask(job, task, *arguments, **options)
        if task != "profile":
            return reply
        rows = [
            (new_name or row[0], row[1], seconds_of_node)
            for row in reply.value
            if row[1] == "CumSum"
        ]
        return replace(reply, value=rows)

    monkeypatch.setattr(Job, "ask", ask)
    monkeypatch.setattr(slow_nodes, "_seconds", lambda _, one: 7 if one.runtime == runtime else 0.1)


@pytest.mark.parametrize("slow, fast", [("OpenVINO", "ONNX Runtime"), ("ONNX Runtime", "OpenVINO")])
def test_its_line_is_named_and_its_runtime_is_not_timed(tmp_path, monkeypatch, slow, fast):
    slow_down(monkeypatch, slow, 6.9)
    result = verify(tmp_path, FORWARD)
    (note,) = result.findings
    assert result and note.where.endswith("# here") and f"{slow} needs 6.9 s" in note.message
    assert result.chosen.startswith(fast) and slow not in result.timings
    assert f'runtimes = ["{fast}"]' in note.fix
    assert (result := verify(tmp_path, FORWARD, runtimes=[fast])) and not result.findings


def test_a_node_that_openvino_renames(tmp_path, monkeypatch):
    slow_down(monkeypatch, "OpenVINO", 6.9, new_name="CumSum_33")
    assert verify(tmp_path, FORWARD).findings[0].where.endswith("# here")
    (other := tmp_path / "twice").mkdir()
    twice = FORWARD.replace("self.layer(y)", "y.cumsum(2)")
    assert verify(other, twice).findings[0].where == "node 'CumSum_33'"  # no line is guessed


def test_no_node_is_blamed_for_a_slow_moment(tmp_path, monkeypatch):
    slow_down(monkeypatch, "OpenVINO", 0.001)
    assert (result := verify(tmp_path, FORWARD)) and not result.findings
