"""Exact equivalents of calls that the exporter gets wrong. `rewrites` lists and applies them.

Each takes the arguments of PyTorch's own function, under the same names. It returns None for a call
that needs no rewrite, or that it does not cover.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional as F

PerAxis = int | Sequence[int]


def _per_axis(value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value]
    return values * count if len(values) == 1 else values


def _is_dynamic(size: object) -> bool:
    return isinstance(size, torch.SymInt)


def _whole_axes(input: Tensor, kernel: list[Any], padding: list[int]) -> list[int]:
    """Counted from the end. Empty, unless each dynamic side of the window spans its whole axis."""
    axes = [axis for axis in range(-len(kernel), 0) if _is_dynamic(kernel[axis])]
    are_whole = (statically_known_true(kernel[axis] == input.shape[axis]) for axis in axes)
    return axes if all(are_whole) and not any(padding[axis] for axis in axes) else []


def whole_axis_pool(
    pool: Callable[..., Tensor],
    reduce: Callable[..., Tensor],
    count: int,
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    *more: Any,
    **options: Any,
) -> Tensor | None:
    """A window as long as an axis is a mean or a maximum. The other axes are pooled as before."""
    kernel = _per_axis(kernel_size, count)
    axes = _whole_axes(input, kernel, _per_axis(padding, count))
    divisor = more[2] if len(more) > 2 else options.get("divisor_override")
    if not axes or divisor:
        return None
    reduced = reduce(input, axes, keepdim=True)
    if len(axes) == count:
        return reduced
    steps = list(kernel) if stride is None or stride == [] else _per_axis(stride, count)
    for axis in axes:
        kernel[axis] = steps[axis] = 1
    return pool(reduced, kernel, steps, padding, *more, **options)


def _windows(size: int, count: int) -> Tensor:
    """[count, size]: which positions each of adaptive pooling's windows covers."""
    positions, windows = torch.arange(size), torch.arange(count)[:, None]
    # Window i runs from floor(i * size / count) to ceil((i + 1) * size / count).
    has_begun = (positions + 1) * count > windows * size
    return has_begun & (positions * count < (windows + 1) * size)


def _adaptive(input: Tensor, sizes: list[Any], pool_last_axis: Callable[..., Tensor]) -> Tensor:
    for axis, count in zip(range(-len(sizes), 0), sizes, strict=True):
        if count is not None:
            windows = _windows(input.shape[axis], count)
            input = pool_last_axis(input.movedim(axis, -1), windows).movedim(-1, axis)
    return input


def _has_moving_windows(input: Tensor, sizes: list[Any]) -> bool:
    return any(map(_is_dynamic, [*input.shape[-len(sizes) :], *sizes]))


def adaptive_avg_pool(count: int, input: Tensor, output_size: PerAxis) -> Tensor | None:
    def mean(values: Tensor, windows: Tensor) -> Tensor:
        weights = windows.to(values.dtype)
        return values @ (weights / weights.sum(1, keepdim=True)).T

    sizes = _per_axis(output_size, count)
    is_global = all(isinstance(size, int) and size == 1 for size in sizes)  # that exports well
    if is_global or not _has_moving_windows(input, sizes):
        return None
    return _adaptive(input, sizes, mean)


def adaptive_max_pool(
    count: int, input: Tensor, output_size: PerAxis, return_indices: bool = False
) -> Tensor | None:
    def maximum(values: Tensor, windows: Tensor) -> Tensor:
        return torch.where(windows, values[..., None, :], -math.inf).amax(-1)

    sizes = _per_axis(output_size, count)
    if return_indices or not _has_moving_windows(input, sizes):
        return None
    if all(isinstance(size, int) and size == 1 for size in sizes):
        return input.amax(list(range(-count, 0)), keepdim=True)
    return _adaptive(input, sizes, maximum)


def area_resize(
    input: Tensor, size: PerAxis | None = None, mode: str = "nearest", **_: Any
) -> Tensor | None:
    if mode != "area" or size is None:
        return None
    return adaptive_avg_pool(input.ndim - 2, input, size)


def scatter_mean(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor | None:
    if reduce != "mean" or not input.is_floating_point():
        return None
    sums = torch.zeros_like(input).scatter_add(dim, index, src)
    counts = torch.zeros_like(input).scatter_add(dim, index, torch.ones_like(src))
    if include_self:
        return (input + sums) / (1 + counts)
    return torch.where(counts > 0, sums / counts.clamp(min=1), input)


def batch_statistics(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    """The running statistics are not updated, as a file remembers nothing."""
    if not training:
        return None
    F._verify_batch_size(input.shape)  # type: ignore[attr-defined]
    axes, per_channel = [0, *range(2, input.ndim)], [-1, *[1] * (input.ndim - 2)]
    centred = input - input.mean(axes, keepdim=True)
    result = centred / (centred.square().mean(axes, keepdim=True) + eps).sqrt()
    if weight is not None:
        result = result * weight.reshape(per_channel)
    return result if bias is None else result + bias.reshape(per_channel)


def soft_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor | None:
    if not target.is_floating_point():
        return None
    if size_average is not None or reduce is not None:
        reduction = torch.nn._reduction.legacy_get_string(size_average, reduce, emit_warning=False)
    classes = min(1, input.ndim - 1)  # their axis
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / input.shape[classes]
    if weight is not None:
        target = target * weight.reshape(-1, *[1] * (input.ndim - 2))
    losses = -(target * input.log_softmax(classes)).sum(classes)
    return losses if reduction == "none" else getattr(losses, reduction)()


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
    hop, width = hop_length or n_fft // 4, win_length or n_fft
    window = torch.ones(width, dtype=frames.dtype) if window is None else window
    window = F.pad(window, [(n_fft - width) // 2, n_fft - width - (n_fft - width) // 2])

    frequencies = torch.arange(count)[:, None]
    angles = (frequencies * torch.arange(n_fft) % n_fft).to(frames.dtype) * (2 * math.pi / n_fft)
    has_mirror = (frequencies > 0) & (2 * frequencies < n_fft)  # which the spectrum leaves out
    scale = (1 + has_mirror.to(frames.dtype)) / (math.sqrt(n_fft) if normalized else n_fft)
    kernels = torch.cat([scale * angles.cos(), -scale * angles.sin()]) * window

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


def one_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor] | None:
    """To ask whether a dynamic count is 1 is an assumption, which a probe will test."""
    return (input,) if chunks == 1 else None


def linspace(start: float, end: float, steps: int, **options: Any) -> Tensor | None:
    kind = options.get("dtype") or torch.get_default_dtype()
    if not (_is_dynamic(steps) and kind.is_floating_point):
        return None
    positions = torch.arange(steps, dtype=kind)
    return start + (end - start) * positions / positions[-1:].clamp(min=1)
