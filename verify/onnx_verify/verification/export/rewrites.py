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
from . import equivalents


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
        message = f"{self.problem} In its place, verify has exported {self.instead}."
        fix = "None is needed. If you export by hand, write that yourself."
        return Cause(message, fix, self.lesson).at(line, "note")


_WINDOW = "This pooling takes its window from a size, and the exporter would keep the example's."
_BY_MATRIX = "a product with a matrix of weights, which is computed from the sizes"
_SCATTER_MEAN = Rewrite(
    equivalents.scatter_mean,
    "The exporter translates scatter_reduce with 'mean' wrongly.",
    "a scatter_add that is divided by a count",
)
_ONE_CHUNK = Rewrite(
    equivalents.one_chunk, "The exporter fails on chunk with one piece.", "the whole tensor"
)


def _poolings(count: int) -> dict[Any, Rewrite]:
    names = ("avg_pool", "max_pool", "adaptive_avg_pool", "adaptive_max_pool")
    avg, max_, adaptive_avg, adaptive_max = (getattr(F, f"{name}{count}d") for name in names)
    whole = equivalents.whole_axis_pool
    table = {
        avg: (partial(whole, avg, torch.mean, count), "a mean over the whole axis"),
        max_: (partial(whole, max_, torch.amax, count), "amax over the whole axis"),
        adaptive_avg: (partial(equivalents.adaptive_avg_pool, count), _BY_MATRIX),
        adaptive_max: (partial(equivalents.adaptive_max_pool, count), "amax over each window"),
    }
    return {
        function: Rewrite(equivalent, _WINDOW, instead, BAKED_SIZE)
        for function, (equivalent, instead) in table.items()
    }


REWRITES: dict[Any, Rewrite] = {
    torch.Tensor.data.__get__: Rewrite(  # type: ignore[attr-defined]
        lambda tensor: tensor.detach(),
        "The exporter loses track of a tensor's .data.",
        ".detach()",
        TRACING,
    ),
    **_poolings(1),
    **_poolings(2),
    **_poolings(3),
    F.interpolate: Rewrite(equivalents.area_resize, _WINDOW, _BY_MATRIX, BAKED_SIZE),
    torch.scatter_reduce: _SCATTER_MEAN,
    torch.Tensor.scatter_reduce: _SCATTER_MEAN,
    torch.chunk: _ONE_CHUNK,
    torch.Tensor.chunk: _ONE_CHUNK,
    torch.linspace: Rewrite(
        equivalents.linspace,
        "The exporter would keep the example's number of steps in this linspace.",
        "a scaled torch.arange",
        BAKED_SIZE,
    ),
    F.batch_norm: Rewrite(
        equivalents.batch_statistics,
        "This batch_norm uses the batch's own statistics, which the exporter can translate "
        "wrongly. A sample's result depends on the rest of its batch.",
        "(x - mean) / sqrt(variance + eps)",
    ),
    F.cross_entropy: Rewrite(
        equivalents.soft_cross_entropy,
        "The exporter translates cross_entropy with probabilities wrongly.",
        "the sum of -target * log_softmax(logits)",
    ),
    torch.istft: Rewrite(
        equivalents.inverse_stft,
        "The exporter's translation of istft does not run.",
        "a transposed convolution with sines and cosines",
    ),
}


class _Rewriting(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.used: dict[tuple[Line | None, Rewrite], None] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, rewrite = kwargs or {}, REWRITES.get(func)
        if rewrite and (result := rewrite.apply(args, kwargs)) is not None:
            self.used[line_of_frame(sys._getframe(1)), rewrite] = None
            return result
        return func(*args, **kwargs)


class Rewritten(nn.Module):
    """What is given to the exporter, and to each trace."""

    def __init__(self, flat: Flat) -> None:
        super().__init__()
        self.flat, self.mode, self.training = flat, _Rewriting(), False

    def forward(self, *tensors: torch.Tensor) -> Any:
        # The exporter's second attempt interprets Python, and cannot follow the mode.
        if torch.compiler.is_dynamo_compiling():
            return self.flat(*tensors)
        with self.mode:
            return self.flat(*tensors)

    def notes(self) -> list[Finding]:
        return [rewrite.note(line or "subject") for line, rewrite in self.mode.used]
