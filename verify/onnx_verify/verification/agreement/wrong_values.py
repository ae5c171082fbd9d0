"""Say whether two sets of outputs differ, and where in the tensor."""

import numpy as np

from ..doctor.running.runner import Feed
from ..measuring.comparison import compare

_ROUNDING = 1e-5  # of the largest value
_MOST_ROWS = 2000


def alike(one: Feed, other: Feed) -> bool:
    """For two calls of the same code, which may differ only in their last digits."""

    def is_alike(ours: np.ndarray, theirs: np.ndarray) -> bool:
        if ours.shape != theirs.shape or ours.dtype.kind not in "fc":
            return np.array_equal(ours, theirs)
        largest = np.abs(theirs).max(where=np.isfinite(theirs), initial=0)
        return np.allclose(ours, theirs, 0, _ROUNDING * largest, equal_nan=True)

    return one.keys() == other.keys() and all(is_alike(one[name], other[name]) for name in one)


def _only_at_padding(wrong: np.ndarray, inputs: Feed) -> str:
    for name, array in inputs.items():
        if (
            array.ndim >= 2
            and array.shape == wrong.shape[: array.ndim]
            and array.dtype.kind in "iub"
        ):
            values = np.unique(array[wrong.reshape(*array.shape, -1).any(-1)])
            if values.size == 1 and (array != values[0]).any():
                return f"only where '{name}' is {values[0]}, as at padding"
    return ""


def _only_at_positions(wrong: np.ndarray) -> str:
    parts = []
    for axis, size in enumerate(wrong.shape):
        places = np.unique(wrong.nonzero()[axis]).tolist()
        if places == [size - 1] and size > 1:
            parts.append(f"the last position of axis {axis}")
        elif len(places) < size and len(places) <= 4:
            parts.append(f"position {', '.join(map(str, places))} of axis {axis}")
        elif len(places) < size and places[-1] - places[0] < len(places):
            parts.append(f"positions {places[0]} to {places[-1]} of axis {axis}")
    return f"only at {' and '.join(parts)}" if parts else ""


def _where(wrong: np.ndarray, right: np.ndarray, inputs: Feed) -> str:
    wrong = np.atleast_1d(wrong)
    place = _only_at_padding(wrong, inputs) or _only_at_positions(wrong) or "all over the tensor"
    largest = np.abs(right.astype(complex)).max(where=np.isfinite(right), initial=0)
    return (
        f"{wrong.sum()} of {wrong.size} values differ, {place}. The right ones reach {largest:.3g}"
    )


def with_ties_in_order(outputs: list[np.ndarray], truth: list[np.ndarray]) -> list[np.ndarray]:
    """A detector sorts its rows by score. Where scores are equal, rounding decides the order."""
    outputs = list(outputs)
    for scores in truth:
        if scores.ndim != 1 or scores.dtype.kind != "f" or not 1 < len(scores) <= _MOST_ROWS:
            continue
        table = [
            place
            for place, (ours, right) in enumerate(zip(outputs, truth, strict=True))
            if ours.shape == right.shape and right.shape[:1] == scores.shape
        ]
        if len(table) < 2 or (np.diff(scores) > 0).any() or scores[0] == scores[-1]:
            continue
        ours, right = (
            np.hstack([side[place].reshape(len(scores), -1)[:, :16] for place in table]).astype(
                float
            )
            for side in (outputs, truth)
        )
        order: list[int] = []
        for row, score in zip(right, scores, strict=True):
            tied = np.setdiff1d(np.flatnonzero(np.isclose(scores, score, _ROUNDING, 0)), order)
            free = tied if tied.size else np.setdiff1d(np.arange(len(scores)), order)
            order.append(free[np.abs(ours[free] - row).sum(axis=1).argmin()])
        for place in table:
            outputs[place] = outputs[place][order]
    return outputs


def _gaps(actual: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Where the truth is NaN, there is nothing to compare with. That is judged elsewhere."""
    with np.errstate(all="ignore"):
        gaps = np.abs(actual.astype(np.result_type(actual, right, float)) - right)
    is_same = (actual == right) | (right != right)
    return np.where(is_same, 0, np.where(gaps > 0, gaps, np.inf))


def difference(outputs: list[np.ndarray], truth: Feed, allowed: float | Feed, inputs: Feed) -> str:
    """Sentences about the outputs that are not right. Empty if all are.

    `allowed` is an atol, or for each output an array with the tolerance of each value.
    """
    if len(outputs) != len(truth):
        return f"It has {len(outputs)} outputs, in place of the {len(truth)} in {list(truth)}."
    told = []
    outputs = with_ties_in_order(outputs, list(truth.values()))
    for actual, (name, right) in zip(outputs, truth.items(), strict=True):
        if actual.shape != right.shape:
            told.append(f"The values of '{name}' {compare(actual, right, atol=0)}.")
            continue
        gaps, is_whole = _gaps(actual, right), right.dtype.kind in "iub"
        wrong = gaps > (allowed[name] if isinstance(allowed, dict) else 0 if is_whole else allowed)
        if not wrong.any():
            continue
        if isinstance(allowed, dict) and not is_whole and np.isfinite(gaps).all():
            how = f"differ by up to {gaps[wrong].max():.2g}"
        else:
            atol = 0 if isinstance(allowed, dict) else allowed
            known = right == right
            how = repr(compare(actual[known], right[known], atol=atol))
        told.append(f"The values of '{name}' {how}. {_where(wrong, right, inputs)}.")
    return " ".join(told[:3])
