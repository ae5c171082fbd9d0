"""Exact equivalents of calls that the exporter gets wrong. `rewrites` lists and applies them.

Each takes the arguments of PyTorch's own function, under the same names. It returns None for a call
that needs no rewrite, or that it does not cover.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import (
    free_unbacked_symbols,
    guard_or_false,
    statically_known_true,
)
from torch.nn import functional as F
from torch.utils._sympy.functions import IntTrueDiv


def is_dynamic(size: object) -> bool:
    return isinstance(size, torch.SymInt)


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
    input: Tensor, *_running: Any, weight: Any, bias: Any, training: bool, eps: float, **_: Any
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
    *,
    weight: Any,
    reduction: str,
    label_smoothing: float,
    **old: Any,
) -> Tensor | None:
    if not target.is_floating_point():
        return None
    if (legacy := (old.get("size_average"), old.get("reduce"))) != (None, None):
        reduction = torch.nn._reduction.legacy_get_string(*legacy, emit_warning=False)
    classes = min(1, input.ndim - 1)  # their axis
    if label_smoothing:
        target = target * (1 - label_smoothing) + label_smoothing / input.shape[classes]
    if weight is not None:
        target = target * weight.reshape(-1, *[1] * (input.ndim - 2))
    losses = -(target * input.log_softmax(classes)).sum(classes)
    return losses if reduction == "none" else getattr(losses, reduction)()


def _pieces(input: Tensor, step: int, count: int, dim: int) -> tuple[Tensor, ...]:
    edges = [*(step * number for number in range(count)), input.shape[dim]]
    return tuple(input.narrow(dim, start, end - start) for start, end in itertools.pairwise(edges))


def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...] | None:
    """Each question about a dynamic size here is an assumption, which a probe will test."""
    if chunks == 1:
        return (input,)
    step = ((size := input.shape[dim]) + chunks - 1) // chunks
    has_all_pieces = is_dynamic(size) and guard_or_false(step * (chunks - 1) < size)
    return _pieces(input, step, chunks, dim) if has_all_pieces else None


def split(input: Tensor, step: int, dim: int = 0) -> tuple[Tensor, ...] | None:
    if not (is_dynamic(step) and guard_or_false(input.shape[dim] % step == 0)):
        return None
    return _pieces(input, step, int(input.shape[dim] // step), dim)


def narrow(input: Tensor, dim: int, start: Any, length: int) -> Tensor | None:
    if not (torch.is_tensor(start) or (is_dynamic(start) and start.node.expr.has(IntTrueDiv))):
        return None
    return input.movedim(dim, 0)[torch.arange(length) + start].movedim(0, dim)


def remainder(input: Tensor, other: Any) -> Tensor | None:
    return input % torch.scalar_tensor(other, dtype=input.dtype) if is_dynamic(other) else None


def circular_pad(input: Tensor, pad: list[int], mode: str = "", value: Any = None) -> Tensor | None:
    if mode != "circular" or min(pad) < 0:
        return None
    for axis, before, after in zip(itertools.count(-1, -1), pad[::2], pad[1::2], strict=False):
        end = input.narrow(axis, input.shape[axis] - before, before)
        input = torch.cat([end, input, input.narrow(axis, 0, after)], axis)
    return input


def rrelu(
    input: Tensor, lower: float, upper: float, training: bool, inplace: bool
) -> Tensor | None:
    return None if training else F.leaky_relu(input, (lower + upper) / 2, inplace)


def median(input: Tensor, dim: int, keepdim: bool = False) -> Any:
    parts = [part.narrow(dim, (input.shape[dim] - 1) // 2, 1) for part in input.sort(dim)]
    values, indices = (part if keepdim else part.squeeze(dim) for part in parts)
    return torch.return_types.median((values, indices))


def squeeze(input: Tensor, dim: int | Sequence[int] | None = None) -> Tensor | None:
    """If a dynamic axis of size 1 would change the result, the probe of that size shows it."""
    named = range(input.ndim) if dim is None else dim if isinstance(dim, Sequence) else [dim]
    sizes = {axis: input.shape[axis] for axis in named} if input.ndim else {}
    if free_unbacked_symbols([*sizes.values()]):  # no probe can set a size that depends on values
        return None
    ones = [axis for axis, size in sizes.items() if size == 1]
    if len(ones) == len(sizes) or (dim is None and not any(map(is_dynamic, input.shape))):
        return None
    return input.squeeze(ones) if ones else input


def empty_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    if weight.ndim != 2 or not statically_known_true(weight.numel() == 0):
        return None
    zeros = input.new_zeros(*input.shape[:-1], weight.shape[0])
    return zeros if bias is None else zeros + bias


def linspace(start: float, end: float, steps: int, **options: Any) -> Tensor | None:
    kind = options.get("dtype") or torch.get_default_dtype()
    if not (is_dynamic(steps) and kind.is_floating_point):
        return None
    positions = torch.arange(steps, dtype=kind)
    return start + (end - start) * positions / positions[-1:].clamp(min=1)
