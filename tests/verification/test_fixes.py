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
    "a root of a size in NumPy": (
        "return x / np.sqrt(x.shape[1])  # here",
        "size ** 0.5",
        "return x / x.shape[1] ** 0.5",
    ),
    "a logarithm of a size": (
        "import math\nreturn x * math.log(x.shape[1])  # here",
        "torch.tensor(x.shape[1]).log()",
        "return x * torch.tensor(x.shape[1]).log()",
    ),
    "a loop over a size": (
        "rows = [x[:, 0]]\nfor n in range(1, x.shape[1]):  # here\n"
        " rows.append(rows[-1] + x[:, n])\nreturn torch.stack(rows, 1)",
        "cumsum",
        "return x.cumsum(1)",
    ),
    "a loop with a state": (
        "h = x[:, 0]\nfor t in range(x.shape[1]):  # here\n h = (h + x[:, t]).tanh()\nreturn h",
        "index_select in place of x[:, t]",
        "def step(t, h):\n return t + 1, (h + x.index_select(1, t[None])[:, 0]).tanh()\n"
        "start = torch.tensor(0), x[:, 0].clone()\n"
        "return torch.while_loop(lambda t, h: t < x.shape[1], step, start)[1]",
    ),
    "a list of rows": (
        "rows = x.unbind(1)  # here\nreturn sum(rows)",
        "Work on the whole tensor",
        "return x.sum(1)",
    ),
    "an if on a value": (
        "if x.abs().max() > 1:  # here\n return x / x.abs().max()\nreturn x",
        "clamp",
        "return x / x.abs().max().clamp(min=1)",
    ),
    "an if on a size": (
        "if x.shape[1] > 9:  # here\n return -x\nreturn x + 1",
        "torch.cond",
        "return torch.cond(x.shape[1] > 9, lambda x: -x, lambda x: x + 1, (x,))",
    ),
    "a tensor in NumPy": (
        "y = x.numpy()  # here\nreturn torch.from_numpy(np.tanh(y))",
        "PyTorch's functions",
        "return x.tanh()",
    ),
    "a squeeze of the batch": (
        "return x.mean(1, keepdim=True).squeeze()  # here",
        "whose size is always 1",
        "return x.mean(1, keepdim=True).squeeze(1)",
    ),
    "an operator without a translation": (
        "return x.kthvalue(2, 2).values  # here",
        "other operators",
        "return x.sort(2).values[..., 1]",
    ),
    "a failure of unknown cause": (
        "return x.repeat(1, 2, 1).split(x.shape[1] + 1, 1)[0]  # here",
        "It is not a decision on a value",
        "return torch.cat([x, x[:, :1]], 1)",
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


def test_noise_from_a_generator_of_its_own(tmp_path):
    body = "return x + torch.rand(x.shape, generator=torch.Generator().manual_seed(0))"
    (fault,) = verify(tmp_path, forward(body)).faults
    assert fault.where.endswith(body) and ".cpp" not in fault.message
    # Older releases of PyTorch stop at the generator itself, and their own words name it.
    words = "give it as an input" if torch.__version__ >= "2.13" else "torch._C.Generator"
    assert words in f"{fault.message} {fault.fix}" and "dynamo" not in fault.fix
    more = "for one in inputs, other_inputs: one['noise'] = torch.rand(one['x'].shape)"
    assert verify(tmp_path, "def forward(self, x, noise):\n    return x + noise", more)


def test_a_window_from_a_size_is_verified_with_that_size_fixed(tmp_path):
    body = forward("return F.avg_pool1d(x.mT, x.shape[1] // 2, 1)")
    (fault,) = verify(tmp_path, body).faults
    assert "avg_pool1d" in fault.where and "one size in all inputs" in fault.fix
    assert verify(tmp_path, body, "other_inputs = {'x': torch.randn(3, 5, 4)}")


def test_a_module_with_its_own_parameters_method(tmp_path):
    own = "def parameters(self):\n    return [self.layer.weight]\n"
    assert verify(tmp_path, own + forward("return self.layer(x)"))


def test_sizes_that_the_exporters_solver_cannot_solve(tmp_path):
    body = """y = x[:, None]
for _ in range(3):
 y = torch.cat([F.max_pool2d(y, 2), F.conv2d(y, torch.ones(1, y.shape[1], 3, 3), None, 2, 1)], 1)
return y"""
    more = "inputs, other_inputs = {'x': torch.rand(2, 16, 16)}, {'x': torch.rand(3, 32, 32)}"
    assert (result := verify(tmp_path, forward(body), more)), result


def test_each_squeeze_that_loses_the_batch_is_named(tmp_path):
    body = "y = x.mean(1, keepdim=True).squeeze()\nreturn y.view(-1, 4)[:, :1].squeeze()"
    result = verify(tmp_path, forward(body))
    assert len(result.faults) == len(result.findings) == 2, result
