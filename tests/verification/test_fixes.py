"""A finding names its line and its cause, and a user who follows its fix is then verified."""

import onnx_verify

import pytest
import torch
from modules import said, verify
from torch import nn

# The body of forward with its line at fault, words of the finding, and the body after the fix.
FAULTS = {
    "an error that is caught": (
        "try:\n return self.layer(x, mask=None)  # here\nexcept TypeError:\n return self.layer(x)",
        "your code catches it",
        "return self.layer(x)",
    ),
    "tolist of a constant": (
        "axes = torch.arange(1, x.ndim).tolist()  # here\nreturn x.sum(axes)",
        "list(range(2, x.ndim))",
        "return x.sum(list(range(1, x.ndim)))",
    ),
    "a size for NumPy": (
        "ramp = np.linspace(0, 1, len(x), dtype='f')  # here\n"
        "return x.sum((1, 2)) + torch.from_numpy(ramp) * float(ramp.sum() > 0)",
        "torch.linspace",
        "return x.sum((1, 2)) + torch.linspace(0, 1, x.shape[0])",
    ),
    "NaN in argmin": (
        "cost = x.log()\nreturn cost.argmin(2)  # here",
        "cost = x.log()",
        "return x.clamp(min=1e-9).log().argmin(2)",
    ),
}


def forward(body):
    return "def forward(self, x):\n" + "".join(f"    {line}\n" for line in body.splitlines())


@pytest.mark.parametrize("name", FAULTS)
def test_the_fix_works(tmp_path, name):
    faulty, words, repaired = FAULTS[name]
    (before := tmp_path / "before").mkdir()
    result = verify(before, forward(faulty))
    assert [one.where.endswith("# here") for one in result.faults] == [True], result
    assert words in said(result), result
    assert (result := verify(tmp_path, forward(repaired))), result


def test_weights_that_are_drawn_at_the_first_call(tmp_path):
    body = "if self.kept is None:\n self.kept = torch.randn(4, 3)\nreturn x @ self.kept"
    (fault,) = verify(tmp_path, forward(body)).faults
    assert "Call the module once" in fault.fix and "torch.randn" in fault.where
    assert verify(tmp_path, forward(body), "subject(**inputs)")
    noisy = verify(tmp_path, forward("return x + torch.randn(4)"))
    assert "at each call" in said(noisy)


def test_training_mode_is_noted_only_if_it_changes_the_answer(tmp_path):
    dropout = forward("return F.dropout(self.layer(x), training=self.training)")
    assert (result := verify(tmp_path, dropout)) and "came in training mode" in said(result)
    assert not verify(tmp_path, dropout, "subject.eval()").findings
    assert not verify(tmp_path).findings


@pytest.mark.filterwarnings("ignore")
def test_a_given_file_whose_output_keeps_the_examples_size(tmp_path):
    class Frozen(nn.Module):
        def forward(self, x):
            return x + 1, torch.ones(int(x.shape[0]), 2) * x.mean()

    file, axes = tmp_path / "given.onnx", {"x": {0: "batch"}}
    options = {"input_names": ["x"], "dynamic_axes": axes, "dynamo": False}
    torch.onnx.export(Frozen(), (torch.randn(2, 4),), file, **options)
    other = {"x": torch.randn(3, 4)}
    result = onnx_verify.verify(file, other_inputs=other, original=Frozen(), out=tmp_path / "out")
    assert "keeps the size 2" in said(result) and result.verdict == "failed", result
