"""The default tolerance: how far rounding alone can move each value of an output.

That depends on the numbers which the value was computed from, and not on its neighbours. A price of
a million may be off by a few units, and so may a small difference of two such prices. A score
beside them may not. So it is measured: the module runs again with fewer bits in each result, and
what moves by that can also move in a runtime that adds in another order.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ...common.child import Feed
from ...common.comparison import largest_value
from ..given.cases import Case, in_order_of
from ..user_code.calling import Model
from .ties import with_ties_in_order
from .wrong_values import difference

OF_VALUE = 1e-4  # each value may be off by this share of itself,
MARGIN = 16  # and by so many times its movement,
OF_LARGEST = 1e-3  # but never by more than this share of the output's largest value
UNCLEAR = 8  # up to this many tolerances, a difference may still be rounding
_DENORMAL = 2.0**-126  # OpenVINO takes a smaller float32 for zero
_DROPPED_BITS = 5
_STEP = 2.0 ** (_DROPPED_BITS - 23)  # the gap between neighbouring numbers near 1, without them
_TERMS_FOR_A_STEP = 2048
_FACTORS = (0x2545F491, 0x4F6CDD1D, 0x1B873593, 0x27D4EB2F, 0x165667B1, 0x5BD1E995, 0x7FEB352D)

# Operators that round inside, where no result shows it.
_PRODUCTS = {"mm": 0, "bmm": 0, "addmm": 1, "convolution": 0}  # the place of the varying operand
_APPROXIMATED = re.compile(
    "sigmoid|tanh|erf|elu|silu|mish|softplus|expm1|log1p|log_softmax|rnn|det$"
)
_NORMALIZING = re.compile("(layer|group|instance|batch)_norm")
_ADDING = re.compile("^(nan)?(sum|mean)|^(var|std)|vector_norm|avg_pool|cumsum")
_RESAMPLING = re.compile("upsample_(bi|tri|linear)|grid_sampler|_fft_|cumsum")


def _is_plain_float(value: object) -> bool:
    return (
        type(value) is torch.Tensor
        and value.is_floating_point()
        and value.layout == torch.strided
        and not value.is_nested
    )


class _FewerBits(TorchDispatchMode):
    """Equal numbers stay equal, and whole ones stay whole, so masks and comparisons still work."""

    def __init__(self, run: int) -> None:
        super().__init__()
        self.factor, self.generator = _FACTORS[run], torch.Generator().manual_seed(run)

    def rounded(self, tensor: torch.Tensor) -> torch.Tensor:
        """Up or down. A hash of the number decides which, in another way in each run."""
        bits = tensor.float().contiguous().view(torch.int32)
        dropped = 2**_DROPPED_BITS - 1
        is_up = ((bits * self.factor) >> 31) & dropped
        rounded = ((bits + is_up) & ~dropped).view(torch.float32)
        return torch.where(rounded.isfinite(), rounded.to(tensor.dtype), tensor)

    def _noise(self, like: torch.Tensor) -> torch.Tensor:
        return _STEP * (2 * torch.rand(like.shape, generator=self.generator) - 1).to(like.dtype)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, args = func.overloadpacket.__name__, list(args)
        if name in _PRODUCTS and _is_plain_float(operand := args[_PRODUCTS[name]]):
            args[_PRODUCTS[name]] = operand * (1 + self._noise(operand))
        result = func(*args, **(kwargs or {}))
        if func.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in func.tags:
            return result
        is_spectrum = name in ("_fft_r2c", "_fft_c2c")
        parts = tree_leaves(torch.view_as_real(result) if is_spectrum else result)
        for tensor in filter(_is_plain_float, parts):
            if _ADDING.search(name):  # a runtime may add term after term, and each sum rounds
                terms = args[0].numel() / max(tensor.numel(), 1)
                tensor *= 1 + self._noise(tensor) * terms / _TERMS_FOR_A_STEP
            if _APPROXIMATED.search(name) or _NORMALIZING.search(name):
                tensor += self._noise(tensor)
            elif _RESAMPLING.search(name) and tensor.numel():
                tensor += self._noise(tensor) * tensor.std(correction=0).nan_to_num(0, 0, 0) * 4
            tensor.copy_(self.rounded(tensor))
        return result


class Rounding:
    """For one case. The module runs only as often as is needed to explain a difference."""

    def __init__(self, model: Model, case: Case, largest: Mapping[str, float]) -> None:
        """`largest` has each output's largest value in the given cases."""
        self.model, self.case, self.runs = model, case, 0
        self.moved = {name: np.zeros(right.shape, np.float32) for name, right in case.truth.items()}
        self.is_measured = False
        self.is_unsteady = False  # rounding has changed a shape
        self.most = {
            name: OF_LARGEST * max(largest_value(right), largest.get(name, 0))
            for name, right in case.truth.items()
            if right.dtype.kind in "fc"
        }

    def _run_once_more(self) -> None:
        mode, truth = _FewerBits(self.runs), self.case.truth
        self.runs += 1
        tensors = {
            name: mode.rounded(tensor) if tensor.is_floating_point() else tensor.clone()
            for name, tensor in self.case.tensors.items()
        }
        try:
            with self.model.trial(is_repeat=True):
                by_name = self.model.call_with(tensors, mode)
            outputs = list(in_order_of(list(truth), by_name).values())
        except Exception:  # the module may insist on exact values
            return
        if [one.shape for one in outputs] != [one.shape for one in truth.values()]:
            self.is_unsteady = True
            return
        self.is_measured = True
        for name, output in zip(truth, with_ties_in_order(outputs, [*truth.values()]), strict=True):
            with np.errstate(all="ignore"):
                wide = np.result_type(output, np.float32)
                self.moved[name] = np.fmax(self.moved[name], abs(output.astype(wide) - truth[name]))

    def _tolerances(self, times: float, *, is_bounded: bool) -> Feed:
        found = {}
        for name, right in self.case.truth.items():
            if name not in self.most:  # whole numbers
                found[name] = np.zeros(()) if is_bounded else np.where(self.moved[name], np.inf, 0)
                continue
            is_half = right.dtype == np.float16  # its own last digit is beyond all these shares
            own = (0.01 if is_half else OF_VALUE) * np.nan_to_num(abs(right), posinf=0)
            moved = self.moved[name] if self.is_measured or is_bounded else self.most[name] / MARGIN
            allowed = times * (own + MARGIN * moved + (5 * self.most[name] if is_half else 0))
            most = self.most[name] * (10 if is_half else 1)
            found[name] = _DENORMAL + (np.minimum(allowed, most) if is_bounded else allowed)
        return found

    def difference(self, outputs: list[np.ndarray]) -> str:
        """Empty if rounding explains every value."""
        case = self.case
        while told := difference(outputs, case.truth, self._tolerances(1, is_bounded=True), {}):
            if self.runs == len(_FACTORS):
                return difference(
                    outputs, case.truth, self._tolerances(1, is_bounded=True), case.feed
                )
            self._run_once_more()
        return told

    def may_explain(self, outputs: list[np.ndarray]) -> bool:
        """Is the module itself so sensitive here that the difference proves nothing?"""
        tolerances = self._tolerances(UNCLEAR, is_bounded=False)
        return self.is_unsteady or not difference(outputs, self.case.truth, tolerances, {})
