"""Compare two outputs under a stated tolerance."""

from dataclasses import dataclass
from decimal import ROUND_UP, Context
from typing import Any

import numpy as np


def to_array(value: Any) -> np.ndarray:
    """A NumPy array from an array, a list or a PyTorch tensor."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":  # NumPy has no such type
            value = value.float()
    array = np.asarray(value)
    if array.dtype.kind in "OUS":
        raise TypeError(f"Expected an array of numbers, got {type(value).__name__}")
    return array


@dataclass(frozen=True, repr=False)
class Comparison:
    """True when the outputs agree."""

    atol: float
    rtol: float
    max_difference: float = np.inf
    needed_atol: float = np.inf  # the smallest atol that passes, with the same rtol
    problem: str = ""  # a difference that no tolerance excuses

    def __bool__(self) -> bool:
        return not self.problem and bool(self.needed_atol <= self.atol)

    def outcome(self) -> str:
        if self.problem:
            return f"differ ({self.problem})"
        return f"{self._relation()} (largest difference {self.max_difference:.2g})"

    def _relation(self) -> str:
        allowed = f"atol={self.atol:g}" + (f", rtol={self.rtol:g}" if self.rtol else "")
        return f"agree within {allowed}" if self else f"differ beyond {allowed}"

    def __repr__(self) -> str:
        """The outcome, and the tolerance that would have passed if there is one."""
        if self or self.problem:
            return self.outcome()
        enough = float(Context(prec=2, rounding=ROUND_UP).create_decimal(repr(self.needed_atol)))
        measured = f"largest difference {self.max_difference:.2g}"
        return f"{self._relation()} ({measured}; would pass with atol={enough:g})"


def compare(actual: object, expected: object, *, atol: float, rtol: float = 0.0) -> Comparison:
    """Is |actual - expected| <= atol + rtol * |expected| for every element?

    Shapes must be equal. Integers and booleans, such as indices, must be equal whatever the
    tolerance. NaN agrees with nothing, and an infinity only with the same infinity.
    """
    if not (atol >= 0 and rtol >= 0):
        raise ValueError(f"Tolerances must be zero or more, got atol={atol}, rtol={rtol}")
    ours, theirs = to_array(actual), to_array(expected)
    if ours.shape != theirs.shape:
        shapes = f"shape {list(ours.shape)}, expected {list(theirs.shape)}"
        return Comparison(atol, rtol, problem=shapes)

    exact = ours.dtype.kind in "iub" and theirs.dtype.kind in "iub"
    unequal = ours != theirs
    wide = np.complex128 if "c" in (ours.dtype.kind, theirs.dtype.kind) else np.float64
    ours, theirs = ours[unequal].astype(wide), theirs[unequal].astype(wide)
    if not (np.isfinite(ours).all() and np.isfinite(theirs).all()):
        return Comparison(atol, rtol, problem="NaN, or an infinity that the other side lacks")
    difference = np.abs(ours - theirs)
    largest = float(difference.max(initial=0))
    if exact and unequal.any():
        count = f"{unequal.sum()} of {unequal.size} whole numbers are not the same"
        return Comparison(atol, rtol, largest, problem=count)
    needed = float((difference - rtol * np.abs(theirs)).max(initial=0))
    return Comparison(atol, rtol, largest, needed)


def largest_value(array: np.ndarray) -> float:
    """By its absolute value, among the finite ones."""
    return float(np.abs(array).max(where=np.isfinite(array), initial=0))
