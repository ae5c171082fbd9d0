"""Each rewrite is exact, leads to a verified folder, and is told with its line."""

import itertools
import runpy

from onnx_verify.verification.export import equivalents, spectra, windows

import pytest
import torch
from modules import said, verify
from torch.nn import functional as F

SIGNAL = "torch.stft(x.flatten(1), 8, 2, window=torch.hann_window(8), return_complex=True)"
CALLS = {
    "(~(x < 0).byte().data).float() * x": ".detach()",
    "F.max_pool2d(x[:, None], x.shape[1:])": "amax",
    "F.avg_pool2d(x[:, None], (x.size(1), 2))": "a mean",
    "F.avg_pool2d(x.repeat(1, 3, 1)[:, None], (x.shape[1] + 1, 4))": "a mean",
    "F.max_pool1d(x.mT, x.shape[1] // 2)": "amax",
    "F.max_pool1d(x.mT, x.shape[1])": "amax",
    "F.adaptive_avg_pool2d(x[:, None], (3, 3))": "matrix",
    "F.adaptive_max_pool1d(x.mT, 3)": "each window",
    "F.adaptive_max_pool2d(x[:, None], 1)": "each window",
    "F.interpolate(x[:, None], (4, 2), mode='area')": "matrix",
    "x.scatter_reduce(1, (x > 0).long() * (x.shape[1] - 1), self.layer(x), 'mean')": "scatter_add",
    "self.layer(x.chunk(1)[0])": "a slice",
    "torch.mul(*x.repeat(1, 2, 1).chunk(2, 1))": "a slice",
    "torch.cat(x.repeat(2, 1, 1).split(x.shape[0]), 2)": "a slice",
    "self.layer(x.narrow(1, (torch.tensor(x.shape[1]) - 3) // 2, 3))": "indexing",
    "self.layer(x.narrow(1, ((x.shape[1] - 3) / 2).__floor__(), 3))": "indexing",
    "self.layer(x.squeeze(2))": "always 1",
    "x.mean(1, keepdim=True).squeeze().view(-1, 4)": "always 1",
    "x.flatten(1).argmax(1) % x.shape[1]": "with a tensor",
    "x.median(1).values": "sort",
    "F.rrelu(x)": "leaky_relu",
    "F.pad(x[:, None], (1, 2, 1, 0), 'circular')": "cat",
    "x + F.linear(x[..., :0], self.layer.weight[:, :0], self.layer.bias)": "bias",
    "F.max_pool2d(x, 2, ceil_mode=True)": "-inf",
    "F.max_pool1d(x.mT, 3, 2, 1, ceil_mode=True)": "return_indices",
    "nn.MaxPool1d(2)(x.mT)": "return_indices",
    "F.unfold(x[:, None], (1, 2), padding=1)": "ones and zeros",
    "F.conv2d(x[None], x[:, None, :1, :2], groups=x.shape[0])": "patches",
    f"{SIGNAL}.abs()": "sines and cosines",
    "x * torch.linspace(-1, 2, x.shape[1])[:, None]": "torch.arange",
    "F.batch_norm(x.mT, self.mean, torch.ones(4), training=True)": "variance",
    "F.cross_entropy(x.mT, x.softmax(2).mT, reduction='none')": "log_softmax",
    f"torch.istft({SIGNAL}, 8, 2, window=torch.hann_window(8))": "transposed convolution",
}


@pytest.mark.parametrize("call", CALLS)
def test_the_call_is_verified_and_its_rewrite_is_told(tmp_path, call):
    result = verify(tmp_path, f"def forward(self, x):\n    return {call}")
    assert result, result
    note = result.findings[-1]
    assert note.where.endswith(call) and CALLS[call] in note.message


def test_a_fixed_window_is_left_as_it_is_although_it_spans_the_example(tmp_path):
    forward = "def forward(self, x):\n    return F.avg_pool1d(x.mT, 5)"
    result = verify(tmp_path, forward)
    assert result and not result.findings, result


@pytest.mark.parametrize(
    "body",
    [
        "return x.chunk(2, axis=2)[0]",
        "import math; return x / math.sqrt(x.shape[1]) + float(x.shape[0])",
        "return x[:, int(round((x.shape[1] - 3) / 2)) :][:, :3] * 2",
        "return torch.distributions.Normal(x, x.exp()).log_prob(2 * x)",
        "return self.layer(x) * torch.tensor([1, 1e-41, 1, 1])",
        "self.layer.weight.data *= torch.ones(4, 4).tril(); return self.layer(x)",
        "return x.data.new(x.size(0), 4).zero_() + x[:, 0] * self.layer.bias.data",
    ],
)
def test_other_uses_of_these_calls_are_verified(tmp_path, body):
    result = verify(tmp_path, f"def forward(self, x):\n    {body}")
    assert result, result


def test_a_tiny_eps_stays_in_the_file(tmp_path):
    forward = "def forward(self, x):\n    return x / (x.norm(dim=2, keepdim=True) + 1e-8)"
    assert verify(tmp_path, forward)
    load = runpy.run_path(tmp_path / "out" / "run_model.py")["load"]
    for version in ("ONNX Runtime", "OpenVINO f32"):
        assert not load(version)({"x": torch.zeros(2, 5, 4).numpy()})["output"].any()


def test_a_wrong_rewrite_is_not_verified(tmp_path, monkeypatch):
    right = windows._windows
    monkeypatch.setattr(windows, "_windows", lambda size, count: right(size, count).flip(0))
    result = verify(tmp_path, "def forward(self, x):\n    return F.adaptive_avg_pool1d(x.mT, 3)")
    assert result.verdict == "failed" and "differs from PyTorch" in said(result)


def test_adaptive_windows_are_those_of_pytorch(monkeypatch):
    monkeypatch.setattr(windows, "is_dynamic", lambda size: True)
    for size, count in itertools.product(range(1, 20), range(2, 9)):
        x = torch.randn(2, 3, size, generator=torch.manual_seed(size))
        mean, most = F.adaptive_avg_pool1d(x, count), F.adaptive_max_pool1d(x, count)
        torch.testing.assert_close(windows.adaptive_avg_pool(1, x, count), mean)
        torch.testing.assert_close(windows.adaptive_max_pool(1, x, count), most)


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
    options = {"weight": torch.rand(4), "bias": torch.rand(4), "training": True, "eps": 0.01}
    ours = equivalents.batch_statistics(x, None, None, **options)
    torch.testing.assert_close(ours, F.batch_norm(x, None, None, **options))
    for dim, keepdim in itertools.product((0, 1, -1), (True, False)):
        torch.testing.assert_close(equivalents.median(x, dim, keepdim), x.median(dim, keepdim))
    for pad in (2, 0), (0, 5, 4, 1):
        assert torch.equal(equivalents.circular_pad(x, pad, "circular"), F.pad(x, pad, "circular"))
    for start in (1, -3):
        assert torch.equal(equivalents.narrow(x, 2, torch.tensor(start), 3), x.narrow(2, start, 3))


def test_the_options_of_sliding_windows_are_kept(monkeypatch):
    monkeypatch.setattr(windows, "is_dynamic", lambda size: size != 3)  # all but the channels
    torch.manual_seed(0)
    for size, kernel, stride, padding, dilation in itertools.product(
        range(5, 11), (2, 3), (1, 2, 4), (0, 1), (1, 2)
    ):
        x, options = torch.randn(2, 3, size, 6), {"stride": stride, "padding": padding}
        options["dilation"] = dilation
        ours = windows.max_pool(2, x, kernel, ceil_mode=True, **options)
        assert torch.equal(ours, F.max_pool2d(x, kernel, ceil_mode=True, **options))
        torch.testing.assert_close(
            windows.unfold(x, kernel, **options), F.unfold(x, kernel, **options)
        )
        pair = torch.randn(2, 4, size, 6), torch.randn(6, 2, kernel, 2)
        ours = windows.conv_for_each_sample(*pair, groups=2, **options)
        torch.testing.assert_close(ours, F.conv2d(*pair, groups=2, **options))


@pytest.mark.filterwarnings("ignore")
def test_the_options_of_stft_are_kept():
    sound = torch.randn(2, 50, generator=torch.manual_seed(0))
    for n_fft, width, center, normalized, is_complex in itertools.product(
        (16, 15), (None, 12), *[(True, False)] * 3
    ):
        options = {"center": center, "normalized": normalized, "return_complex": is_complex}
        arguments = n_fft, None, width, torch.hamming_window(width or n_fft)
        for one in (sound, sound[0]):
            right = torch.stft(one, *arguments, **options)
            torch.testing.assert_close(spectra.stft(one, *arguments, **options), right)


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
                ours = spectra.inverse_stft(one, *arguments, **options)
                right = torch.istft(one, *arguments, **options)
                torch.testing.assert_close(ours, right, atol=1e-4, rtol=1e-4)
