"""Where a call has an exact equivalent that exports, export that equivalent in its place.

PyTorch hands each call to a function mode while it traces. The user's module and source stay as
they are, and the truth still comes from them. So the comparisons prove each rewrite.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ...common.findings import Cause, Finding
from ...common.lessons import BAKED_SIZE, TRACING, WRONG_EXPORT, Lesson
from ...common.lines import Line, line_of_frame
from ..user_code.calling import Flat
from . import equivalents, spectra, windows


class Rewrite(NamedTuple):
    equivalent: Callable[..., Any]  # None leaves this call as it is
    problem: str
    instead: str  # completes the sentence "verify has exported ..."
    lesson: Lesson = WRONG_EXPORT

    def apply(self, args: Any, kwargs: Any) -> Any:
        """PyTorch's functions also take other names for their arguments, such as axis for dim."""
        try:
            inspect.signature(self.equivalent).bind(*args, **kwargs)
        except TypeError:
            return None
        return self.equivalent(*args, **kwargs)

    def note(self, line: Line | str) -> Finding:
        message = f"{self.problem} In place of this call, verify has exported {self.instead}."
        fix = "You need not change anything. If you export by hand, make this change yourself."
        return Cause(message, fix, self.lesson).at(line, "note")


_GET_DATA = torch.Tensor.data.__get__  # type: ignore[attr-defined]
_WINDOW = "This pooling takes its window from a size, and the exporter would keep the example's."
_BY_MATRIX = "a product with a matrix of weights, which is computed from the sizes"
_FREEZES = "For this call, the exporter would keep a size of the example."
_LACKING = "The exporter has no translation for this call."
_WRONG = "The exporter translates this call wrongly, with these options."
_DATA = "The exporter loses track of a tensor's .data."
_GROUPS = "This convolution has a dynamic number of groups, and ONNX needs a fixed one."
_PIECES = "The exporter fails on one piece, and on pieces of a dynamic size."
_START = "The exporter fails on a narrow whose start is a tensor, or comes from a division with /."
_MODULO = "The exporter fails on % with a dynamic size."
_AXES = "A graph must know which axes a squeeze removes, and each of them must have the size 1."
_NO_WEIGHTS = "This Linear layer has 0 inputs or 0 outputs, which OpenVINO refuses."
_BATCH = f"{_WRONG} It uses the batch's own statistics, so a result depends on the other samples."
_CEIL = "With ceil_mode, OpenVINO refuses an input that is smaller than the window."
_SLOW = "stft would become an STFT node, which is very slow in OpenVINO."


def _row(function: Any, *rewrite: Any) -> list[tuple[Any, Rewrite]]:
    """A name stands for PyTorch's function, and for the method of its tensors."""
    is_name = isinstance(function, str)
    functions = [getattr(one, function) for one in (torch, torch.Tensor)] if is_name else [function]
    return [(one, Rewrite(*rewrite)) for one in functions]


def _poolings(count: int) -> list[tuple[Any, Rewrite]]:
    names = ("avg_pool", "max_pool", "adaptive_avg_pool", "adaptive_max_pool")
    avg, max_, adaptive_avg, adaptive_max = (getattr(F, f"{name}{count}d") for name in names)
    table = {
        avg: (partial(windows.dynamic_pool, avg, torch.mean, count), "a mean of each window"),
        max_: (partial(windows.dynamic_pool, max_, torch.amax, count), "amax over each window"),
        adaptive_avg: (partial(windows.adaptive_avg_pool, count), _BY_MATRIX),
        adaptive_max: (partial(windows.adaptive_max_pool, count), "amax over each window"),
    }
    rows = [(key, Rewrite(one, _WINDOW, told, BAKED_SIZE)) for key, (one, told) in table.items()]
    in_1d = _FREEZES, "max_pool1d with return_indices=True, without its indices"
    told = in_1d if count == 1 else (_CEIL, "a padding with -inf, and no ceil_mode")
    return rows + _row(max_, partial(windows.max_pool, count), *told)


# Of the rows for one function, the first that gives a result is used.
REWRITES = [
    *_poolings(1),
    *_poolings(2),
    *_poolings(3),
    *_row(F.interpolate, windows.area_resize, _WINDOW, _BY_MATRIX, BAKED_SIZE),
    *_row(F.unfold, windows.unfold, _FREEZES, "a convolution with ones and zeros", BAKED_SIZE),
    *_row(F.conv2d, windows.conv_for_each_sample, _GROUPS, "a matrix product with its patches"),
    *_row(torch.stft, spectra.stft, _SLOW, "a convolution with sines and cosines"),
    *_row(torch.istft, spectra.inverse_stft, _WRONG, "a transposed convolution"),
    *_row(_GET_DATA, lambda tensor: tensor.detach(), _DATA, ".detach()", TRACING),
    *_row(torch.linspace, equivalents.linspace, _FREEZES, "a scaled torch.arange", BAKED_SIZE),
    *_row("chunk", equivalents.chunk, _PIECES, "a slice for each piece"),
    *_row("split", equivalents.split, _PIECES, "a slice for each piece"),
    *_row("narrow", equivalents.narrow, _START, "indexing with start + torch.arange(length)"),
    *_row("squeeze", equivalents.squeeze, _AXES, "a squeeze of the axes whose size is always 1"),
    *_row("remainder", equivalents.remainder, _MODULO, "% with a tensor"),
    *_row("median", equivalents.median, _LACKING, "the middle of a sort"),
    *_row("scatter_reduce", equivalents.scatter_mean, _WRONG, "a scatter_add, divided by a count"),
    *_row(F.rrelu, equivalents.rrelu, _LACKING, "leaky_relu with the mean of its slopes"),
    *_row(F.pad, equivalents.circular_pad, "OpenVINO lacks circular padding.", "a cat of slices"),
    *_row(F.linear, equivalents.empty_linear, _NO_WEIGHTS, "its bias alone"),
    *_row(F.batch_norm, equivalents.batch_statistics, _BATCH, "(x - mean) / sqrt(variance + eps)"),
    *_row(F.cross_entropy, equivalents.soft_cross_entropy, _WRONG, "-target * log_softmax, summed"),
]


class _Rewriting(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.used: dict[tuple[Line | None, Rewrite], None] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for rewrite in (rewrite for function, rewrite in REWRITES if function == func):
            if (result := rewrite.apply(args, kwargs)) is not None:
                self.used[line_of_frame(sys._getframe(1)), rewrite] = None
                return result
        return func(*args, **kwargs)


class Rewritten(nn.Module):
    """What is given to the exporter, and to each trace."""

    def __init__(self, flat: Flat, *, skips_first_attempt: bool = False) -> None:
        super().__init__()
        self.flat, self.mode, self.training = flat, _Rewriting(), False
        self.skips_first_attempt = skips_first_attempt

    def forward(self, *tensors: torch.Tensor) -> Any:
        # The exporter's second attempt interprets Python, and cannot follow the mode.
        if torch.compiler.is_dynamo_compiling():
            return self.flat(*tensors)
        if self.skips_first_attempt:
            raise NotImplementedError("Go on to the second attempt.")
        with self.mode:
            return self.flat(*tensors)

    def notes(self) -> list[Finding]:
        return [rewrite.note(line or "subject") for line, rewrite in self.mode.used]
