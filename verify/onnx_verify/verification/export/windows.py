"""Equivalents for calls that slide a window over a dynamic axis. See `equivalents`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.nn import functional as F

from .equivalents import is_dynamic

PerAxis = int | Sequence[int]


def _per_axis(value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value]
    return values * count if len(values) == 1 else values


def dynamic_pool(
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
    """Windows of a dynamic size that lie side by side become an axis, which is then reduced."""
    kernel, steps = _per_axis(kernel_size, count), _per_axis(stride or kernel_size, count)
    axes = [axis for axis in range(-count, 0) if is_dynamic(kernel[axis])]
    given = dict(zip(("ceil_mode", "pad", "divisor_override"), more, strict=False)) | options
    if not axes or given.get("divisor_override") or given.get("dilation", 1) != 1:
        return None
    for axis in axes:
        size, width = input.shape[axis], kernel[axis]
        is_tiled = statically_known_true(width == steps[axis]) and not given.get("ceil_mode")
        if _per_axis(padding, count)[axis] or not (
            is_tiled or statically_known_true(width == size)
        ):
            return None
        input = input.narrow(axis, 0, size // width * width).unflatten(axis, (size // width, width))
        input, kernel[axis], steps[axis] = reduce(input, axis), 1, 1
    return input if len(axes) == count else pool(input, kernel, steps, padding, *more, **options)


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
    return any(map(is_dynamic, [*input.shape[-len(sizes) :], *sizes]))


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


def max_pool(
    count: int,
    input: Tensor,
    kernel_size: PerAxis,
    *,
    stride: PerAxis | None = None,
    **options: Any,
) -> Tensor | None:
    """With ceil_mode, the last window may reach beyond the input, but must begin inside it."""
    is_ceil, padding, dilation = options["ceil_mode"], options["padding"], options["dilation"]
    if not ((is_ceil or count == 1) and any(map(is_dynamic, input.shape[-count:]))):
        return None
    if is_ceil:
        each = (kernel_size, stride or kernel_size, padding, dilation)
        pads: list[int] = []
        for size, step, pad, gap in zip(*(_per_axis(one, count) for one in each), strict=True):
            pads = [pad, min(pad + step - 1, gap * (size - 1)), *pads]
        input, padding = F.pad(input, pads, value=-math.inf), 0
    pool = getattr(F, f"max_pool{count}d_with_indices")  # in 1-D, only this one keeps the length
    return pool(input, kernel_size, stride, padding, dilation)[0]


def _patches(input: Tensor, kernel_size: PerAxis, **options: Any) -> Tensor:
    """Each place in the window is a kernel with a single 1."""
    channels, (height, width) = input.shape[-3], _per_axis(kernel_size, 2)
    ones = torch.eye(height * width, dtype=input.dtype).repeat(channels, 1)
    kernels = ones.reshape(-1, 1, height, width)
    return torch.conv2d(input, kernels, groups=channels, **options)


def unfold(input: Tensor, kernel_size: PerAxis, **options: Any) -> Tensor | None:
    if not any(map(is_dynamic, input.shape)) or is_dynamic(input.shape[-3]):
        return None
    return _patches(input, kernel_size, **options).flatten(-2)


def conv_for_each_sample(
    input: Tensor, weight: Tensor, bias: None = None, *, groups: int, **options: Any
) -> Tensor | None:
    """As in StyleGAN, where the batch has become the groups of one picture."""
    if not is_dynamic(groups) or bias is not None or input.ndim != 4:
        return None
    samples = input.reshape(-1, weight.shape[1], *input.shape[2:])
    patches = _patches(samples, weight.shape[2:], **options)
    columns = patches.flatten(2).unflatten(0, (input.shape[0], groups))
    product = weight.flatten(1).unflatten(0, (groups, -1)) @ columns
    return product.reshape(input.shape[0], weight.shape[0], *patches.shape[2:])
