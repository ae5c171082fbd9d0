"""Each rewrite is exact, leads to a verified folder, and is told with its line."""

import itertools

from onnx_verify.verification.export import equivalents

import pytest
import torch
from modules import said, verify
from torch.nn import functional as F

SIGNAL = "torch.stft(x.flatten(1), 8, 2, window=torch.hann_window(8), return_complex=True)"
CALLS = {
    "(~(x < 0).byte().data).float() * x": ".detach()",
    "F.max_pool2d(x[:, None], x.shape[1:])": "amax",
    "F.avg_pool2d(x[:, None], (x.size(1), 2))": "a mean",
    "F.max_pool1d(x.mT, x.shape[1])": "amax",
    "F.adaptive_avg_pool2d(x[:, None], (3, 3))": "matrix",
    "F.adaptive_max_pool1d(x.mT, 3)": "each window",
    "F.adaptive_max_pool2d(x[:, None], 1)": "each window",
    "F.interpolate(x[:, None], (4, 2), mode='area')": "matrix",
    "x.scatter_reduce(1, (x > 0).long() * (x.shape[1] - 1), self.layer(x), 'mean')": "scatter_add",
    "self.layer(x.chunk(1)[0])": "the whole tensor",
    "x * torch.linspace(-1, 2, x.shape[1])[:, None]": "torch.arange",
    "F.batch_norm(x.mT, self.mean, torch.ones(4), training=True)": "variance",
    "F.cross_entropy(x.mT, x.softmax(2).mT, reduction='none')": "log_softmax",
    f"torch.istft({SIGNAL}, 8, 2, window=torch.hann_window(8))": "transposed convolution",
}


@pytest.mark.parametrize("call", CALLS)
def test_the_call_is_verified_and_its_rewrite_is_told(tmp_path, call):
    result = verify(tmp_path, f"def forward(self, x):\n    return {call}")
    assert result, result
    (note,) = result.findings
    assert note.where.endswith(call) and CALLS[call] in note.message


def test_a_fixed_window_is_left_as_it_is_although_it_spans_the_example(tmp_path):
    forward = "def forward(self, x):\n    return F.avg_pool1d(x.mT, 5)"
    result = verify(tmp_path, forward)
    assert result and not result.findings, result


@pytest.mark.parametrize(
    "body",
    [
        "return x.chunk(2, axis=2)[0]",
        "self.layer.weight.data *= torch.ones(4, 4).tril(); return self.layer(x)",
        "return x.data.new(x.size(0), 4).zero_() + x[:, 0] * self.layer.bias.data",
    ],
)
def test_other_uses_of_these_calls_are_verified(tmp_path, body):
    result = verify(tmp_path, f"def forward(self, x):\n    {body}")
    assert result, result


def test_a_wrong_rewrite_is_not_verified(tmp_path, monkeypatch):
    windows = equivalents._windows
    monkeypatch.setattr(equivalents, "_windows", lambda size, count: windows(size, count).flip(0))
    result = verify(tmp_path, "def forward(self, x):\n    return F.adaptive_avg_pool1d(x.mT, 3)")
    assert result.verdict == "failed" and "differs from PyTorch" in said(result)


def test_adaptive_windows_are_those_of_pytorch(monkeypatch):
    monkeypatch.setattr(equivalents, "_is_dynamic", lambda size: True)
    for size, count in itertools.product(range(1, 20), range(2, 9)):
        x = torch.randn(2, 3, size, generator=torch.manual_seed(size))
        mean, most = F.adaptive_avg_pool1d(x, count), F.adaptive_max_pool1d(x, count)
        torch.testing.assert_close(equivalents.adaptive_avg_pool(1, x, count), mean)
        torch.testing.assert_close(equivalents.adaptive_max_pool(1, x, count), most)


def test_the_options_of_each_call_are_kept():
    torch.manual_seed(0)
    x, shares = torch.randn(3, 4, 5), torch.rand(3, 4, 5)
    for reduction, weight in itertools.product(("none", "mean", "sum"), (None, torch.rand(4))):
        options = {"weight": weight, "reduction": reduction, "label_smoothing": 0.2}
        for pair in (x, shares), (x[..., 0], shares[..., 0]), (x[0, :, 0], shares[0, :, 0]):
            ours = equivalents.soft_cross_entropy(*pair, **options)
            torch.testing.assert_close(ours, F.cross_entropy(*pair, **options))
    for include_self in (True, False):
        arguments = x, 1, torch.randint(3, x.shape), shares, "mean"
        ours = equivalents.scatter_mean(*arguments, include_self=include_self)
        right = torch.scatter_reduce(*arguments, include_self=include_self)
        torch.testing.assert_close(ours, right)
    arguments = x, None, None, torch.rand(4), torch.rand(4), True, 0.1, 0.01
    torch.testing.assert_close(equivalents.batch_statistics(*arguments), F.batch_norm(*arguments))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_fft", [16, 15])
def test_the_options_of_istft_are_kept(n_fft):
    torch.manual_seed(0)
    spectrum = torch.randn(2, n_fft // 2 + 1, 9, dtype=torch.complex64)
    for center, normalized, length in itertools.product(
        (True, False), (True, False), (None, 20, 60)
    ):
        for width in (n_fft, 12) if center and length != 60 else (n_fft,):
            options = {"center": center, "normalized": normalized, "length": length}
            arguments = n_fft, 4, width, torch.hamming_window(width)
            for one in (spectrum, spectrum[0]):
                ours = equivalents.inverse_stft(one, *arguments, **options)
                right = torch.istft(one, *arguments, **options)
                torch.testing.assert_close(ours, right, atol=1e-4, rtol=1e-4)
