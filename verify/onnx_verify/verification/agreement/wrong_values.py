"""Find the values of an output that are beyond their tolerance, and say where they lie."""

import numpy as np

from ...common.child import Feed
from ...common.comparison import compare, largest_value
from .ties import with_ties_in_order

_MOST_TOLD = 3  # outputs
_MOST_LISTED = 4  # positions on one axis


def _only_at_padding(is_wrong: np.ndarray, inputs: Feed) -> str:
    """Does a mask, or a tensor of tokens, hold one and the same value at every wrong position?"""
    for name, array in inputs.items():
        is_whole = array.dtype.kind in "iub"
        has_same_positions = array.ndim >= 2 and array.shape == is_wrong.shape[: array.ndim]
        if not (is_whole and has_same_positions):
            continue
        wrong_positions = is_wrong.reshape(*array.shape, -1).any(axis=-1)
        values = np.unique(array[wrong_positions])
        if values.size == 1 and (array != values[0]).any():
            return f"only where '{name}' is {values[0]}, as at padding"
    return ""


def _positions_text(positions: list[int], size: int) -> str:
    """For sorted positions on an axis of this size. Empty if they follow no simple pattern."""
    first, last = positions[0], positions[-1]
    if len(positions) == size:
        return ""
    if positions == [size - 1]:
        return "the last position"
    if len(positions) <= _MOST_LISTED:
        return f"position {', '.join(map(str, positions))}"
    has_no_gaps = len(positions) == last - first + 1
    return f"positions {first} to {last}" if has_no_gaps else ""


def _only_at_positions(is_wrong: np.ndarray) -> str:
    parts = []
    for axis, positions in enumerate(is_wrong.nonzero()):
        if text := _positions_text(np.unique(positions).tolist(), is_wrong.shape[axis]):
            parts.append(f"{text} of axis {axis}")
    return f"only at {' and '.join(parts)}" if parts else ""


def _where(is_wrong: np.ndarray, inputs: Feed) -> str:
    is_wrong = np.atleast_1d(is_wrong)
    place = _only_at_padding(is_wrong, inputs) or _only_at_positions(is_wrong)
    return f"{is_wrong.sum()} of {is_wrong.size} values differ, {place or 'all over the tensor'}"


def _gaps(actual: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How far each value is from the right one. A NaN in place of a number is infinitely far."""
    with np.errstate(all="ignore"):
        gaps = np.abs(actual.astype(np.result_type(actual, right, float)) - right)
    # Where the truth is NaN, there is nothing to compare with. That is judged elsewhere.
    is_right = (actual == right) | np.isnan(right)
    is_measurable = gaps > 0  # not for NaN, or for whole numbers beyond float64's digits
    return np.select([is_right, is_measurable], [0, gaps], default=np.inf)


def _how_it_differs(
    actual: np.ndarray, right: np.ndarray, tolerance: float | np.ndarray, inputs: Feed
) -> str:
    """Completes the sentence "The values of 'y' ...". Empty if they are right."""
    if actual.shape != right.shape:
        return str(compare(actual, right, atol=0))
    is_whole = right.dtype.kind in "iub"
    is_atol = not isinstance(tolerance, np.ndarray)
    gaps = _gaps(actual, right)
    is_wrong = gaps > (0 if is_whole and is_atol else tolerance)
    if not is_wrong.any():
        return ""

    if is_atol or is_whole or np.isinf(gaps).any():
        # `compare` has the words for these: the atol that would pass, unequal indices, or NaN.
        is_known = ~np.isnan(right)
        how = str(
            compare(actual[is_known], right[is_known], atol=float(tolerance) if is_atol else 0)
        )
    else:
        how = f"differ by up to {gaps[is_wrong].max():.2g}"
    largest = largest_value(right.astype(complex))
    return f"{how}. {_where(is_wrong, inputs)}. The right ones reach {largest:.3g}"


def difference(outputs: list[np.ndarray], truth: Feed, allowed: float | Feed, inputs: Feed) -> str:
    """Sentences about the outputs that are not right. Empty if all are.

    `allowed` is an atol, or for each output an array with the tolerance of each value.
    """
    if len(outputs) != len(truth):
        return f"It has {len(outputs)} outputs, in place of the {len(truth)} in {list(truth)}."
    sentences = []
    outputs = with_ties_in_order(outputs, list(truth.values()))
    for actual, (name, right) in zip(outputs, truth.items(), strict=True):
        tolerance = np.asarray(allowed[name]) if isinstance(allowed, dict) else allowed
        if how := _how_it_differs(actual, right, tolerance, inputs):
            sentences.append(f"The values of '{name}' {how}.")
    return " ".join(sentences[:_MOST_TOLD])
