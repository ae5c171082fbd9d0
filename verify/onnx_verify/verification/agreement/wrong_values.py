"""Find the values of an output that are beyond their tolerance, and say where they lie."""

import numpy as np

from ...common.child import Feed
from ...common.comparison import compare, largest_value
from .ties import with_ties_in_order

Allowance = float | np.ndarray  # one atol for all values, or a tolerance for each
_MOST_OUTPUTS_NAMED = 3
_MOST_POSITIONS_NAMED = 4  # on one axis


def _only_at_padding(is_wrong: np.ndarray, inputs: Feed) -> str:
    """Does a mask, or a tensor of tokens, hold one and the same value at every wrong position?"""
    for name, array in inputs.items():
        is_integer = array.dtype.kind in "iub"
        has_same_positions = array.ndim >= 2 and array.shape == is_wrong.shape[: array.ndim]
        if not (is_integer and has_same_positions):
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
    if len(positions) <= _MOST_POSITIONS_NAMED:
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


def _gaps(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """How far each value is from the right one. A NaN in place of a number is infinitely far."""
    with np.errstate(all="ignore"):
        gaps = np.abs(actual.astype(np.result_type(actual, expected, float)) - expected)
    # Where the truth is NaN, there is nothing to compare with. That is judged elsewhere.
    is_right = (actual == expected) | np.isnan(expected)
    is_measurable = gaps > 0  # not for NaN, or for whole numbers beyond float64's digits
    return np.select([is_right, is_measurable], [0, gaps], default=np.inf)


def _is_wrong(actual: np.ndarray, expected: np.ndarray, tolerance: Allowance) -> np.ndarray:
    if expected.dtype.kind in "iub" and not isinstance(tolerance, np.ndarray):
        tolerance = 0  # no atol excuses a wrong index
    return _gaps(actual, expected) > tolerance


def _how_far(
    actual: np.ndarray, expected: np.ndarray, is_wrong: np.ndarray, tolerance: Allowance
) -> str:
    """Such as "differ by up to 0.3"."""
    is_known = ~np.isnan(expected)
    if not isinstance(tolerance, np.ndarray):  # `compare` also names the atol that would pass
        return str(compare(actual[is_known], expected[is_known], atol=tolerance))
    largest_gap = _gaps(actual, expected)[is_wrong].max()
    if expected.dtype.kind in "iub" or np.isinf(largest_gap):  # it has words for indices and NaN
        return str(compare(actual[is_known], expected[is_known], atol=0))
    return f"differ by up to {largest_gap:.2g}"


def _how_it_differs(
    actual: np.ndarray, expected: np.ndarray, tolerance: Allowance, inputs: Feed
) -> str:
    """Completes the sentence "The values of 'y' ...". Empty if they are right."""
    if actual.shape != expected.shape:
        return str(compare(actual, expected, atol=0))
    if not (is_wrong := _is_wrong(actual, expected, tolerance)).any():
        return ""
    largest = largest_value(expected.astype(complex))  # that type can hold every other
    return (
        f"{_how_far(actual, expected, is_wrong, tolerance)}. {_where(is_wrong, inputs)}. "
        f"The largest right value is {largest:.3g}"
    )


def difference(outputs: list[np.ndarray], truth: Feed, allowed: float | Feed, inputs: Feed) -> str:
    """Sentences about the outputs that are not right. Empty if all are.

    `allowed` is an atol, or for each output an array with the tolerance of each value.
    """
    if len(outputs) != len(truth):
        return f"It has {len(outputs)} outputs, in place of the {len(truth)} in {list(truth)}."
    sentences = []
    outputs = with_ties_in_order(outputs, list(truth.values()))
    for actual, (name, expected) in zip(outputs, truth.items(), strict=True):
        tolerance = np.asarray(allowed[name]) if isinstance(allowed, dict) else allowed
        if how := _how_it_differs(actual, expected, tolerance, inputs):
            sentences.append(f"The values of '{name}' {how}.")
    return " ".join(sentences[:_MOST_OUTPUTS_NAMED])
