"""With `lossy`, the quality judges a subject that is meant to be only close to original."""

import onnx_verify
from onnx_verify.verification import routine
from onnx_verify.verification.job import Job
from onnx_verify.verification.verdict.trouble import Trouble

import numpy as np
import pytest
import torch
from modules import said, verify
from onnx.reference import ReferenceEvaluator
from onnxruntime import InferenceSession
from onnxruntime.quantization import quantize_dynamic
from torch import nn

COARSE = "def forward(self, x):\n    return (self.layer(x) * 20).round() / 20 + 0.001"
EXACT = "original = lambda x: subject.layer(x)"
LOSSY = {"lossy": True, "quality": "cosine", "min_quality": 0.99}


def test_a_users_own_int8_file(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 5)).eval()
    exact, file = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    options = {"input_names": ["input"], "dynamic_shapes": ({0: "batch"},), "verbose": False}
    program = torch.onnx.export(model, (torch.randn(2, 16),), **options)
    for node in program.model.graph:  # the quantizer stumbles over the recorded shapes of weights
        for value in node.inputs:
            value.shape = None if value.is_initializer() else value.shape
    program.save(exact)
    quantize_dynamic(exact, file)
    wide = {"input": 3 * np.random.default_rng(0).normal(size=(200, 16)).astype(np.float32)}
    by_definition = ReferenceEvaluator(str(file)).run(None, wide)[0]
    overflows = not np.allclose(InferenceSession(file).run(None, wide)[0], by_definition, atol=0.1)
    assert ("reduce_range=True" in said(onnx_verify.examine(file, wide))) == overflows

    quantize_dynamic(exact, file, reduce_range=True)
    settings = {"other_inputs": {"input": 3 * torch.randn(200, 16)}, "original": model}
    settings |= {"out": tmp_path / "out", "quality": "labels", "min_quality": 0.9}

    result = onnx_verify.verify(file, **settings)
    assert result.verdict == "failed" and "set lossy = True" in said(result), result
    assert (result := onnx_verify.verify(file, **settings, lossy=True)), result
    assert "OpenVINO f32 has the quality" in str(result)
    assert onnx_verify.verify(file, **settings, lossy=True, check=True)

    model[2].weight.data = model[2].weight.data.flip(0)
    result = onnx_verify.verify(file, **settings, lossy=True)
    assert result.verdict == "failed" and "and needs 0.9" in said(result), result


def test_a_resize_that_is_only_close_to_pillows(tmp_path):
    forward = "def forward(self, x):\n    return F.avg_pool2d(x, 2).flatten(1) - 0.5"
    more = """
    from PIL import Image

    def original(x):
        size = x.shape[2] // 2, x.shape[1] // 2
        small = [Image.fromarray(one.numpy()).resize(size, Image.BILINEAR) for one in x]
        return torch.tensor(np.stack(small)).flatten(1) - 0.5

    def pictures(count):
        return {"x": F.interpolate(torch.rand(count, 1, 4, 4), 32, mode="bicubic")[:, 0]}

    inputs, other_inputs = pictures(2), pictures(6)
    """
    assert "set lossy = True" in said(verify(tmp_path, forward, more, **LOSSY | {"lossy": False}))
    assert (result := verify(tmp_path, forward, more, **LOSSY)), result


def test_a_branch_on_a_size_is_still_found(tmp_path):
    assert verify(tmp_path, COARSE, EXACT, **LOSSY)
    branching = "original = lambda x: subject.layer(x if x.shape[1] < 40 else -x)"
    result = verify(tmp_path, COARSE, branching, **LOSSY)
    assert result.verdict == "failed" and "times as large as on other_inputs" in said(result)


def test_a_quality_that_a_constant_reaches_proves_nothing(tmp_path):
    result = verify(tmp_path, COARSE, EXACT, **LOSSY | {"min_quality": -1})
    assert result.verdict == "incomplete" and "proves nothing" in said(result)


def test_an_output_that_the_measure_leaves_out_is_reported(tmp_path):
    both = "original = lambda x: (subject.layer(x), x)"
    result = verify(tmp_path, f"{COARSE}, x + 0", both, **LOSSY)
    assert result and "the quality of 'output_1'" in " ".join(result.not_examined), result


@pytest.mark.parametrize(
    "wrong", [{"original": None}, {"quality": None}, {"atol": 1}, {"lossy": 1}]
)
def test_settings_that_do_not_fit_lossy(tmp_path, wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))} must be"):
        verify(tmp_path, COARSE, EXACT, **LOSSY | wrong)


def test_a_variable_named_loss_is_no_typo(tmp_path):
    assert verify(tmp_path, more="loss = runtime = 0")


def test_a_version_that_nobody_asked_for_may_run_out_of_memory(tmp_path, monkeypatch):
    real_run, real_admit = Job.run, routine.admit

    def run(job, version, case):
        if version.is_lossy:
            raise Trouble("It was stopped for using too much memory.")
        return real_run(job, version, case)

    def admit(job):
        job.cpu["precision"] = "bf16"
        return real_admit(job)

    monkeypatch.setattr(Job, "run", run)
    monkeypatch.setattr(routine, "admit", admit)
    assert (result := verify(tmp_path)) and "too much memory" in " ".join(result.not_examined)
    assert verify(tmp_path, quality="cosine", min_quality=0.9).verdict == "incomplete"
