"""The short-time Fourier transform and its inverse, as convolutions. See `equivalents`."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def _window(window: Tensor | None, width: int | None, n_fft: int, like: Tensor) -> Tensor:
    """In the middle of a frame."""
    width = width or n_fft
    window = like.new_ones(width) if window is None else window
    return F.pad(window, [(n_fft - width) // 2, n_fft - width - (n_fft - width) // 2])


def _waves(n_fft: int, window: Tensor) -> Tensor:
    """[2, frequencies, n_fft]: the kernels for the real parts, and for the imaginary ones."""
    turns = torch.arange(n_fft // 2 + 1)[:, None] * torch.arange(n_fft) % n_fft
    angles = turns.to(window.dtype) * (2 * math.pi / n_fft)
    return torch.stack([angles.cos(), -angles.sin()]) * window


def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor | None:
    window = _window(window, win_length, n_fft, input)
    if input.is_complex() or window.is_complex() or onesided is False or align_to_window:
        return None
    sound = input[:, None] if input.ndim == 2 else input[None, None]
    if center:
        sound = F.pad(sound, [n_fft // 2] * 2, pad_mode)
    kernels = _waves(n_fft, window).flatten(0, 1) / (math.sqrt(n_fft) if normalized else 1)
    frames = F.conv1d(sound, kernels[:, None], stride=hop_length or n_fft // 4)
    parts = torch.stack(frames.split(n_fft // 2 + 1, dim=1), dim=-1)
    parts = parts if input.ndim == 2 else parts[0]
    return torch.view_as_complex(parts) if return_complex else parts


def inverse_stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor | None:
    """Each frequency is a kernel of a transposed convolution, which also adds the frames up."""
    count = n_fft // 2 + 1
    if return_complex or onesided is False or input.shape[-2] != count:
        return None
    parts = torch.view_as_real(input)
    frames = torch.cat([parts[..., 0], parts[..., 1]], dim=-2)
    hop, window = hop_length or n_fft // 4, _window(window, win_length, n_fft, frames)

    frequencies = torch.arange(count)[:, None]
    has_mirror = (frequencies > 0) & (2 * frequencies < n_fft)  # which the spectrum leaves out
    scale = (1 + has_mirror.to(frames.dtype)) / (math.sqrt(n_fft) if normalized else n_fft)
    kernels = (scale * _waves(n_fft, window)).flatten(0, 1)

    batch = frames if input.ndim == 3 else frames[None]
    sound = F.conv_transpose1d(batch, kernels[:, None], stride=hop)[:, 0]
    ones = torch.ones_like(batch[:1, :1])
    envelope = F.conv_transpose1d(ones, window.square()[None, None], stride=hop)[:, 0]
    start = n_fft // 2 if center else 0
    if length is None:
        kept = slice(start, -start if center else None)
        sound = sound[:, kept] / envelope[:, kept]
    else:  # it is cut off at that length, or filled with zeros
        sound = F.pad(sound[:, start:] / envelope[:, start:], [0, length])[:, :length]
    return sound if input.ndim == 3 else sound[0]
