"""Nothing is verified by the mere absence of a complaint."""

import re
import runpy
from unittest import mock

import onnx_verify
from onnx_verify.verification.export import recorder
from onnx_verify.verification.sizes import space
from onnx_verify.verification.user_code import snapshot
from onnx_verify.verification.user_code.calling import Model
from onnx_verify.verification.user_code.watchdog import Watchdog
from onnx_verify.verification.verdict.ledger import Agreed, Ledger, NotRun, Topic

import numpy as np
import pytest
import torch
from modules import said, verify
from torch import nn


def all_agreed(but=None):
    ledger = Ledger()
    for topic in set(Topic) - {but}:
        ledger.examine(topic, "it", Agreed)
    return ledger


@pytest.mark.parametrize("topic", Topic)
def test_a_topic_that_is_skipped_is_not_verified(topic):
    assert all_agreed().verdict == "verified"
    assert all_agreed(but=topic).verdict == "incomplete"


@pytest.mark.parametrize("examination", [lambda: None, lambda: True, lambda: 1 / 0])
def test_an_examination_without_an_outcome_is_not_run(examination):
    ledger = all_agreed()
    assert not ledger.examine(Topic.SIZES, "it", examination)
    assert isinstance(ledger.entries[-1].outcome, NotRun) and ledger.verdict == "incomplete"


@pytest.mark.parametrize("name", ["_INPUT_AXIS", "_function"])
def test_a_recorder_that_has_gone_deaf_verifies_nothing(tmp_path, monkeypatch, name):
    deaf = {"_INPUT_AXIS": re.compile("nothing"), "_function": lambda frame: "other"}
    monkeypatch.setattr(recorder, name, deaf[name])
    result = verify(tmp_path, "def forward(self, x):\n    return x + 1 if x.shape[1] < 999 else x")
    assert result.verdict == "incomplete" and "missed a known branch" in said(result)


@pytest.mark.parametrize("more", ["", "dynamic_shapes, other_inputs = None, {'x': -inputs['x']}"])
def test_a_recorder_that_breaks_the_export_is_not_the_models_fault(tmp_path, monkeypatch, more):
    """As on a release of PyTorch that lacks a private name."""
    monkeypatch.setattr(recorder, "ShapeEnv", type("ShapeEnv", (), {}))
    result = verify(tmp_path, more=more)
    assert result.verdict == "incomplete" and "Use a release of PyTorch" in said(result), result


def test_an_exporter_that_fails_on_every_model_blames_none(tmp_path, monkeypatch):
    """As when onnxscript and onnx-ir do not fit together."""
    monkeypatch.delattr("onnxscript.version_converter.convert_version")
    result = verify(tmp_path)
    assert result.verdict == "incomplete" and "even on one Linear layer" in said(result), result


def test_a_fault_of_verify_itself_is_not_the_models(tmp_path, monkeypatch):
    monkeypatch.setattr(space, "case_at", None)
    result = verify(tmp_path)
    assert result.verdict == "incomplete" and "verify itself failed" in said(result)


@pytest.mark.parametrize(
    ("start", "update", "count"),
    [
        ("", "self.calls += 1", "self.calls"),
        ("", "self.mean += 1", "self.mean[0]"),
        ("subject.kept = []", "self.kept.append(1)", "len(self.kept)"),
        ("calls = 0", "global calls; calls += 1", "calls"),
        ("Mine.total = 0", "Mine.total += 1", "Mine.total"),
    ],
)
def test_state_that_keeps_changing_is_harmless_only_if_nothing_reads_it(
    tmp_path, start, update, count
):
    forward = f"def forward(self, x):\n    {update}\n    return self.layer(x)"
    assert (result := verify(tmp_path, forward, start)), result
    result = verify(tmp_path, f"{forward} * (1 + ({count} > 5000))", start)
    assert result.verdict == "incomplete" and update in result.findings[0].where, result


def test_running_statistics_beside_batch_statistics_are_not_read(tmp_path):
    forward = """
        def forward(self, x):
            F.batch_norm(x[0], self.mean, self.kept, training=True)
            return self.layer(x)"""
    result = verify(tmp_path, forward, "subject.kept = torch.ones(4)")
    assert "subject uses no random numbers, and keeps no state" in result.passed, result


def test_a_branch_that_only_the_original_has_is_found(tmp_path):
    more = "original = lambda x: subject(x) if x.shape[1] < 5000 else x"
    result = verify(tmp_path, more=more)
    assert result.verdict == "failed" and "The repair has changed the model" in said(result)


class Centred(nn.Module):
    def __init__(self, most):
        super().__init__()
        self.most = most

    def forward(self, x):
        return x.tanh() if x.shape[1] <= self.most else x - x.mean()


@pytest.mark.filterwarnings("ignore")
def test_a_file_is_tried_at_far_larger_sizes_and_refuses_what_was_not_tried(tmp_path):
    file, options = tmp_path / "given.onnx", {"other_inputs": {"x": torch.randn(3, 70)}}
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch", 1: "length"}}}
    torch.onnx.export(Centred(100), (torch.randn(2, 40),), file, dynamo=False, **axes)

    def untraceable(x):
        return np.tanh(x.numpy()) * (1 + (x.numpy().shape[1] > 3000)) + torch.zeros(()).numpy()

    for original in (Centred(100), lambda x: torch.from_numpy(untraceable(x))):
        assert (
            onnx_verify.verify(file, **options, original=original, out=tmp_path / "out").verdict
            == "failed"
        )
    assert onnx_verify.verify(file, **options, original=torch.tanh, out=tmp_path / "out")
    model = runpy.run_path(tmp_path / "out/run_model.py")["load"]()
    assert model({"x": np.zeros((1, 5000), np.float32)})
    with pytest.raises(ValueError, match="not tried at such sizes"):
        model({"x": np.zeros((1, 2_000_000), np.float32)})


def test_the_weights_are_not_read_again_after_each_of_many_inputs(tmp_path, monkeypatch):
    def reads_with(count):
        reads = mock.Mock(wraps=snapshot.same_values)
        monkeypatch.setattr(snapshot, "same_values", reads)
        more = f"other_inputs = [{{'x': torch.randn(3, 7, 4)}} for _ in range({count})]"
        assert verify(tmp_path, more=more + "\noriginal = subject")
        monkeypatch.undo()
        return reads.call_count

    assert reads_with(40) == reads_with(4)


def test_a_late_write_into_a_weight_spoils_no_later_truth():
    """It goes through .data, which PyTorch does not count as a new version of the tensor."""

    class Late(nn.Linear):
        def forward(self, x):
            if x.sum() == 5:
                self.bias.data += 1
            return super().forward(x)

    module, many = Late(1, 1), [{"x": torch.full((1, 1), float(n))} for n in range(9)]
    bias = module.bias.item()
    model = Model("subject", module, many[0], None, Watchdog())
    last = model.first_calls(many)[-1]["output"].item()
    assert last == pytest.approx(8 * module.weight.item() + bias, abs=1e-5)
    assert module.bias.item() == bias
