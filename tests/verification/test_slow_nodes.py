"""A node that is far too slow in one runtime is named. The test sets the seconds itself."""

from dataclasses import replace

from onnx_verify.verification.agreement import slow_nodes
from onnx_verify.verification.job import Job

import pytest
from modules import verify

FORWARD = "def forward(self, x):\n    y = x.cumsum(1)  # here\n    return self.layer(y)"


def slow_down(monkeypatch, runtime, seconds_of_node, operator="CumSum"):
    real_ask = Job.ask

    def ask(job, task, *arguments, **options):
        reply = real_ask(job, task, *arguments, **options)
        if task != "profile":
            return reply
        rows = [(name, kind, seconds_of_node * (kind == operator)) for name, kind, _ in reply.value]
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
    slow_down(monkeypatch, "OpenVINO", 6.9, "STFT")
    call = "torch.stft(x[:, 0].repeat(1, 8), 8, onesided=False, return_complex=True)"
    forward = f"def forward(self, x):\n    y = {call}  # here\n    return y.abs()"
    (note,) = verify(tmp_path, forward, "other_inputs = {'x': torch.randn(2, 5, 4)}").findings
    assert note.where.endswith("# here") and "this STFT node" in note.message


def test_no_node_is_blamed_for_a_slow_moment(tmp_path, monkeypatch):
    slow_down(monkeypatch, "OpenVINO", 0.001)
    assert (result := verify(tmp_path, FORWARD)) and not result.findings
